"""Training batches. Batch number n depends on the seed and n alone, which is what makes resuming exact."""

import itertools
import math
import signal
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from orsikit.training.job import Job
from orsikit.training.recipe import Recipe
from orsikit.training.store import Decoded

ORIENTATIONS = 8


class Batches(Dataset[tuple[Tensor, Tensor]]):
    """One process's share of each step: uint8 pixels N x C x H x W and masks N x H x W.

    An epoch draws from each sample as many crops as would cover it, `repeats` times, in turn through the eight
    flips and quarter turns.
    """

    def __init__(self, samples: list[Decoded], job: Job, recipe: Recipe, rank: int = 0, processes: int = 1) -> None:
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
            crop = self._crop(self.samples[sample], (turns[sample] + draw) % ORIENTATIONS, rng)
            crops.append(self.job.distort(*crop, self.recipe, rng))
        planes, masks = zip(*crops, strict=True)
        return torch.from_numpy(np.stack(planes)), torch.from_numpy(np.stack(masks))

    def stream(self, first_step: int, workers: int, pin: bool) -> Iterator[tuple[Tensor, Tensor]]:
        """Every batch from `first_step` on, without end."""
        steps = itertools.count(first_step)
        return iter(DataLoader(self, None, sampler=steps, num_workers=workers, pin_memory=pin, worker_init_fn=_start))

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


def _start(_: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the main process finishes its step and saves
    cv2.setNumThreads(0)
