"""What the loop must be told about a task."""

import functools
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from torch import Tensor

from orsikit.nn.losses import Criterion
from orsikit.runtime.zoo import Zoo
from orsikit.scene import Reading, Source
from orsikit.training.recipe import Recipe


class Scores(Protocol):
    """A picklable accumulator of a task's metrics."""

    def add(self, prediction: np.ndarray, truth: np.ndarray) -> None: ...
    def merge(self, other: Any) -> None: ...
    def result(self) -> dict[str, float]: ...


class TrainingJob(ABC):
    """A task's reading, augmentation, loss and metrics.

    Attributes:
        zoo: Its networks.
        monitor: The metric that picks the best checkpoint.
        resizes: Whether an image is resized to the input size, rather than cropped at its own resolution.
        unused_keys: The recipe's keys that do nothing for it.
        default_loss: For a recipe that names none.
    """

    zoo: ClassVar[Zoo]
    monitor: ClassVar[str]
    resizes: ClassVar[bool]
    unused_keys: ClassVar[tuple[str, ...]]
    default_loss: ClassVar[str]

    def __init__(self) -> None:
        self._criterion = functools.cache(Criterion)  # so that a user's file may be edited while a run lasts

    def criterion(self, recipe: Recipe) -> Criterion:
        """The recipe's loss of one map, of which `loss` makes that of a batch."""
        return self._criterion(recipe.loss or self.default_loss)

    def check(self, recipe: Recipe) -> list[str]:
        """A line for each key of a new run's recipe that is set but would do nothing."""
        problems = recipe.without_effect(self.unused_keys)
        if not self.criterion(recipe).has_pixel_loss and recipe.pixel_weight != 1:
            problems.append(f"pixel_weight does nothing with the loss {recipe.loss}; set it to 1 in the recipe")
        return problems

    @abstractmethod
    def read(self, images: tuple[Path, ...], reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        """A whole sample as uint8 H x W x C and where it is valid, as prediction would read it."""

    @abstractmethod
    def open(self, images: tuple[Path, ...], reading: Reading) -> Source:
        """The same for a scene that is read in windows."""

    @abstractmethod
    def loss(self, outputs: list[Tensor], mask: Tensor, recipe: Recipe, soft_targets: Tensor | None) -> Tensor:
        """The scalar loss of one batch.

        Args:
            outputs: The network's float32 logits N x K x H x W, then any side outputs.
            mask: Class ids N x H x W, with `IGNORE` where unlabelled.
            recipe: Holds the loss's weights.
            soft_targets: A teacher's probabilities, or None.
        """

    @abstractmethod
    def scores(self, classes: int) -> Scores:
        """An empty accumulator."""

    @abstractmethod
    def scored(self, levels: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Which of the 8-bit foreground probability and the class ids the metrics take."""

    def augment(
        self, planes: np.ndarray, mask: np.ndarray, recipe: Recipe, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The task's own augmentation of a crop.

        Args:
            planes: uint8 C x H x W.
            mask: Its class ids H x W.
            recipe: Says how much of each kind.
            rng: The only source of chance, so that a run can be repeated.

        Returns:
            Both, changed. The arguments stay as they are.
        """
        return planes, mask
