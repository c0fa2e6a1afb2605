"""YOLOv7's blocks (Wang, Bochkovskiy, Liao 2022), and ESF-MNet's EACM, which adds coordinate attention to ELAN."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from ultralytics.nn.modules import Conv, RepConv


class CoordAttention(nn.Module):
    """Coordinate attention (Hou, Zhou, Feng 2021): one gate for each row and one for each column, per channel."""

    def __init__(self, c1: int, c2: int, reduction: int = 32) -> None:
        super().__init__()
        hidden = max(8, c1 // reduction)
        self.shared = Conv(c1, hidden, act=nn.Hardswish())
        self.rows = nn.Conv2d(hidden, c2, 1)
        self.columns = nn.Conv2d(hidden, c2, 1)

    def forward(self, x: Tensor) -> Tensor:
        height = x.shape[2]
        strips = self.shared(torch.cat([x.mean(3), x.mean(2)], 2).unsqueeze(3))
        rows, columns = self.rows(strips[:, :, :height]), self.columns(strips[:, :, height:])
        return x * rows.sigmoid() * columns.sigmoid().transpose(2, 3)


class ELAN(nn.Module):
    """The backbone's ELAN: two 1x1 branches, one tapped after each of two pairs of 3x3. `e` is their share of `c2`."""

    def __init__(self, c1: int, c2: int, e: float = 0.25) -> None:
        super().__init__()
        hidden = int(c2 * e)
        self.short = Conv(c1, hidden)
        self.long = Conv(c1, hidden)
        self.steps = nn.ModuleList(nn.Sequential(Conv(hidden, hidden, 3), Conv(hidden, hidden, 3)) for _ in range(2))
        self.merge = Conv(4 * hidden, c2)

    def forward(self, x: Tensor) -> Tensor:
        taps = [self.short(x), self.long(x)]
        for step in self.steps:
            taps.append(step(taps[-1]))
        return self.merge(torch.cat(taps, 1))


class ELANW(ELAN):
    """The neck's ELAN: branches as wide as the output, and a tap after each of four 3x3 of half that width."""

    def __init__(self, c1: int, c2: int) -> None:
        nn.Module.__init__(self)
        self.short = Conv(c1, c2)
        self.long = Conv(c1, c2)
        self.steps = nn.ModuleList(Conv(width, c2 // 2, 3) for width in (c2, c2 // 2, c2 // 2, c2 // 2))
        self.merge = Conv(4 * c2, c2)


class EACM(ELAN):
    """ELAN with coordinate attention on its output."""

    def __init__(self, c1: int, c2: int, e: float = 0.25) -> None:
        super().__init__(c1, c2, e)
        self.attention = CoordAttention(c2, c2)

    def forward(self, x: Tensor) -> Tensor:
        return self.attention(super().forward(x))


class MPConv(nn.Module):
    """Halves the size with a max-pool branch beside a strided one."""

    def __init__(self, c1: int, c2: int) -> None:
        super().__init__()
        self.pooled = Conv(c1, c2 // 2)
        self.strided = nn.Sequential(Conv(c1, c2 // 2), Conv(c2 // 2, c2 // 2, 3, 2))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.strided(x), self.pooled(F.max_pool2d(x, 2))], 1)


class SPPCSPC(nn.Module):
    """Pyramid pooling over 5, 9 and 13 cells beside a bypass. Three pools of 5 in a row give those same windows."""

    def __init__(self, c1: int, c2: int) -> None:
        super().__init__()
        self.before = nn.Sequential(Conv(c1, c2), Conv(c2, c2, 3), Conv(c2, c2))
        self.after = nn.Sequential(Conv(4 * c2, c2), Conv(c2, c2, 3))
        self.bypass = Conv(c1, c2)
        self.merge = Conv(2 * c2, c2)

    def forward(self, x: Tensor) -> Tensor:
        pyramid = [self.before(x)]
        for _ in range(3):
            pyramid.append(F.max_pool2d(pyramid[-1], 5, 1, 2))
        return self.merge(torch.cat([self.after(torch.cat(pyramid, 1)), self.bypass(x)], 1))


class RepBlock(RepConv):
    """Ultralytics' RepConv with the model's activation, which that class ignores. `fuse()` makes it one 3x3."""

    def __init__(self, c1: int, c2: int) -> None:
        super().__init__(c1, c2, act=Conv.default_act, bn=True)
