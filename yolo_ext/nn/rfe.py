"""ESF-MNet's receptive-field enhancement, after RFB-Net (Liu, Huang, Wang 2018)."""

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv


class RFE(nn.Module):
    """Branches with kernels 1, 3 and 5 (as two 3x3), each ending in a 3x3 of dilation 1, 2 or 3, and a residual path.

    `e` is a branch's share of the input width.
    """

    def __init__(self, c1: int, c2: int, e: float = 0.125) -> None:
        super().__init__()
        hidden = max(8, int(c1 * e))
        self.branches = nn.ModuleList(
            nn.Sequential(
                Conv(c1, hidden),
                *(Conv(hidden, hidden, 3) for _ in range(dilation - 1)),
                Conv(hidden, hidden, 3, d=dilation),
            )
            for dilation in (1, 2, 3)
        )
        self.merge = Conv(3 * hidden, c2, act=False)
        self.residual = Conv(c1, c2, act=False) if c1 != c2 else nn.Identity()
        self.act = Conv.default_act

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.merge(torch.cat([branch(x) for branch in self.branches], 1)) + self.residual(x))
