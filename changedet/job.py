"""Change detection as a job for the training loop."""

from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from changedet.loss import DEFAULT_LOSS, change_loss
from changedet.metrics import ChangeScores
from changedet.pair import open_pair, read_pair
from changedet.weights import ZOO
from orsikit.masks import IGNORE
from orsikit.scene import Reading, Source
from orsikit.training import Recipe
from orsikit.training.job import TrainingJob


class ChangeJob(TrainingJob):
    """Crops at the imagery's own resolution, and the change class's F1 to choose by."""

    zoo, monitor, resizes = ZOO, "f1", False
    default_loss = DEFAULT_LOSS
    unused_keys = ("alpha", "pixel_weight")

    def read(self, images: tuple[Path, ...], reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        return read_pair(images[0], images[1], reading)

    def open(self, images: tuple[Path, ...], reading: Reading) -> Source:
        return open_pair(images[0], images[1], reading)

    def loss(self, outputs: list[Tensor], mask: Tensor, recipe: Recipe, soft_targets: Tensor | None) -> Tensor:
        return change_loss(outputs, mask, soft_targets, recipe.teacher_weight, self.criterion(recipe))

    def scores(self, classes: int) -> ChangeScores:
        return ChangeScores(classes)

    def scored(self, levels: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return ids

    def augment(
        self, planes: np.ndarray, mask: np.ndarray, recipe: Recipe, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Teach what is not change: one image twice, a small shift, a loss of sharpness, a cloud.

        Args:
            planes: A crop, uint8 2C x H x W, the earlier date first.
            mask: Its class ids, H x W.
            recipe: The chance and strength of each change.
            rng: Draws them.

        Returns:
            The planes and the mask, in the same form.
        """
        before, after = np.split(planes, 2)
        if rng.random() < recipe.unchanged:
            before, mask = after, np.where(mask == IGNORE, mask, np.uint8(0))
        if recipe.shift:  # labels follow the later date
            top, left = rng.integers(2 * recipe.shift + 1, size=2)
            padded = np.pad(before, [(0, 0), *[(recipe.shift, recipe.shift)] * 2], "reflect")
            before = padded[:, top : top + recipe.size, left : left + recipe.size]
        dates = [before, after]
        if rng.random() < recipe.jitter / 4:
            index, sigma = rng.integers(2), rng.uniform(0.4, 1.4)
            dates[index] = np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in dates[index]])
        if rng.random() < recipe.clouds:
            noise = cv2.resize(rng.random((4, 4), np.float32), mask.shape, interpolation=cv2.INTER_CUBIC)
            index, cover = rng.integers(2), np.clip((noise - 0.6) * rng.uniform(4, 60), 0, 1)
            dates[index] = (dates[index] * (1 - cover) + np.float32(rng.uniform(160, 255)) * cover).astype(np.uint8)
            mask = np.where((cover > 0.8) & (mask != IGNORE), np.uint8(0), mask)
        if rng.random() < recipe.swap:
            dates.reverse()
        return np.concatenate(dates), mask
