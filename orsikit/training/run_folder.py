"""The files of one run."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import yaml
from filelock import FileLock, Timeout

from orsikit.errors import OrsiError
from orsikit.files import atomic, cache_folder, fingerprint
from orsikit.report.figures import Panel, write_curves
from orsikit.report.pictures import write_grid
from orsikit.training.recipe import Recipe
from orsikit.zoo import BEST


class RunFolder:
    """Where a run keeps its checkpoints, resolved recipe, metrics and pictures."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last, self.config = path / BEST, path / "last.safetensors", path / "config.yaml"
        self.metrics, self.curves, self.samples = path / "metrics.csv", path / "curves.png", path / "samples.png"
        self.decoded = path / ".decoded"

    def clear(self) -> None:
        """Delete an earlier run's files, and no others."""
        for file in (self.last, self.best, self.config, self.metrics, self.curves, self.samples):
            file.unlink(missing_ok=True)

    def is_unused(self) -> bool:
        """Whether it is a folder with no more in it than a kill before the first step leaves."""
        return self.path.is_dir() and set(self.path.iterdir()) <= set(self._scratch())

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep this machine's other runs out, then delete the decoded samples and whatever a kill left half written."""
        try:
            lock = FileLock(cache_folder("locks") / fingerprint(self.path.resolve())).acquire(blocking=False)
        except Timeout:
            raise OrsiError(f"{self.path} is in use by another run; wait for it, or choose another --out") from None
        with lock:
            try:
                yield
            finally:
                for folder in self._scratch():
                    shutil.rmtree(folder, ignore_errors=True)

    def _scratch(self) -> list[Path]:
        return [self.decoded, *self.path.glob(".partial-*")]

    def write_recipe(self, recipe: Recipe) -> None:
        """Write the recipe in full, in the form that `--config` takes."""
        plain = json.loads(json.dumps(asdict(recipe)))  # tuples as lists
        with atomic(self.config) as scratch:
            scratch.write_text(yaml.safe_dump(plain, sort_keys=False, allow_unicode=True), encoding="utf-8")

    def draw(
        self, history: list[dict[str, float]], headline: str, examples: list[tuple[str, list[np.ndarray]]]
    ) -> None:
        """Draw the curves so far and the latest predictions."""
        epochs = [row["epoch"] for row in history]
        panels = [
            Panel("Epoch", title, {key: (np.array(epochs), np.array([row[key] for row in history]))}, close_up=True)
            for key, title in (("loss", "Training loss"), (headline, f"Validation {headline}"))
        ]
        write_curves(self.curves, panels)
        if examples:
            dates = ["Image"] if len(examples[0][1]) == 3 else ["Before", "After"]
            write_grid(self.samples, [*dates, "Probability", "Against the label"], examples, legend=True)


@dataclass(frozen=True)
class TrainingResult:
    """A finished run.

    Attributes:
        folder: The run folder, which `--weights` takes.
        best: The validation row of the best checkpoint.
        waiting: The share of the run's time spent waiting for data.
    """

    folder: Path
    best: dict[str, float]
    waiting: float

    def __str__(self) -> str:
        scores = ", ".join(
            f"{key} {value:.4f}" for key, value in self.best.items() if key not in ("epoch", "minutes", "loss")
        )
        return (
            f"Best on validation data, at epoch {self.best['epoch']:g}: {scores}\n"
            f"Waiting for data took {self.waiting:.0%} of the time\n"
            f"Weights, curves and sample predictions: {self.folder}"
        )
