"""A small U-Net that sees a region on both dates and draws its whole object. `benchmarks/fit_extent.py` trains it.

SAM outlines things. Cropland change is often several fields or a building site under one outline, which SAM splits up
or runs past; this network has learnt where people draw such outlines, and what a hasty one looks like.
"""

import functools
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from changedet.filling.view import Box, distance_to
from orsikit.masks import IGNORE
from orsikit.nn.backbone import LARGE, MobileNet
from orsikit.nn.blocks import ConvBlock, Merge, TransformerBlock

BUNDLED = Path(__file__).with_name("extent.safetensors")
CROP = 96
REGION, FREE, KNOWN = 6, 7, 8  # channels of a crop, after the two dates' RGB
BEYOND = -6.0  # the logit of a pixel outside the crop


class ExtentNet(nn.Module):
    """From crops (see `crop_region`) as N x 11 x CROP x CROP, 0 to 1, to two kinds of logit.

    They are that each pixel belongs to the object if the region is incomplete, N x 1 x CROP x CROP, and that it is, N.
    The backbone adds ImageNet features of each date at strides 4, 8 and 16. Training keeps it frozen.
    """

    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet(LARGE, 3, blocks=9)
        self.inject = nn.ModuleList([ConvBlock(4 * 24, 48, 1), ConvBlock(4 * 40, 64, 1), ConvBlock(4 * 80, 96, 1)])
        self.stages = nn.ModuleList([_stage(16, 24, 1), _stage(24, 48, 1), _stage(48, 64, 2), _stage(64, 96, 1)])
        self.compare = ConvBlock(48, 48, 1)
        self.context = TransformerBlock(96, heads=3, expansion=2)
        self.merges = nn.ModuleList([Merge(64, 96, 64), Merge(48, 64, 32), Merge(24, 32, 16)])
        self.pixels = nn.Conv2d(16, 4, 3, padding=1)
        self.incomplete = nn.Sequential(nn.Linear(96 + 32, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        region = F.avg_pool2d(crops[:, REGION, None], 4)
        dates = (torch.cat(crops[:, :REGION].chunk(2, 1)) - 0.45) / 0.225  # about ImageNet's mean and spread
        pyramid = self.backbone(dates.contiguous(memory_format=torch.channels_last))[1:]
        looks = [inject(_beside_region(maps, region)) for inject, maps in zip(self.inject, pyramid, strict=True)]
        fine = self.stages[0](_standardise(crops))
        middle = self.stages[1](fine) + looks[0]
        middle = middle + self.compare((middle - _mean(middle, region).to(middle.dtype)).abs())
        coarse = self.stages[2](middle) + looks[1]
        deep = self.context(self.stages[3](coarse) + looks[2])
        middle = self.merges[1](middle, self.merges[0](coarse, deep))
        outline = F.max_pool2d(region, 3, 1, 1) - region
        summary = torch.cat([deep.mean((2, 3)), _mean(middle, outline).flatten(1)], 1)
        return F.pixel_shuffle(self.pixels(self.merges[2](fine, middle)), 2), self.incomplete(summary)[:, 0]


def predict_extent(dates: np.ndarray, label: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, float]:
    """The bundled network's answer, averaged over flips and both orders of the dates.

    Args:
        dates: uint8 RGB, 2 x H x W x 3.
        label: uint8 H x W class ids, with `IGNORE` where imagery is missing.
        mask: bool H x W, one region of the label.

    Returns:
        The logit that each pixel belongs to the region's object, float32 H x W, and that the region is incomplete.
    """
    box, crop = crop_region(dates, label, mask)
    upright, flips = torch.from_numpy(crop).permute(2, 0, 1) / 255, ((), (1,), (2,), (1, 2))
    crops = torch.stack([order.flip(axes) for order in (upright, swap_dates(upright)) for axes in flips])
    with torch.inference_mode():
        pixels, incomplete = _network()(crops)
    mean = torch.stack([one.flip(axes) for one, axes in zip(pixels, flips * 2, strict=True)]).mean(0)[0].numpy()
    logits = np.full(mask.shape, BEYOND, np.float32)
    height, width = logits[box].shape
    logits[box] = cv2.resize(mean, (max(height, width),) * 2)[:height, :width]
    return logits, float(incomplete.mean())


def crop_region(dates: np.ndarray, label: np.ndarray, mask: np.ndarray) -> tuple[Box, np.ndarray]:
    """The box around a region, and that box as uint8 CROP x CROP x 11. The arguments are `predict_extent`'s.

    The channels are both dates, the region, the unlabelled pixels, those with imagery, and the distance from the region
    against its size and against its thickness.
    """
    size = np.sqrt(np.count_nonzero(mask))
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    reach = round(8 + 0.7 * size + 0.15 * max(width, height))
    box = np.s_[max(y - reach, 0) : y + height + reach, max(x - reach, 0) : x + width + reach]
    mask, label = mask[box], label[box]
    distance, depth = distance_to(mask), distance_to(~np.pad(mask, 1)).max()
    maps = [mask, label == 0, label != IGNORE, distance / (distance + size / 2), distance / (distance + depth / 2)]
    return box, np.dstack([fit_crop(layer) for layer in (*dates[:, *box], *(np.uint8(255) * one for one in maps))])


def fit_crop(image: np.ndarray) -> np.ndarray:
    """An image of 0 to 255, padded with zeros to a square and resized to `CROP`, as uint8."""
    side = max(image.shape[:2])
    square = cv2.copyMakeBorder(image.astype(np.uint8), 0, side - len(image), 0, side - image.shape[1], 0)
    return cv2.resize(square, (CROP, CROP), interpolation=cv2.INTER_AREA if side > CROP else cv2.INTER_LINEAR)


def swap_dates(crops: Tensor) -> Tensor:
    """Crops, ... x channels x H x W, with the later date first."""
    return crops[..., [3, 4, 5, 0, 1, 2, *range(REGION, crops.shape[-3])], :, :]


@functools.cache
def _network() -> ExtentNet:
    network = ExtentNet()
    network.load_state_dict(load_file(BUNDLED))
    return network.eval()


def _stage(in_channels: int, out_channels: int, depth: int) -> nn.Sequential:
    halve = nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1, bias=False)
    blocks = (ConvBlock(out_channels, out_channels) for _ in range(depth))
    return nn.Sequential(halve, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True), *blocks)


def _standardise(crops: Tensor) -> Tensor:
    """Colours against the region's mean and the crop's spread, so that neither sensor nor season matters."""
    colours, known = crops[:, :REGION], crops[:, KNOWN, None]
    centred = colours - _mean(colours, known)
    spread = _mean(centred.square(), known).sqrt() + 0.02
    centred = centred / spread * known
    apart = (centred - _mean(centred, crops[:, REGION, None])) * known
    (before, after), (first, second) = centred.chunk(2, 1), apart.chunk(2, 1)
    summaries = [
        one.mean(1, keepdim=True) for one in (before, after, first.abs(), second.abs(), (before - after).abs())
    ]
    return torch.cat([apart, *summaries, 3 * crops[:, REGION:]], 1).contiguous(memory_format=torch.channels_last)


def _beside_region(maps: Tensor, region: Tensor) -> Tensor:
    """From both dates' features, 2N x C, to N x 4C: each date's, and how far they are from their mean in the region."""
    both = torch.cat(maps.chunk(2), 1)
    typical = _mean(both, F.interpolate(region, both.shape[2:], mode="area")).to(both.dtype)
    return torch.cat([both, (both - typical).abs()], 1)


def _mean(maps: Tensor, weights: Tensor) -> Tensor:
    return (maps * weights).sum((2, 3), keepdim=True) / (weights.sum((2, 3), keepdim=True) + 1e-3)
