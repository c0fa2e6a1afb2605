"""Read a source's labels, and write the filled ones with the same values and georeferencing."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from rasterio.windows import Window, subdivide

from changedet.filling.decide import Verdict
from orsikit.dataset import Dataset, Sample
from orsikit.dataset.descriptions import write_description
from orsikit.dataset.roles import ORIGINAL_SUFFIX
from orsikit.errors import OrsiError
from orsikit.files import atomic
from orsikit.masks import IGNORE, Encoding, MaskOptions
from orsikit.masks.stored import LabelFile
from orsikit.scene import Grid
from orsikit.scene.geotiff import write_tile

MOST_PIXELS = 2_000_000_000  # a label is held whole, at a byte a pixel; its imagery never is
STRIP = 2048


def read_label(sample: Sample, encoding: Encoding, window: Window | None = None) -> np.ndarray:
    """A sample's class ids. Where each date has a binary label, a pixel has changed if either says so.

    Returns:
        uint8 H x W, of `window` or else of the whole label, with `IGNORE` where it is ignored.
    """
    paths = sample.labels if len(encoding.classes) == 2 else sample.labels[:1]
    ids = read_ids(paths[0], encoding, window)
    return np.maximum(ids, read_ids(paths[1], encoding, window)) if len(paths) > 1 else ids


def read_ids(path: Path, encoding: Encoding, window: Window | None = None) -> np.ndarray:
    """A label file's class ids, read in strips."""
    with closing(LabelFile(path)) as file:
        if window is not None:
            return encoding.read(file, window)
        if file.grid.width * file.grid.height > MOST_PIXELS:
            raise OrsiError(f"{path}: over {MOST_PIXELS:,} pixels; cut it into parts with python -m changedet.prepare")
        ids = np.empty(file.grid.shape, np.uint8)
        for strip in subdivide(file.grid.window, STRIP, file.grid.width):
            ids[strip.toslices()] = encoding.read(file, strip)
        return ids


def label_grid(path: Path) -> Grid:
    """Where a label's pixels lie, whether it is an image or drawn shapes."""
    with closing(LabelFile(path)) as file:
        return file.grid


def stored_values(encoding: Encoding) -> list[int]:
    """A value for each class, and last one for ignored pixels: the source's own where these are 8-bit numbers."""
    stored = {value: number for value, number in encoding.ids.items() if not isinstance(value, tuple)}
    own = {number: int(value) for value, number in stored.items() if value in range(256)}
    values = [own.get(number, -1) for number in range(len(encoding.classes))]
    if -1 in values:
        values = [0, 255] if len(values) == 2 else list(range(len(values)))
    spare = (value for value in (own.get(IGNORE, 255), 128, *range(256)) if value not in values)
    return [*values, next(spare)]


def written_encoding(classes: Sequence[str], values: Sequence[int]) -> Encoding:
    """How to read what `write_label` wrote."""
    return Encoding(tuple(classes), dict(zip(values, [*range(len(classes)), IGNORE], strict=True)))


def write_label(path: Path, ids: np.ndarray, grid: Grid, values: Sequence[int]) -> None:
    """Write class ids as `values`, to a PNG or to a GeoTIFF on `grid`.

    Args:
        path: Its suffix decides the format.
        ids: uint8 H x W.
        grid: Where they lie.
        values: As `stored_values` gives them.
    """
    table = np.full(256, values[-1], np.uint8)
    table[: len(values) - 1] = values[:-1]
    image = cv2.LUT(ids, table)
    with atomic(path) as scratch:
        if path.suffix.lower() == ".png":
            Image.fromarray(image).save(scratch)
        else:
            write_tile(scratch, image, grid, nodata=values[-1] if ids.max() == IGNORE else None)


def original_of(label: Path | str) -> Path:
    """Where a rewritten label's earlier form is kept."""
    path = Path(label)
    return path.parent.with_name(path.parent.name + ORIGINAL_SUFFIX) / path.name


def describe_labels(out: Path, source: Dataset, kind: str, values: Sequence[int]) -> None:
    """Make a folder of labels a data set, with another one's images.

    Args:
        out: The folder of labels.
        source: The data set whose images they belong to.
        kind: What the title calls them, such as 'filled'.
        values: The stored value of each class, then that of unlabelled pixels.
    """
    description = replace(
        source.description,
        title=f"{source.title}, {kind}",
        task="changedet",
        classes=source.classes,
        masks=MaskOptions(class_values=tuple(values[:-1]), ignore_value=(values[-1],)),
        images_from=str(source.root.resolve()),
    )
    write_description(out, description)


def paint(ids: np.ndarray, verdicts: Iterable[Verdict]) -> None:
    """Add the accepted changes to background pixels. Where two want the same pixel, the surer one gets it."""
    for verdict in sorted(verdicts, key=lambda verdict: -verdict.score):
        if verdict.accepted:
            part = ids[verdict.change.box]
            part[verdict.change.pixels() & (part == 0)] = verdict.change.class_id
