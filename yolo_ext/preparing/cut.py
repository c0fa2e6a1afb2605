"""Write parts as the images and label files that Ultralytics trains on."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from rasterio.windows import Window, intersection

from orsikit.errors import OrsiError, refuse_unused
from orsikit.scene import Reading, Scene, open_scene
from orsikit.scene.regions import Polygons
from orsikit.scene.resample import fill_gaps
from orsikit.tiling import moved, outline, tiles
from yolo_ext.boxes import Boxes
from yolo_ext.labels.records import Findings
from yolo_ext.preparing.check import ImagePart

MIN_VISIBLE = 0.3  # fraction of a box that a tile must show to carry its label, unless it holds the box's centre
WHOLE = 0.9
CONTEXT = 1.25  # side of a large object's own tile, in sides of the object


@dataclass(frozen=True)
class Cutting:
    """How to cut. A `tile` of 0 keeps each part whole, and no `overlap` means a fifth of the tile."""

    tile: int
    overlap: int | None
    oriented: bool
    reading: Reading

    def __post_init__(self) -> None:
        if not self.tile:
            refuse_unused("where images stay whole (see --tile)", overlap=self.overlap or None)
        if self.tile and not (self.tile >= 32 and 0 <= (self.overlap or 0) < self.tile):
            raise OrsiError(
                f"--tile must be at least 32 and above --overlap, but got {self.tile} and {self.overlap or 0}"
            )


def cut(
    parts: Sequence[ImagePart], folder: Path, classes: Sequence[str], cutting: Cutting, findings: Findings
) -> Iterator[tuple[str, int]]:
    """Write the tiles of one image.

    Args:
        parts: The image, or its blocks.
        folder: Gets `images/SPLIT` and `labels/SPLIT`.
        classes: Names by id.
        cutting: Tile, overlap and how to read the image.
        findings: Counts what is left out.

    Yields:
        Each tile's split, and how many boxes it labels.
    """
    boxes = parts[0].boxes
    polygons, areas = boxes.polygons, boxes.areas
    centres = boxes.corners.mean(1).clip(0, (parts[0].grid.width, parts[0].grid.height))
    tree, best = shapely.STRtree(polygons), np.zeros(len(boxes))
    with ExitStack() as stack:
        scene = cache(lambda: stack.enter_context(open_scene(parts[0].image, cutting.reading)))  # a copy needs none
        for part in parts:
            for window in _windows(part, cutting, best):
                view = outline(window) & part.labelled
                if (pixels := _read(scene, part, window) if view.area else None) is None:
                    findings.count("tiles outside the labelled area or the imagery, left out")
                    continue
                near = np.sort(tree.query(view, "intersects"))
                fractions = shapely.area(shapely.intersection(polygons[near], view)) / areas[near]
                enough = (fractions >= MIN_VISIBLE) | (fractions * areas[near] > MIN_VISIBLE * view.area)
                enough |= shapely.intersects_xy(view, *centres[near].T) & (fractions > 0)
                findings.count("slivers of boxes at a tile's edge, not labelled in that tile", (~enough).sum())
                best[near[enough]] = np.maximum(best[near[enough]], fractions[enough])
                shown = boxes[near[enough]].moved(offset=(-window.col_off, -window.row_off))
                size = np.array([window.width, window.height])
                shown = shown.clipped((0, 0, *size), oriented=cutting.oriented).moved(scale=1 / size)
                _write(folder, part, window, pixels, yolo_text(shown, classes, cutting.oriented))
                yield str(part.split), len(shown)
    findings.count("boxes that no tile shows enough of, left out", (best == 0).sum())
    findings.count("boxes that are cut in every tile", ((best > 0) & (best < WHOLE)).sum())


def _windows(part: ImagePart, cutting: Cutting, best: np.ndarray) -> Iterator[Window]:
    """The part's tiles, then one around each object that was whole in none of them, as `best` tells by then."""
    area = part.window
    if not cutting.tile:
        yield area
        return
    overlap = cutting.tile // 5 if cutting.overlap is None else cutting.overlap
    for window in tiles(area.width, area.height, cutting.tile, overlap):
        yield moved(window, area)
    inside = shapely.contains(part.labelled, part.boxes.polygons)
    for index in np.flatnonzero(inside & (best < WHOLE)):
        if best[index] < WHOLE:
            low, high = part.boxes[index : index + 1].bounds.reshape(2, 2)
            side = max(cutting.tile, int(CONTEXT * (high - low).max()))
            yield intersection(Window(*((low + high - side) // 2).astype(int).tolist(), side, side), area)


def _read(scene: Callable[[], Scene], part: ImagePart, window: Window) -> np.ndarray | Path | None:
    """The window's pixels with unlabelled land blurred away, or the file where a copy of it shows the same."""
    if part.plain and part.area is None and window == part.grid.window:
        return part.image
    pixels, valid = scene().read(window)
    if part.area is not None:
        valid = valid & Polygons(np.array([part.area]), part.grid).covers(part.grid.crop(window))
    if not valid.all():
        return fill_gaps(pixels, valid) if valid.any() else None
    return pixels


def _write(folder: Path, part: ImagePart, window: Window, pixels: np.ndarray | Path, text: str) -> None:
    name = part.name if window == part.grid.window else "{}__{}_{}_{}".format(part.name, *window.flatten()[:3])
    images, labels = (folder / kind / str(part.split) for kind in ("images", "labels"))
    images.mkdir(parents=True, exist_ok=True)
    labels.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, Path):
        shutil.copyfile(pixels, images / f"{name}.jpg")
    else:
        Image.fromarray(pixels).save(images / f"{name}.png", compress_level=1)
    (labels / f"{name}.txt").write_text(text, encoding="utf-8")


def yolo_text(boxes: Boxes, classes: Sequence[str], oriented: bool) -> str:
    """Label lines for boxes in fractions of the image. Ultralytics drops a whole image for one corner outside it."""
    low, high = boxes.bounds[:, :2], boxes.bounds[:, 2:]
    rows = boxes.corners.reshape(-1, 8) if oriented else np.hstack([(low + high) / 2, high - low])
    return "".join(
        f"{classes.index(name)} {' '.join(f'{value:.7f}' for value in row)}\n"
        for name, row in zip(boxes.classes, rows.clip(0, 1), strict=True)
    )
