"""Our Siamese networks: a pretrained backbone on each date, then a Transformer and a CNN decoder after FCA-EF's."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orsikit.nn.backbone import LARGE, MobileNet
from orsikit.nn.blocks import ConvBlock, Merge, TransformerBlock, head, resize
from orsikit.nn.timm_backbone import CHANNELS, DINOV2, Pyramid, TimmBackbone

WIDTH = 128
FUSED = (16, 32, 64, WIDTH, WIDTH)  # channels of the dates' difference at strides 2 to 32


class Difference(nn.Module):
    """Fuse both dates' features with their absolute difference."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.fuse = nn.Sequential(ConvBlock(3 * in_channels, out_channels, 1), ConvBlock(out_channels, out_channels))

    def forward(self, both: Tensor) -> Tensor:
        before, after = both.chunk(2)
        return self.fuse(torch.cat([before, after, (before - after).abs()], 1))


class Siamese(nn.Module):
    """One backbone on each date, their difference at each stride, a Transformer encoder and a CNN decoder.

    Tokens get no position code: the convolutions before them carry place, so any tile size behaves alike.
    In training it returns a list: the result, then logits at the decoder's coarser strides for deep supervision.

    Args:
        backbone: Gives maps with MobileNetV3-Large's channels, from stride 2 on.
        levels: How many: 4 or 5. Transformer stages work on the last, and on its pooled form down to stride 32.
        outputs: Channels of the logits.
    """

    def __init__(self, backbone: nn.Module, levels: int, outputs: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.differences = nn.ModuleList(map(Difference, CHANNELS[:levels], FUSED))
        self.encoder = nn.ModuleList(
            nn.Sequential(TransformerBlock(WIDTH, 2, 2), TransformerBlock(WIDTH, 2, 2)) for _ in FUSED[levels - 1 :]
        )
        self.decoder = nn.ModuleList([Merge(WIDTH, WIDTH, 96), Merge(64, 96, 64), Merge(32, 64, 32), Merge(16, 32, 16)])
        self.side_heads = nn.ModuleList(head(width, outputs) for width in (96, 64, 32))
        self.head = head(16, outputs, 3)

    def forward(self, pair: Tensor) -> Tensor | list[Tensor]:
        pyramid = self.backbone(torch.cat(pair.chunk(2, 1)))
        stages = [difference(both) for difference, both in zip(self.differences, pyramid, strict=True)]
        stages[-1] = self.encoder[0](stages[-1])
        for stage in self.encoder[1:]:
            stages.append(stage(F.max_pool2d(stages[-1], 2, ceil_mode=True)))
        decoded = [stages.pop()]
        for merge in self.decoder:
            decoded.append(merge(stages.pop(), decoded[-1]))
        logits = resize(self.head(decoded[-1]), pair)
        if not self.training:
            return logits
        return [logits, *(side(features) for side, features in zip(self.side_heads, decoded[1:-1], strict=True))]


class FCAEFLite(Siamese):
    """MobileNetV3-Large to stride 16, and Transformer stages at strides 16 and 32."""

    def __init__(self, bands: int = 3, outputs: int = 1) -> None:
        super().__init__(MobileNet(LARGE, bands, blocks=12), 4, outputs)


class FCAEFDeep(Siamese):
    """All of MobileNetV3-Large, whose last blocks tell land covers apart, and one Transformer stage at stride 32."""

    def __init__(self, bands: int = 3, outputs: int = 1) -> None:
        super().__init__(MobileNet(LARGE, bands, blocks=15), 5, outputs)


class FCAEFTimm(Siamese):
    """`FCAEFDeep` with any timm backbone in the place of MobileNetV3's blocks beyond stride 8."""

    blocks = 6

    def __init__(
        self, bands: int = 3, outputs: int = 1, backbone: str = DINOV2, freeze_backbone: bool = True, adapters: int = 0
    ) -> None:
        super().__init__(Pyramid(TimmBackbone(backbone, bands, freeze_backbone, adapters), self.blocks), 5, outputs)


class FCAEFDual(FCAEFTimm):
    """Any timm backbone beside all of MobileNetV3-Large. With the weights of `FCAEFDeep`, it starts equal to it."""

    blocks = 15
