"""Saliency as a job for the training loop."""

from pathlib import Path

import numpy as np
from torch import Tensor

from orsikit.scene import Reading, Source, open_scene, read_image
from orsikit.training import Recipe
from orsikit.training.job import TrainingJob
from sod.loss import DEFAULT_LOSS, saliency_loss
from sod.metrics import SaliencyScores
from sod.weights import ZOO


class SaliencyJob(TrainingJob):
    """Whole images, EGLANet's loss, and the S-measure to choose by."""

    zoo, monitor, resizes = ZOO, "s_measure", True
    default_loss = DEFAULT_LOSS
    unused_keys = ("swap", "unchanged", "shift", "clouds", "mismatch")

    def read(self, images: tuple[Path, ...], reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        return read_image(images[0], reading)

    def open(self, images: tuple[Path, ...], reading: Reading) -> Source:
        return open_scene(images[0], reading)

    def loss(self, outputs: list[Tensor], mask: Tensor, recipe: Recipe, soft_targets: Tensor | None) -> Tensor:
        return saliency_loss(
            outputs,
            mask,
            recipe.alpha,
            recipe.pixel_weight,
            soft_targets,
            recipe.teacher_weight,
            self.criterion(recipe),
        )

    def scores(self, classes: int) -> SaliencyScores:
        return SaliencyScores()

    def scored(self, levels: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return levels
