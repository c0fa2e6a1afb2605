"""Your own networks for saliency and change, in a file outside the package.

python -m sod.train --model examples/own_network.py:Small --out runs/own
python -m sod.export --weights runs/own --model examples/own_network.py:Small
python -m changedet.train --model examples/own_network.py:SmallPair --out runs/own-pair
"""

from torch import Tensor, nn

from orsikit.nn.blocks import ConvBlock, head, resize


class Small(nn.Module):
    """Takes N x bands x H x W, normalised, and returns logits N x outputs x H x W."""

    def __init__(self, bands: int, outputs: int = 1) -> None:
        super().__init__()
        self.layers = nn.Sequential(ConvBlock(bands, 16), nn.MaxPool2d(2), ConvBlock(16, 16), head(16, outputs))

    def forward(self, image: Tensor) -> Tensor:
        return resize(self.layers(image), image)


class SmallPair(Small):
    """A change network gets both dates, stacked on the channel axis."""

    def __init__(self, bands: int, outputs: int) -> None:
        super().__init__(2 * bands, outputs)
