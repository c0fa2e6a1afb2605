"""What a training run is told: a recipe from a YAML file, and the flags that override it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orsikit.masks import MaskOptions

SMALLEST_SIZE = 64  # five halvings must leave batch norm more than one value


@dataclass(frozen=True)
class Recipe:
    """All that decides a run's result. docs/training.md explains each key."""

    model: str
    size: int = 256
    batch: int = 16
    epochs: float | None = 100
    minutes: float | None = None
    repeats: int = 1
    validations: int = 20

    lr: float = 1e-3
    backbone_lr: float = 1.0
    frozen: int = 0
    weight_decay: float = 0.0
    warmup: float = 0.0
    drop_every: float | None = None
    ema: float = 0.0
    alpha: float = 0.5

    zoom: float = 1.0
    rotate: float = 0.0
    jitter: float = 0.0
    focus: float = 0.0
    swap: float = 0.0
    unchanged: float = 0.0
    shift: int = 0
    clouds: float = 0.0

    data: str | None = None
    weights: str | None = None
    seed: int = 0
    bands: tuple[int, ...] | None = None
    val_share: float | None = None
    test_share: float | None = None
    masks: MaskOptions = MaskOptions()

    def out_of_range(self) -> list[str]:
        """A line for each setting that no run can use."""
        shares = ("warmup", "ema", "alpha", "rotate", "jitter", "focus", "swap", "unchanged", "clouds")
        limits = {
            **dict.fromkeys(shares, (0, 1)),
            **dict.fromkeys(("batch", "repeats", "validations", "zoom"), (1, math.inf)),
            **dict.fromkeys(("seed", "shift", "frozen", "weight_decay", "backbone_lr"), (0, math.inf)),
            **dict.fromkeys(("lr", "epochs", "minutes", "drop_every"), (1e-9, math.inf)),
            "size": (SMALLEST_SIZE, 4096),
        }
        return [
            f"{name} is {value}; give a value from {low}" + (f" to {high}" if high < math.inf else " up")
            for name, (low, high) in limits.items()
            if (value := getattr(self, name)) is not None and not low <= value <= high
        ]

    def rate_factor(self, progress: float) -> float:
        """The share of `lr` at a point of the run from 0 to 1: a linear warm-up, then a cosine or tenfold drops."""
        warm = min((progress + 1e-3) / self.warmup, 1) if self.warmup else 1
        if self.drop_every:
            return warm * 0.1 ** int(progress / self.drop_every)
        return warm * (0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2)


@dataclass(frozen=True)
class Training:
    """The flags of both train commands. One left unset keeps the recipe's value.

    Attributes:
        config: A recipe: a YAML file, or a bare name from cfg/. Without it, the one named like the model.
        model: A network's name, or FILE.py:NAME for your own.
        weights: Fine-tune from a checkpoint, a run folder or `bundled`; classes and bands may differ.
        epochs: Passes over the training set; a fraction makes a short trial.
        minutes: Train for this long, with the schedule fitted to the time.
        batch: Images a step, over all processes.
        size: Side of the network's input, in pixels.
        lr: Peak learning rate.
        seed: Decides the first weights, the order of the images and their augmentation.
        bands: The bands to read, from 1.
        val_share: Share of the source images held out, where the folder has no validation split.
        test_share: Share held out as a test set, where the folder has no labelled one.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto is mixed on CUDA and float32 elsewhere.
        workers: Processes that cut batches. Without it, none on a CPU and up to 4 beside a GPU.
        resume: Continue the run in --out with the settings that it was started with.
        overwrite: Replace an earlier run in --out.
    """

    config: str | Path | None = None
    model: str | None = None
    weights: str | Path | None = None
    epochs: float | None = None
    minutes: float | None = None
    batch: int | None = None
    size: int | None = None
    lr: float | None = None
    seed: int | None = None
    bands: tuple[int, ...] | None = None
    val_share: float | None = None
    test_share: float | None = None
    device: str = "auto"
    precision: Literal["auto", "float32"] = "auto"
    workers: int | None = None
    resume: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class Budget:
    """The flags of both reproduce commands. They hold for every row alike.

    Attributes:
        config: The recipe, in place of the experiment's own.
        models: Further rows: networks' names, or FILE.py:NAME.
        seeds: Each row is trained once for each.
        epochs: In place of the recipe's; a fraction makes a short trial.
        batch: In place of the recipe's.
        size: In place of the recipe's.
        device: auto, cpu, cuda, cuda:N or mps.
    """

    config: str | Path | None = None
    models: tuple[str, ...] = ()
    seeds: tuple[int, ...] = (0,)
    epochs: float | None = None
    batch: int | None = None
    size: int | None = None
    device: str = "auto"
