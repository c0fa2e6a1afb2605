"""Training batches. Batch number n depends on the seed and n alone, which is what makes resuming exact."""

import itertools
import math
from collections.abc import Generator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from orsikit.masks import IGNORE
from orsikit.parallel import parallel_map
from orsikit.training.job import TrainingJob
from orsikit.training.recipe import Recipe
from orsikit.training.store import Decoded

ORIENTATIONS = 8


class Batches:
    """One process's part of each step: uint8 pixels N x C x H x W and masks N x H x W.

    An epoch draws from each sample as many crops as would cover it, `repeats` times, in turn through the eight
    flips and quarter turns. Crops of `unlabelled` samples take the place of the recipe's fraction of them.
    """

    def __init__(
        self,
        samples: list[Decoded],
        job: TrainingJob,
        recipe: Recipe,
        rank: int = 0,
        processes: int = 1,
        unlabelled: Sequence[Decoded] = (),
    ) -> None:
        self.unlabelled = unlabelled
        self.samples, self.job, self.recipe, self.rank, self.processes = samples, job, recipe, rank, processes
        counts = [max(round(math.prod(sample.shape[1:]) / recipe.size**2), 1) * recipe.repeats for sample in samples]
        self.draws = np.repeat(np.arange(len(samples)), counts)
        self.batch = math.ceil(recipe.batch / processes) * processes
        self.steps_per_epoch = math.ceil(len(self.draws) / self.batch)

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        epoch, position = divmod(step, self.steps_per_epoch)
        epoch_rng = np.random.default_rng([self.recipe.seed, 0, epoch])
        order, turns = epoch_rng.permutation(len(self.draws)), epoch_rng.integers(ORIENTATIONS, size=len(self.samples))
        crops = []
        for slot in range(self.rank, self.batch, self.processes):
            draw = order[(position * self.batch + slot) % len(order)]
            sample, rng = self.draws[draw], np.random.default_rng([self.recipe.seed, 1, step, slot])
            source = self.samples[sample]
            if self.unlabelled and rng.random() < self.recipe.unlabelled_share:
                source = self.unlabelled[int(rng.integers(len(self.unlabelled)))]
            crop = self._crop(source, (turns[sample] + draw) % ORIENTATIONS, rng)
            crops.append(self.job.augment(*crop, self.recipe, rng))
        planes, masks = (np.stack(part) for part in zip(*crops, strict=True))
        rng = np.random.default_rng([self.recipe.seed, 2, step, self.rank])
        for index in range(len(crops) if len(crops) > 1 else 0):
            self._borrow(planes[index], masks[index], *crops[index - 1], rng)
        return torch.from_numpy(planes), torch.from_numpy(masks)

    def stream(self, first_step: int, workers: int) -> Generator[tuple[Tensor, Tensor], None, None]:
        """Every batch from `first_step` on, without end. OpenCV does the work, so threads cut them side by side."""
        return parallel_map(self.__getitem__, itertools.count(first_step), workers)

    def _borrow(
        self, planes: np.ndarray, mask: np.ndarray, other: np.ndarray, other_mask: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Now and then take another crop's first date, for the teacher to label, or a box of all of it (CutMix)."""
        if rng.random() < self.recipe.mismatch:
            planes[: len(planes) // 2], mask[:] = other[: len(planes) // 2], IGNORE
        elif rng.random() < self.recipe.mix:
            height, width = (rng.uniform(0.3, 0.8, 2) * self.recipe.size).astype(int)
            top, left = rng.integers(self.recipe.size - np.array([height, width]) + 1)
            box = np.s_[..., top : top + height, left : left + width]
            planes[box], mask[box] = other[box], other_mask[box]

    def _crop(self, sample: Decoded, orientation: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        recipe, extent = self.recipe, np.array(sample.shape[:0:-1])
        step = recipe.zoom ** rng.uniform(-1, 1) * recipe.zoom ** (rng.uniform(-0.25, 0.25) * np.array([1, -1]))
        angle = orientation % 4 * math.pi / 2 + (
            rng.uniform(-1, 1) * math.pi / 4 if rng.random() < recipe.rotate else 0
        )
        cos, sin = math.cos(angle), math.sin(angle)
        linear = step[:, None] * np.array([[cos, -sin], [sin, cos]]) * [1 if orientation < 4 else -1, 1]

        slack = np.abs(extent - recipe.size * step) / 2  # how far the crop can move and still fill, or hold, the image
        offset = rng.uniform(-slack, slack)
        if len(sample.centres) and rng.random() < recipe.focus:
            aim = rng.choice(sample.centres) + rng.uniform(-0.4, 0.4, 2) * recipe.size * step
            offset = np.clip(aim - extent / 2, -slack, slack)
        corner = (extent - 1) / 2 + offset - linear @ np.full(2, (recipe.size - 1) / 2)
        matrix = np.column_stack([linear, corner.round()])  # whole pixels, so that a plain turn does not blur

        def warp(plane: np.ndarray, interpolation: int) -> np.ndarray:
            flags, size = interpolation | cv2.WARP_INVERSE_MAP, (recipe.size, recipe.size)
            return cv2.warpAffine(plane, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)

        planes = np.stack([warp(plane, cv2.INTER_LINEAR) for plane in sample.planes()])
        return planes, warp(sample.mask(), cv2.INTER_NEAREST)


def jitter_colours(pixels: Tensor, bands: int, strength: float) -> Tensor:
    """Random gamma, saturation, gain and cast, drawn anew for each date of each image in N x C x H x W."""
    if not strength:
        return pixels
    dates = pixels.unflatten(1, (-1, bands)) / 255

    def draw(reach: float, channels: int = 1) -> Tensor:
        return (torch.rand(*dates.shape[:2], channels, 1, 1, device=dates.device) * 2 - 1) * reach * strength

    dates = dates ** draw(0.4).exp()
    dates = dates.lerp(dates.mean(2, keepdim=True), draw(0.6))
    gain, cast = (draw(0.35) + draw(0.1, bands)).exp(), draw(0.1) + draw(0.04, bands)
    return torch.addcmul(255 * (cast + 0.4 * (1 - gain)), dates, 255 * gain).clamp_(0, 255).flatten(1, 2)
