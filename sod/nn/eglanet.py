"""EGLANet as its paper describes it."""

import torch
from torch import Tensor, nn

from orsikit.nn.backbone import SMALL, MobileNet
from orsikit.nn.blocks import ConvBlock, resize
from sod.nn.blocks import EMSAM, MSAM, SalHead

WIDTH = 32


class EGLANet(nn.Module):
    """MobileNetV3-Small in five stages, an edge decoder of four EMSAM and an object decoder of three MSAM."""

    def __init__(self, bands: int = 3) -> None:
        super().__init__()
        self.backbone = MobileNet(SMALL, bands, blocks=11)
        self.narrow = nn.ModuleList(
            nn.Sequential(ConvBlock(channels, WIDTH, 1), ConvBlock(WIDTH, WIDTH), ConvBlock(WIDTH, WIDTH))
            for channels in (16, 16, 24, 48, 96)
        )
        self.edge_decoder = nn.ModuleList(EMSAM(WIDTH) for _ in range(4))
        self.edge_head = SalHead(WIDTH)
        self.object_decoder = nn.ModuleList(MSAM(WIDTH) for _ in range(3))
        self.object_head = SalHead(WIDTH)

    def stages(self, image: Tensor) -> list[Tensor]:
        """The backbone's maps at the decoders' width, shallow first. The decoders go as far as these reach."""
        return [project(stage) for project, stage in zip(self.narrow, self.backbone(image), strict=True)]

    def forward(self, image: Tensor) -> Tensor:
        *stages, features = self.stages(image)
        edges = []
        for module, shallow in zip(self.edge_decoder, reversed(stages), strict=False):
            features = module(shallow, features)
            edges.append(features)
        edge = self.edge_head(features)
        features = edges[0]
        for module, shallow in zip(self.object_decoder, edges[1:], strict=False):
            features = module(shallow, features, edge)
        return resize(torch.cat([self.object_head(features), edge], 1), image)
