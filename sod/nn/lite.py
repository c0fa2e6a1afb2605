"""Our saliency networks. They keep EGLANet's edge head and its loss, and have no CLC, EMSAM or MSAM."""

import torch
from torch import Tensor, nn

from orsikit.nn.backbone import LARGE, MobileNet
from orsikit.nn.blocks import ConvBlock, Merge, TransformerBlock, head, resize
from orsikit.nn.timm_backbone import DINOV2, Pyramid, TimmBackbone


class EdgeGuided(nn.Module):
    """A backbone's pyramid, self-attention on its deepest map, one top-down decoder, and an edge-guided object head.

    In training it returns a list: the result, then object logits at the decoder's coarser strides for deep supervision.

    Args:
        backbone: Gives five maps with MobileNetV3-Large's channels, at strides 2 to 32.
    """

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.narrow = ConvBlock(160, 96, 1)
        self.context: nn.Module = nn.Sequential(TransformerBlock(96, 3, 2), TransformerBlock(96, 3, 2))
        self.decoder = nn.ModuleList([Merge(112, 96, 80), Merge(40, 80, 64), Merge(24, 64, 32), Merge(16, 32, 16)])
        self.side_heads = nn.ModuleList(head(width, 1) for width in (80, 64, 32))
        self.edge_head = head(16, 1, 3)
        self.object_head = nn.Sequential(ConvBlock(16, 16), head(16, 1, 3))

    def forward(self, image: Tensor) -> Tensor | list[Tensor]:
        stages = self.backbone(image)
        decoded = [self.context(self.narrow(stages.pop()))]
        for merge in self.decoder:
            decoded.append(merge(stages.pop(), decoded[-1]))
        edge = self.edge_head(decoded[-1])
        logits = resize(torch.cat([self.object_head(decoded[-1] * (1 + edge.sigmoid())), edge], 1), image)
        if not self.training:
            return logits
        return [logits, *(side(features) for side, features in zip(self.side_heads, decoded[1:-1], strict=True))]


class EGLANetLite(EdgeGuided):
    """MobileNetV3-Large to stride 32."""

    def __init__(self, bands: int = 3) -> None:
        super().__init__(MobileNet(LARGE, bands, blocks=13))


class EGLANetTimm(EdgeGuided):
    """`EGLANetLite` with any timm backbone in the place of MobileNetV3's blocks beyond stride 8."""

    def __init__(self, bands: int = 3, backbone: str = DINOV2, freeze_backbone: bool = True, adapters: int = 0) -> None:
        super().__init__(Pyramid(TimmBackbone(backbone, bands, freeze_backbone, adapters)))


class EGLANetDual(nn.Module):
    """The mean logits of an `EGLANetTimm` and an `EGLANetLite`. Trained apart, the two err on different images."""

    def __init__(self, bands: int = 3, backbone: str = DINOV2, freeze_backbone: bool = True, adapters: int = 0) -> None:
        super().__init__()
        self.members = nn.ModuleList([EGLANetTimm(bands, backbone, freeze_backbone, adapters), EGLANetLite(bands)])

    def forward(self, image: Tensor) -> Tensor | list[Tensor]:
        first, second = (member(image) for member in self.members)
        return [(a + b) / 2 for a, b in zip(first, second, strict=True)] if self.training else (first + second) / 2
