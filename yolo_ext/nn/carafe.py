"""CARAFE (Wang et al. 2019): upsampling with a kernel predicted for each output pixel."""

from torch import Tensor, nn
from torch.nn import functional as F
from ultralytics.nn.modules import Conv


class CARAFE(nn.Module):
    """Doubles the size. Each output pixel is a weighted mean of the `k` x `k` input pixels around it.

    The weights come from a 1x1 down to `hidden` channels and a 3x3 encoder. Where the widths differ, a 1x1 comes first.
    """

    def __init__(self, c1: int, c2: int, k: int = 5, hidden: int = 64) -> None:
        super().__init__()
        self.k = k
        self.adjust = Conv(c1, c2) if c1 != c2 else nn.Identity()
        self.compress = Conv(c2, hidden)
        self.encode = nn.Conv2d(hidden, k * k * 4, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.adjust(x)
        height, width = x.shape[2:]
        logits = self.encode(self.compress(x)).reshape(-1, self.k * self.k, 1, 4, height, width)
        kernels = logits.softmax(1).to(x.dtype).unbind(1)
        padded = F.pad(x, [self.k // 2] * 4).unsqueeze(2)
        # Shifted multiply-adds need no k x k copy of the input, as `unfold` does, and export at any size.
        mixed = padded[..., :height, :width] * kernels[0]
        for tap in range(1, self.k * self.k):
            row, column = divmod(tap, self.k)
            mixed = mixed + padded[..., row : row + height, column : column + width] * kernels[tap]
        return F.pixel_shuffle(mixed.flatten(1, 2), 2)
