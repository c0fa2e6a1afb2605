"""Each scene's labels, from polygons or from a raster, as class ids on any window of the scene."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import shapely
from rasterio import warp
from rasterio.crs import CRS
from rasterio.windows import Window, intersect, intersection, subdivide

from orsikit.config import TaskSpec
from orsikit.errors import OrsiError, collecting, raise_all
from orsikit.files.layers import is_vector
from orsikit.masks import IGNORE, MaskOptions
from orsikit.masks.decide import decide
from orsikit.masks.encoding import Encoding
from orsikit.masks.labelme import is_labelme
from orsikit.masks.painting import paint
from orsikit.masks.stored import LabelFile, label_histogram
from orsikit.parallel import read_each
from orsikit.preparing.legend import Legend, make_legend, map_values
from orsikit.preparing.options import Labelling
from orsikit.scene.footprints import footprint, overlaps, same_pixels
from orsikit.scene.grid import Grid
from orsikit.scene.regions import MaskRaster, Polygons
from orsikit.vectors import read_vectors

LabelReader = Callable[[Window], np.ndarray]


@dataclass(frozen=True, eq=False)
class LabelledScene:
    """An image or a pair, with its label file, its whole grid, the window to cut, and a thumbnail."""

    name: str
    images: tuple[Path, ...]
    labels: Path
    grid: Grid
    window: Window
    thumbnail: np.ndarray | None = None


class SceneLabels:
    """The labels of all scenes, checked and with one numbering of their classes.

    Attributes:
        classes: Names by id.
        notes: What was decided, repaired or left out.
    """

    def __init__(
        self, scenes: Sequence[LabelledScene], task: TaskSpec, labelling: Labelling, masks: MaskOptions
    ) -> None:
        self._labelling, self._problems = labelling, list[str]()
        self._polygons: dict[LabelledScene, tuple[np.ndarray, list[str]]] = {}
        self.notes: list[str] = []
        kinds = {is_vector(scene.labels) for scene in scenes}
        if len(kinds) > 1:
            raise OrsiError(f"{scenes[0].labels.parent}: holds both vector and raster labels; keep one kind")
        labelling.refuse_unused(masks, "vector" if True in kinds else "raster")
        read = self._read_polygons if True in kinds else self._count_rasters
        with collecting(self._problems):
            self._meaning: Legend | Encoding = read(scenes, task, masks)
        raise_all(self._problems)
        self.classes = self._meaning.classes
        self.notes.insert(0, f"read as {self._meaning}")

    def polygons(self, scene: LabelledScene) -> tuple[np.ndarray, np.ndarray]:
        """Of vector labels: the scene's N objects as geometries in its pixels, and their N uint8 class ids."""
        shapes, values = self._polygons[scene]
        ids = cast(Legend, self._meaning).ids
        return shapes, np.array([ids[value] for value in values], np.uint8)

    @contextmanager
    def open(self, scene: LabelledScene) -> Iterator[LabelReader]:
        """A function from a window of the scene to its uint8 class ids, with `IGNORE` outside the labelled area."""
        with ExitStack() as stack:
            covered = stack.enter_context(open_areas(scene.grid, self._labelling))
            if isinstance(self._meaning, Legend):
                shapes, ids = self.polygons(scene)
                inside: LabelReader = partial(paint, shapely.STRtree(shapes), ids)
            else:
                file = stack.enter_context(closing(LabelFile(scene.labels)))
                inside = partial(_resample, file, self._meaning, scene.grid)

            def read(window: Window) -> np.ndarray:
                if not self._labelling.areas:
                    return inside(window)
                labelled = covered(window)
                return np.where(labelled, inside(window) if labelled.any() else 0, IGNORE).astype(np.uint8)

            yield read

    def _read_polygons(self, scenes: Sequence[LabelledScene], task: TaskSpec, masks: MaskOptions) -> Legend:
        options = self._labelling
        found: dict[Path, Counter[str]] = {scene.labels: Counter() for scene in scenes}
        used, sharing = set[tuple[Path, int]](), Counter(scene.labels for scene in scenes)
        totals, empty, repaired = dict[Path, int](), dict[Path, int](), 0
        for scene in scenes:
            path = scene.labels
            with collecting(self._problems):
                if sharing[path] > 1 and (not scene.grid.georeferenced or is_labelme(path)):
                    raise OrsiError(
                        f"{path}: one file for {sharing[path]} images, so it and they must be on a map; georeference "
                        "them (or to evaluate, name the imagery with --images), or give a file named like each"
                    )
                features = read_vectors(
                    path, scene.grid, crs=options.crs, encoding=options.encoding, layer=options.layer, separate=True
                )
                values = map_values(features.require_polygons(path), path, options.attribute, task.classes[1])
                self._polygons[scene] = features.geometries, values
                found[path].update(values)
                totals[path], empty[path] = len(set(features.indices)) + features.outside, features.empty
                used.update((path, index) for index in features.indices)
                repaired += features.repaired
        self._problems += [
            f"{path}: its {total} features miss the imagery altogether; check its CRS, or give that with --crs"
            for path, total in totals.items()
            if total and not found[path]
        ]
        counts = {
            "invalid polygons were repaired": repaired,
            "polygons are too thin to hold a pixel's centre, and leave no mark": sum(
                _count_unpainted(shapes) for shapes, _ in self._polygons.values()
            ),
            "features have no geometry and are left out": sum(empty.values()),
            "features lie off the imagery and are left out": sum(totals.values()) - len(used),
            "scenes have no feature and count as background (--area says what was labelled)": sum(
                not values and not options.areas for _, values in self._polygons.values()
            ),
        }
        self.notes += [f"{count} {what}" for what, count in counts.items() if count]
        return make_legend(found, masks, task.classes, binary=task.binary)

    def _count_rasters(self, scenes: Sequence[LabelledScene], task: TaskSpec, masks: MaskOptions) -> Encoding:
        histograms = read_each(label_histogram, (scene.labels for scene in scenes), "labels", self._problems)
        labelled = defaultdict(list)
        for scene in scenes:
            labelled[scene.labels].append((scene.images[0], scene.grid))
        for path, hist in histograms.items():
            grids = labelled[path]
            if hist.grid.georeferenced and all(grid.georeferenced for _, grid in grids):
                if not any(overlaps(grid, hist.grid) for _, grid in grids):
                    self._problems.append(f"{path}: misses the imagery altogether; check its CRS")
            elif len(grids) > 1:
                self._problems.append(f"{path}: one label for {len(grids)} scenes; georeference all, or give a folder")
            elif (grid := grids[0][1]).shape != hist.grid.shape:
                sizes = f"{hist.grid.width} x {hist.grid.height} px, but {grids[0][0]} is {grid.width} x {grid.height}"
                self._problems.append(f"{path}: {sizes}; give a label of that size, or georeference both")
        return decide(list(histograms.values()), masks, binary=task.binary, plain=task.classes)


@contextmanager
def open_areas(grid: Grid, labelling: Labelling) -> Iterator[Callable[[Window], np.ndarray]]:
    """A function from a window of `grid` to bool H x W, true within any file of `--area`."""
    with ExitStack() as stack:
        areas = [stack.enter_context(closing(open_area(path, grid, labelling))) for path in labelling.areas]
        yield lambda window: np.logical_or.reduce([area.covers(grid.crop(window)) for area in areas])


def open_area(path: Path, grid: Grid, labelling: Labelling) -> Polygons | MaskRaster:
    """A file of `--area` as a region of `grid`. It takes the labels' `--crs` only where it has no usable one.

    Args:
        path: Polygons, or a raster that is not zero in the area.
        grid: The scene's.
        labelling: The CRS and encoding.

    Returns:
        The region, which the caller closes.
    """
    if not is_vector(path):
        return MaskRaster(path, grid)
    features = read_vectors(path, grid, default_crs=labelling.crs, encoding=labelling.encoding, separate=True)
    return Polygons(features.require_polygons(path).geometries, grid)


def _count_unpainted(shapes: np.ndarray) -> int:
    """How many polygons `paint` gives no pixel, even with no other in the way."""
    inside = np.floor(shapely.get_coordinates(shapely.point_on_surface(shapes))) + 0.5
    count = 0
    for shape in shapes[~shapely.intersects_xy(shapes, *inside.T)]:
        left, top, right, bottom = np.floor(shape.bounds).astype(int).tolist()
        tree = shapely.STRtree([shape])
        pieces = subdivide(Window(left, top, right - left + 1, bottom - top + 1), 512, 512)
        count += not any(paint(tree, np.ones(1, np.uint8), window).any() for window in pieces)
    return count


def _resample(file: LabelFile, encoding: Encoding, scene: Grid, window: Window) -> np.ndarray:
    """The nearest label pixel for each of the scene's. What the label does not cover is ignored."""
    if same_pixels(scene, file.grid):
        return encoding.read(file, window)
    target = scene.crop(window)
    ids = np.full(target.shape, IGNORE, np.uint8)
    if (ground := footprint(target, file.grid)).is_empty:
        return ids
    left, top, right, bottom = (int(edge) for edge in ground.buffer(2).bounds)
    if intersect(box := Window(left, top, right - left, bottom - top), file.grid.window):
        part = intersection(box, file.grid.window)
        crs = target.crs or file.grid.crs or CRS.from_epsg(3857)  # without one, both are in the same unknown units
        warp.reproject(
            encoding.read(file, part),
            ids,
            src_transform=file.grid.crop(part).transform,
            src_crs=file.grid.crs or crs,
            dst_transform=target.transform,
            dst_crs=crs,
            init_dest_nodata=False,
        )
    return ids
