"""Your own block for the detector, in a file outside the package. `own_block.yaml` puts it into ESF-MNet.

yolo train model=examples/own_block.yaml
"""

from torch import Tensor, nn
from ultralytics.nn.modules import Conv


class LargeKernel(nn.Module):
    """A block gets its input and output widths, then the other arguments of its row."""

    def __init__(self, c1: int, c2: int, k: int = 7) -> None:
        super().__init__()
        self.spatial = Conv(c1, c1, k, g=c1)
        self.mix = Conv(c1, c2)

    def forward(self, x: Tensor) -> Tensor:
        return self.mix(x + self.spatial(x))
