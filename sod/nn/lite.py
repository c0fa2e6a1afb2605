"""EGLANet-lite: the paper's edge guidance, with the parameters moved from the decoder into the backbone."""

import torch
from torch import Tensor, nn

from orsikit.nn.backbone import LARGE, MobileNet
from orsikit.nn.blocks import ConvBlock, Merge, TransformerBlock, head, resize


class EGLANetLite(nn.Module):
    """MobileNetV3-Large, self-attention at stride 32, one top-down decoder, and an edge-guided object head.

    In training it returns a list: the result, then object logits at strides 16, 8 and 4 for deep supervision.
    """

    def __init__(self, bands: int = 3) -> None:
        super().__init__()
        self.backbone = MobileNet(LARGE, bands, blocks=13)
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
