"""A small head for a few labelled pairs. It works at one coarse stride, so it costs next to nothing."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from orsikit.nn.blocks import ConvBlock, head, resize
from orsikit.nn.timm_backbone import DINOV2, TimmBackbone

WIDTH = 64
DROPOUT = 0.5
GROUP = 64  # channels that share a cosine similarity; one for a whole map tells too little


class ChangeProbe(nn.Module):
    """Both dates' projected features, their difference and product, and cosine similarities, at stride 16.

    It has no high-resolution path: outlines are as coarse as its stride.
    """

    def __init__(
        self, bands: int = 3, outputs: int = 1, backbone: str = DINOV2, freeze_backbone: bool = True, adapters: int = 0
    ) -> None:
        super().__init__()
        self.backbone = TimmBackbone(backbone, bands, freeze_backbone, adapters)
        channels = sum(self.backbone.channels)
        count = sum(math.ceil(own / GROUP) for own in self.backbone.channels)
        self.project = nn.Sequential(nn.Conv2d(channels, WIDTH, 1, bias=False), nn.BatchNorm2d(WIDTH))
        self.dropout = nn.Dropout2d(DROPOUT)
        self.similarity = ConvBlock(count, WIDTH // 2)
        self.fuse = ConvBlock(4 * WIDTH + WIDTH // 2, WIDTH, 1)  # further layers learn the few pairs by heart
        self.head = head(WIDTH, outputs, 3)

    def forward(self, pair: Tensor) -> Tensor:
        maps, strides = self.backbone(torch.cat(pair.chunk(2, 1))), self.backbone.strides
        level = min(range(len(maps)), key=lambda index: abs(strides[index] - 16))
        maps = [
            own if stride == strides[level] else resize(own, maps[level])
            for own, stride in zip(maps, strides, strict=True)
        ]
        groups = [group for features in maps for group in features.split(GROUP, 1)]
        cosines = torch.stack([F.cosine_similarity(*group.chunk(2)) for group in groups], 1)
        before, after = self.project(torch.cat(maps, 1)).chunk(2)
        compared = self.dropout(torch.cat([before, after, (before - after).abs(), before * after], 1))
        fused = torch.cat([compared, self.similarity(cosines)], 1)
        return resize(self.head(self.fuse(fused)), pair)
