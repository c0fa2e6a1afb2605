"""Calibrate INT8, score each number format on validation data, and record beside the weights which may be the default.

Run it after any bundled weights change, on a CPU with bfloat16:

    python benchmarks/precision.py sod eorssd
    python benchmarks/precision.py changedet levir-cd --weights buildings
    python benchmarks/precision.py yolo_ext PREPARED
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np

from changedet.pair import read_pair
from orsikit.cli import run
from orsikit.dataset import open_dataset
from orsikit.listing import list_images
from orsikit.runtime import Compute, Predictor, telemetry
from orsikit.runtime.precision import Checked, Precision, cpu_precisions
from orsikit.scene import read_image
from orsikit.scene.resample import resize
from orsikit.tables import format_table
from yolo_ext.detection.tiled import PADDING

Task = Literal["changedet", "sod", "yolo_ext"]
Item = TypeVar("Item")

BOUND = 0.003  # the most of the headline score that a format may cost
LEAST_GAIN = 1.1  # times the speed of the next plainer format
CALIBRATION = 48
HEADLINES = {"changedet": "f1", "sod": "s_measure", "yolo_ext": "map50"}
PLAINER: dict[Precision, Precision] = {"bfloat16": "float32", "int8": "float32", "int8-bfloat16": "bfloat16"}


def check_precisions(task: Task, data: str, *, weights: str | None = None, most: int = 1000) -> str:
    """Calibrate on training images, time each format, and score those that gain through `predict` and `evaluate`.

    Args:
        task: The package.
        data: What the weights were trained on. For the detector a folder that `prepare` wrote.
        weights: A bundled model's name or a checkpoint (default: the package's default).
        most: Validation images, evenly spread. A few hundred cannot tell a detector's formats apart.
    """
    package = import_module(f"{task}.weights")
    exact = package.load_predictor(weights, Compute("cpu", precision="float32"))
    train, val, labels = _split(task, data)
    tiles = [_tile(task, images, exact.info.size, index) for index, images in enumerate(_spread(train, CALIBRATION))]
    ranges = _calibrate(exact, tiles)
    Checked((), ranges).write(exact.source)
    forms = [form for form in ("float32", *PLAINER) if form in cpu_precisions()]
    times = _time({form: package.load_predictor(weights, Compute("cpu", precision=form)) for form in forms}, tiles)
    faster = [form for form in forms[1:] if times[PLAINER[form]] > LEAST_GAIN * times[form]]
    with tempfile.TemporaryDirectory() as scratch:
        score = _scorer(task, exact.source, _spread(val, most), _spread(labels, most), Path(scratch))
        scores, passed = {"float32": score("float32")}, list[Precision]()
        for form in sorted(faster, key=times.__getitem__):
            if form != "bfloat16" or "int8-bfloat16" not in passed:  # else no CPU would take it
                scores[form] = score(form)
                if scores[form] >= scores["float32"] - BOUND:
                    passed.append(form)
    changes = {form: value - scores["float32"] for form, value in scores.items()}
    Checked(tuple(passed), ranges).write(exact.source)
    rows = [
        {"weights": exact.source.stem, "format": form, "CPU ms a tile": f"{1000 * times[form]:.1f}"}
        | {"speed": f"{times['float32'] / times[form]:.2f}", HEADLINES[task]: scores.get(form, "")}
        | {"change": changes.get(form, ""), "default": "yes" if form in passed else ""}
        for form in forms
    ]
    return format_table(rows, markdown=True)


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def _split(task: Task, data: str) -> tuple[list[tuple[Path, ...]], list[tuple[Path, ...]], list[Path]]:
    """The dates of each training and validation image, and the latter's label files."""
    if task == "yolo_ext":
        train, val = ([(file,) for file in list_images(Path(data, "images", split))] for split in ("train", "val"))
        return train, val, [Path(data, "labels", "val", f"{file.stem}.txt") for (file,) in val]
    found = open_dataset(data, task, val_share=0.1 if task == "sod" else None)  # as their recipes split
    train, val = ([sample.images for sample in split] for split in (found.train, found.val))
    return train, val, [sample.labels[0] for sample in found.val]


def _tile(task: Task, images: tuple[Path, ...], size: int, index: int) -> np.ndarray:
    """An image as the network sees one: resized, or a square of it with the detector's padding where it ends."""
    pixels = read_pair(*images)[0] if task == "changedet" else read_image(images[0])[0]
    if task == "sod":
        return np.ascontiguousarray(resize(pixels, size, size))
    side = 640 if task == "yolo_ext" else 512
    top, left = np.random.default_rng(index).integers(np.maximum(np.subtract(pixels.shape[:2], side), 0) + 1)
    return np.pad(pixels[top:, left:], [(0, side), (0, side), (0, 0)], constant_values=PADDING)[:side, :side].copy()


def _calibrate(exact: Predictor, tiles: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    telemetry.opt_out()
    from orsikit.runtime.int8 import measure_inputs

    return measure_inputs(exact.engine().compiler.model.clone(), tiles)  # type: ignore[attr-defined]


def _time(predictors: dict[Precision, Predictor], tiles: Sequence[np.ndarray]) -> dict[Precision, float]:
    """The least CPU seconds for a tile. The formats take turns, so that a busy machine slows all alike."""
    times = dict.fromkeys(predictors, np.inf)
    for tile in tiles[:10]:
        for form, predictor in predictors.items():
            start = time.process_time()
            predictor.for_one_shape()(tile[None])
            times[form] = min(times[form], time.process_time() - start)
    return times


def _scorer(
    task: Task, weights: Path, images: Sequence[tuple[Path, ...]], labels: Sequence[Path], scratch: Path
) -> Callable[[Precision], float]:
    predict, evaluate = (getattr(import_module(f"{task}.{name}"), name) for name in ("predict", "evaluate"))
    truth, low, where = scratch / "truth", {}, {}
    if task == "yolo_ext":
        truth, low, where = scratch / "set" / "labels" / "val", {"threshold": 0.02}, {"truth": scratch / "set"}
        (pictures := scratch / "set" / "images" / "val").mkdir(parents=True)
        shutil.copy(labels[0].parents[2] / "data.yaml", scratch / "set")
        for (image,) in images:
            shutil.copy(image, pictures)
    truth.mkdir(parents=True)
    for label in filter(Path.exists, labels):
        shutil.copy(label, truth)

    def score(form: Precision) -> float:
        compute = Compute("cpu", precision=form)
        predict(*map(list, zip(*images, strict=True)), out=scratch / form, weights=weights, compute=compute, **low)
        return evaluate(pred=scratch / form, **{"truth": truth, **where}).scores[HEADLINES[task]]

    return score


if __name__ == "__main__":
    run(check_precisions)
