"""Polygons as the ground truth or as a method's predictions, read as `prepare` reads labels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window

from orsikit.config import TaskSpec
from orsikit.errors import OrsiError
from orsikit.evaluation.methods import Method
from orsikit.files.layers import split_layer
from orsikit.files.naming import gdal_name
from orsikit.listing import class_key
from orsikit.masks import IGNORE, MaskOptions
from orsikit.masks.painting import paint
from orsikit.preparing.labels import LabelledScene, SceneLabels
from orsikit.preparing.options import Labelling
from orsikit.scene import Grid
from orsikit.scene.storage import open_gdal
from orsikit.vectors.geopackage import is_database, result_layers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageObjects:
    """One image's N objects in its pixels, and the N uint8 `values` that they have as a map."""

    tree: shapely.STRtree
    values: np.ndarray

    def read(self, window: Window) -> np.ndarray:
        """uint8 H x W: each pixel's value, 0 outside the polygons."""
        return paint(self.tree, self.values, window)

    def numbers(self, window: Window) -> np.ndarray:
        """int32 H x W: each pixel's polygon, from 1."""
        return paint(self.tree, np.arange(1, len(self.values) + 1, dtype=np.int32), window)


def read_polygons(
    files: Sequence[Path], grids: Sequence[Grid], task: TaskSpec, labelling: Labelling, masks: MaskOptions
) -> tuple[list[ImageObjects], SceneLabels]:
    """Each grid's polygons from its file, with class ids as values; and their class names and notes.

    Args:
        files: A vector file for each grid.
        grids: The cases'.
        task: Says whether all classes are one.
        labelling: How to read the files.
        masks: What their attribute values mean.

    Returns:
        The polygons of each grid, and the labels that they came from.
    """
    scenes = [LabelledScene(file.stem, (), file, grid, grid.window) for file, grid in zip(files, grids, strict=True)]
    labels = SceneLabels(scenes, task, labelling, masks)
    return [ImageObjects(shapely.STRtree(shapes), ids) for shapes, ids in map(labels.polygons, scenes)], labels


def read_predicted_polygons(
    name: str, files: Sequence[Path], grids: Sequence[Grid], task: TaskSpec, labelling: Labelling, truth: Sequence[str]
) -> tuple[list[ImageObjects], Method]:
    """A method's polygons for each grid: with the ids of the classes named in `truth`, or else as a 0/255 mask.

    Args:
        name: The method's.
        files: A vector file for each grid.
        grids: The cases'.
        task: Says whether all classes are one.
        labelling: How to read the files.
        truth: The ground truth's class names by id.

    Returns:
        The polygons, and the method that says what their values mean.
    """
    layers = {file: file if labelling.layer else result_layer(file) for file in set(files)}
    polygons, labels = read_polygons([layers[file] for file in files], grids, task, labelling, MaskOptions())
    ids = _ids_among(labels.classes[1:], truth)
    if not ids and min(len(truth), len(labels.classes)) > 2:
        log.info(f"{name}: its classes are not named like the ground truth's, so they count as one (see --class-names)")
    values = np.array(ids or [0, *[255] * len(labels.classes)], np.uint8)
    method = Method(name, classes=max(*ids, len(truth) - 1) + 1 if ids else 0)
    return [replace(one, values=values[one.values * (one.values != IGNORE)]) for one in polygons], method


def renumbered(method: Method, file: Path, truth: Sequence[str]) -> Method:
    """A method whose maps hold class ids, brought to those of polygons by the class names that its GeoTIFF records."""
    with open_gdal(file) as dataset:
        tags = dataset.tags()
    names = [tags.get(f"class_{number}", "") for number in range(1, method.classes)]
    if not (ids := _ids_among(names, truth)):
        raise OrsiError(
            f"{method.name} holds class ids, and nothing says which of {', '.join(truth[1:])} each is; give "
            "--class-values the value of every class in the order of their ids, background first"
        )
    return replace(method, classes=max(*ids, len(truth) - 1) + 1, ids=tuple(ids))


def _ids_among(names: Sequence[str], truth: Sequence[str]) -> list[int]:
    """0, then each name's id in `truth`, or a new one. Empty unless that has several classes and knows one of these."""
    known = {f"class {number}": number for number in range(len(truth))}
    known |= {class_key(name): number for number, name in enumerate(truth)}
    if len(truth) <= 2 or known.keys().isdisjoint(map(class_key, names)):
        return []
    unknown = iter(range(len(truth), len(truth) + len(names)))
    return [0, *(known[key] if key in known else next(unknown) for key in map(class_key, names))]


def result_layer(path: Path) -> Path:
    """`FILE:LAYER` where a prediction wrote one layer of a GeoPackage, which may also hold the user's own."""
    layers = result_layers(gdal_name(path)) if not split_layer(path)[1] and is_database(path) else []
    return Path(f"{path}:{layers[0]}") if len(layers) == 1 else path
