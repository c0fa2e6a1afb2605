"""Any of timm's pretrained networks as a backbone: trained whole, frozen, or frozen with low-rank adapters."""

import itertools
import math
from collections.abc import MutableMapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from orsikit.errors import OrsiError
from orsikit.nn.backbone import IMAGENET_MEAN, IMAGENET_STD, LARGE, MobileNet, for_bands
from orsikit.nn.blocks import resize
from orsikit.nn.feature_cache import FeatureCache
from orsikit.weights.hub import pretrained_file

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
TAPS = 4  # evenly spaced blocks of a Vision Transformer whose tokens are used
CHANNELS = (16, 24, 40, 112, 160)  # of MobileNetV3-Large, at strides 2 to 32
DROP_PATH = 0.1
TRANSFORMER_RATE = 0.1  # of a CNN's learning rate; more makes a whole Vision Transformer forget what it knew


def published_name(name: str) -> str:
    """A timm model's name with the tag of its weights, so that it means the same weights under a later timm."""
    import timm

    plain = name.removeprefix("timm/")
    tagged = timm.list_pretrained(plain.partition(".")[0] + ".*") if timm.is_model(plain) else []
    if not tagged or ("." in plain and plain not in tagged):
        raise OrsiError(f"timm has no pretrained model '{name}'; give a name such as resnet18 or {DINOV2}")
    return plain if "." in plain else f"{plain}.{getattr(timm.get_pretrained_cfg(plain), 'tag', '')}"


class LowRank(nn.Module):
    """Adds a learned update of low rank to a frozen weight (LoRA: Hu et al., 2022). It starts at zero."""

    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        out_channels, in_channels = weight.shape[:2]
        self.down = nn.Parameter(torch.empty(rank, in_channels).uniform_(-1, 1) / math.sqrt(in_channels))
        self.up = nn.Parameter(torch.zeros(out_channels, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + (self.up @ self.down).reshape(weight.shape)


class TimmBackbone(nn.Module):
    """Maps ImageNet-normalised images N x bands x H x W, of any size, to a list of feature maps.

    A frozen one is built with its published weights and leaves them out of its state dict, so that a checkpoint holds
    only what was learned. Any other is built with random weights; training calls `load_pretrained`.

    Args:
        name: timm's name of the model.
        bands: Of the input.
        frozen: Keep the published weights and batch-norm statistics as they are.
        adapters: The rank of the adapters on a frozen backbone's linear layers and 1 x 1 convolutions; 0 for none.

    Attributes:
        channels: Of each map.
        strides: Of each map, in input pixels.
        rate: The fraction of a pretrained CNN's learning rate that suits it.
        cache: Where training has set one, each image's maps are computed once.
    """

    scale: Tensor
    shift: Tensor

    def __init__(self, name: str, bands: int, frozen: bool = True, adapters: int = 0) -> None:
        import timm

        super().__init__()
        self.name, self.bands, self.frozen, self.adapters = published_name(name), bands, frozen, adapters
        self.cache: FeatureCache | None = None
        self.is_vit = timm.models.is_model_in_modules(self.name, ["vision_transformer"])
        self.model = self._create(pretrained=frozen)
        config = self.model.pretrained_cfg
        if self.is_vit:
            self.channels = [self.model.embed_dim] * TAPS
            self.strides = [2 ** math.ceil(math.log2(self.model.patch_embed.patch_size[0]))] * TAPS
            for pooling in filter(None, (self.model.attn_pool, self.model.fc_norm)):
                pooling.requires_grad_(False)  # it is never run, and under torchrun each gradient is waited for
        else:
            self.channels, self.strides = self.model.feature_info.channels(), self.model.feature_info.reduction()
        self.fixed_size = config["input_size"][1:] if config.get("fixed_input_size") else None
        self.rate = TRANSFORMER_RATE if self.fixed_size and not frozen else 1.0

        ours_mean, ours_std, mean, std = (
            torch.tensor(for_bands(values, bands))[:, None, None]
            for values in (IMAGENET_MEAN, IMAGENET_STD, config["mean"], config["std"])
        )
        self.register_buffer("scale", ours_std / std, persistent=False)
        self.register_buffer("shift", (ours_mean - mean) / std, persistent=False)
        if frozen:
            self._freeze()

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.cache(self._maps, image) if self.cache and self.training else self._maps(image)

    def _maps(self, image: Tensor) -> list[Tensor]:
        image = image * self.scale + self.shift
        if self.is_vit:
            return self._tokens(image)
        stride = max(self.strides)  # HRNet, DLA and others add up maps that fit only where it divides the sides
        size = self.fixed_size or [(side + stride - 1) // stride * stride for side in image.shape[2:]]
        maps = self.model(F.interpolate(image, size, mode="bilinear"))
        channels_last = getattr(self.model, "output_fmt", "NCHW") == "NHWC"
        return [features.permute(0, 3, 1, 2) for features in maps] if channels_last else maps

    def train(self, mode: bool = True) -> Self:
        """As `nn.Module.train`, but frozen batch norm keeps its statistics, and what cannot learn drops nothing."""
        super().train(mode)
        for module in self.model.modules() if self.frozen else ():
            if not self.adapters or isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.training = False
        return self

    def load_pretrained(self) -> None:
        """Take the published weights, downloading them once."""
        if not self.frozen:
            self.model.load_state_dict(self._create(pretrained=True).state_dict())

    def _create(self, pretrained: bool) -> Any:
        import timm

        options: dict[str, Any] = {"features_only": True}
        if self.is_vit:
            options = {"num_classes": 0, "drop_path_rate": DROP_PATH}
        if pretrained:
            file = pretrained_file(getattr(timm.get_pretrained_cfg(self.name), "hf_hub_id", "") or f"timm/{self.name}")
            options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
        try:
            return timm.create_model(self.name, pretrained, in_chans=self.bands, **options)
        except (RuntimeError, NotImplementedError) as error:
            cause = str(error).partition("\n")[0]
            raise OrsiError(f"timm gives no feature maps of {self.name} ({cause}); choose another backbone") from None

    def _freeze(self) -> None:
        self.model.requires_grad_(False)
        body = self.model.blocks if self.is_vit else self.model
        for module in list(body.modules()) if self.adapters else ():
            pointwise = isinstance(module, nn.Conv2d) and module.kernel_size == (1, 1) and module.groups == 1
            if pointwise or isinstance(module, nn.Linear):
                parametrize.register_parametrization(module, "weight", LowRank(module.weight, self.adapters))
        self.register_state_dict_post_hook(_drop_published)
        self.register_load_state_dict_pre_hook(_keep_published)
        self.train()

    def _tokens(self, image: Tensor) -> list[Tensor]:
        """A Vision Transformer's tokens as maps. timm's own way to other sizes cannot be exported for any size."""
        model, stride = self.model, self.strides[0]
        rows, columns = ((side + stride - 1) // stride for side in image.shape[2:])
        patch = model.patch_embed.patch_size[0]
        patches = model.patch_embed.proj(F.interpolate(image, (rows * patch, columns * patch), mode="bilinear"))
        tokens = model.patch_embed.norm(patches.flatten(2).transpose(1, 2))
        prefix = [token for token in (model.cls_token, model.reg_token) if token is not None]
        if model.pos_embed is not None:
            coded = 0 if model.no_embed_class else model.num_prefix_tokens
            grid = model.pos_embed[:, coded:].reshape(1, *model.patch_embed.grid_size, -1).permute(0, 3, 1, 2)
            tokens = tokens + resize(grid, patches).flatten(2).transpose(1, 2)
            if coded:
                prefix = [torch.cat(prefix, 1) + model.pos_embed[:, :coded]]
        tokens = model.norm_pre(torch.cat([*(token.expand(image.shape[0], -1, -1) for token in prefix), tokens], 1))
        maps, depth = [], len(model.blocks)
        for tap in range(TAPS):
            for index in range(tap * depth // TAPS, (tap + 1) * depth // TAPS):
                tokens = model.blocks[index](tokens)
            normed = model.norm(tokens[:, model.num_prefix_tokens :])
            maps.append(normed.reshape(-1, rows, columns, model.embed_dim).permute(0, 3, 1, 2))
        return maps


def _published(backbone: TimmBackbone, prefix: str) -> dict[str, Tensor]:
    state = backbone.model.state_dict(prefix=f"{prefix}model.")
    return {name: tensor for name, tensor in state.items() if not name.endswith((".0.down", ".0.up"))}


def _drop_published(backbone: TimmBackbone, state: MutableMapping[str, Tensor], prefix: str, *_: object) -> None:
    for name in _published(backbone, prefix):
        del state[name]


def _keep_published(backbone: TimmBackbone, state: MutableMapping[str, Tensor], prefix: str, *_: object) -> None:
    state.update(_published(backbone, prefix))


class Pyramid(MobileNet):
    """A timm backbone in the place of MobileNetV3-Large's later blocks, or beside them.

    Its maps have that network's strides and channels, so the weights of a model on MobileNetV3 alone fit around it.
    Each of the backbone's maps is projected and added to the level nearest its own stride, and its deepest ones to the
    last level too. Beside a level that MobileNetV3 gives, the projection starts at zero.

    Args:
        backbone: The timm network.
        blocks: How many of MobileNetV3's to keep. The first six, to stride 8, are the high-resolution path.
    """

    def __init__(self, backbone: TimmBackbone, blocks: int = 6) -> None:
        super().__init__(LARGE, backbone.bands, blocks)
        self.timm = backbone
        nearest = [min(max(round(math.log2(stride)), 1), len(CHANNELS)) - 1 for stride in backbone.strides]
        given = sum(self.halves) + 1
        self.reduce = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in itertools.pairwise(CHANNELS[given - 1 :]))
        self.sources: dict[int, list[int]] = {}
        self.project = nn.ModuleDict()
        for level in sorted({*nearest, len(CHANNELS) - 1}):
            self.sources[level] = [index for index, own in enumerate(nearest) if own == min(level, max(nearest))]
            channels = sum(backbone.channels[index] for index in self.sources[level])
            projection = nn.Conv2d(channels, CHANNELS[level], 1, bias=False)
            if level < given:
                nn.init.zeros_(projection.weight)
            self.project[str(level)] = nn.Sequential(nn.BatchNorm2d(channels), projection)

    def forward(self, image: Tensor) -> list[Tensor]:
        pyramid, maps = super().forward(image), self.timm(image)
        for reduce in self.reduce:
            pyramid.append(reduce(F.max_pool2d(pyramid[-1], 2, ceil_mode=True)))
        for level, sources in self.sources.items():
            deepest = maps[sources[-1]]
            joined = torch.cat([*(resize(maps[index], deepest) for index in sources[:-1]), deepest], 1)
            pyramid[level] = pyramid[level] + resize(self.project[str(level)](joined), pyramid[level])
        return pyramid
