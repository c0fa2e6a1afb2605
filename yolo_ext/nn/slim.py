"""The slim neck's blocks (Li et al. 2022): GSConv, its bottleneck and VoV-GSCSP."""

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv


class GSConv(nn.Module):
    """Half the channels by a dense convolution, half by a depthwise 5x5 on those, then interleaved."""

    def __init__(self, c1: int, c2: int, k: int = 1, s: int = 1, act: bool = True) -> None:
        super().__init__()
        self.dense = Conv(c1, c2 // 2, k, s, act=act)
        self.depthwise = Conv(c2 // 2, c2 // 2, 5, g=c2 // 2, act=act)

    def forward(self, x: Tensor) -> Tensor:
        dense = self.dense(x)
        return torch.stack([dense, self.depthwise(dense)], 2).flatten(1, 2)


class GSBottleneck(nn.Module):
    """Two GSConv, 1x1 and 3x3, beside a 1x1 shortcut."""

    def __init__(self, c1: int, c2: int) -> None:
        super().__init__()
        self.main = nn.Sequential(GSConv(c1, c2), GSConv(c2, c2, 3, act=False))
        self.shortcut = Conv(c1, c2, act=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


class VoVGSCSP(nn.Module):
    """`n` GS bottlenecks on half the channels and a bypass on the other half, aggregated once."""

    def __init__(self, c1: int, c2: int, n: int = 1) -> None:
        super().__init__()
        hidden = c2 // 2
        self.main = nn.Sequential(Conv(c1, hidden), *(GSBottleneck(hidden, hidden) for _ in range(n)))
        self.bypass = Conv(c1, hidden)
        self.merge = Conv(2 * hidden, c2)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.main(x), self.bypass(x)], 1))
