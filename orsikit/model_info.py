"""What a checkpoint or an exported file says about its network: all that prediction needs beside the weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from orsikit.errors import OrsiError

FORMAT_VERSION = 1
METADATA_KEY = "orsikit"
Task = Literal["sod", "changedet", "yolo_ext"]


@dataclass(frozen=True)
class ModelInfo:
    """The settings stored beside a network's weights.

    Attributes:
        task: The package that trained it.
        model: A built-in name, or `FILE.py:NAME` for the user's own network.
        classes: Names by id. For maps, id 0 is the background.
        size: Side of the training input, in pixels.
        bands: Bands of one image (of one date, for change).
        band_order: The files' bands that training read, from 1; None where colour tags decided.
        mean: Subtracted from pixels scaled to 0..1; a value per band.
        std: Divides them after that.
        threshold: The probability or score that did best on validation data.
        gsd: Finest and coarsest ground resolution seen in training, in metres a pixel, where known.
        trained_on: A phrase for the summary of a prediction.
    """

    task: Task
    model: str
    classes: tuple[str, ...]
    size: int
    bands: int = 3
    band_order: tuple[int, ...] | None = None
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    threshold: float = 0.5
    gsd: tuple[float, float] | None = None
    trained_on: str = ""

    @property
    def outputs(self) -> int:
        """The channels of a change network's logits: one where it is binary."""
        return len(self.classes) if len(self.classes) > 2 else 1

    def to_json(self) -> str:
        """The text stored under `METADATA_KEY`."""
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | None, source: Path, task: Task) -> "ModelInfo":
        """Read what `to_json` wrote into `source`, refusing a foreign file, a newer format and another task's model."""
        if not text:
            raise OrsiError(f"{source} has no orsikit settings; give weights that {task} trained or exported")
        values = json.loads(text)
        if (version := values.pop("format")) > FORMAT_VERSION:
            raise OrsiError(
                f"{source} has format {version}, this release reads up to {FORMAT_VERSION}; upgrade orsikit"
            )
        if values["task"] != task:
            raise OrsiError(f"{source} is a {values['task']} model, not a {task} one; use it with {values['task']}")
        values |= {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
        return cls(**values)
