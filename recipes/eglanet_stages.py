"""EGLANet with its finest decoder levels left out, for the first runs of eglanet.sh.

The level at stride 2 takes two thirds of the training time, and adds little until the rest knows what is salient.
These networks hold all of EGLANet's weights under the same names, so each run starts from the one before.
"""

from torch import Tensor, nn

from sod.nn.eglanet import EGLANet


class Stride4(EGLANet):
    """Its heads stand on the level at stride 4."""

    left_out = 1

    def __init__(self, bands: int = 3) -> None:
        super().__init__(bands)
        for level in range(self.left_out):  # once joined, a level should at first pass on what the deeper one gives
            for block in (self.narrow[level][-1], self.edge_decoder[-1 - level], self.object_decoder[-1 - level]):
                for layer in block.modules():
                    if isinstance(layer, nn.BatchNorm2d):
                        nn.init.constant_(layer.weight, 0.3)

    def stages(self, image: Tensor) -> list[Tensor]:
        levels = list(zip(self.narrow, self.backbone(image), strict=True))
        return [project(stage) for project, stage in levels[self.left_out :]]


class Stride8(Stride4):
    """Its heads stand on the level at stride 8."""

    left_out = 2
