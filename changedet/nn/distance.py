"""A change network with nothing to learn. Its three settings were chosen on CLCD's training pairs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orsikit.nn.blocks import resize
from orsikit.nn.timm_backbone import TimmBackbone

DEPTH = 8  # blocks of the Vision Transformer that are run
SMOOTHINGS = 3  # 3 x 3 means of the distance, together about a Gaussian of 1.4 tokens
CUT = 0.245  # the cosine distance from which ground has changed. A scene's own histogram is a poorer guide
SLOPE = 20  # logits to a unit of distance; it moves no outline


class FeatureDistance(nn.Module):
    """Maps both dates, N x 6 x H x W, to logits N x 1 x H x W: the cosine distance of a frozen backbone's tokens."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.backbone = TimmBackbone(backbone, bands=3)
        del self.backbone.model.blocks[DEPTH:]
        self.smooth = nn.AvgPool2d(3, stride=1, padding=1, count_include_pad=False)

    def forward(self, pair: Tensor) -> Tensor:
        before, after = self.smooth(self.backbone(torch.cat(pair.chunk(2, 1)))[-1].float()).chunk(2)
        distance = 1 - F.cosine_similarity(before, after)[:, None]
        for _ in range(SMOOTHINGS):
            distance = self.smooth(distance)
        return resize((distance - CUT) * SLOPE, pair)
