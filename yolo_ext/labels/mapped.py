"""Labels drawn on a map or painted into a raster, as boxes in an image's pixels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from rasterio.windows import Window, subdivide

from orsikit.errors import OrsiError, collecting
from orsikit.masks import IGNORE, MaskOptions
from orsikit.preparing import labels as painted
from orsikit.preparing.legend import class_values
from orsikit.scene.grid import Grid
from orsikit.scene.regions import Polygons
from orsikit.scene.storage import grid_of
from orsikit.vectors import Features, read_vectors
from yolo_ext.boxes import Boxes, corners_around
from yolo_ext.labels.options import LabelOptions
from yolo_ext.labels.records import MAX_COORDINATE, Findings, Labels, corners_of_polygons
from yolo_ext.labels.text import known_class
from yolo_ext.task import SPEC

PLANE = Grid(int(MAX_COORDINATE), int(MAX_COORDINATE))  # stands in for a plain image that is not at hand


def read_mapped(labels: Sequence[Labels], options: LabelOptions, findings: Findings, oriented: bool) -> None:
    """Give labels that share one vector file the boxes that it has on each one's image.

    Args:
        labels: Each with its image. Their `boxes` are set.
        options: How to read the file.
        findings: Takes the problems, and counts what is left out.
        oriented: Put rotated boxes around outlines.
    """
    totals, used = [], set[int]()
    for entry in labels:
        with collecting(findings.problems):
            grid = grid_of(entry.image) if entry.image else PLANE
            if len(labels) > 1 and not grid.georeferenced:
                raise OrsiError(f"{entry.file}: {entry.image} is on no map; give it a label file of its own name")
            features = read_vectors(
                entry.file, grid, crs=options.crs, encoding=options.encoding, layer=options.layer, separate=True
            )
            entry.boxes = boxes_around(features, entry.file, options, findings, oriented)
            findings.count(
                "parts of multi-part features, taken as further objects", len(features) - len(set(features.indices))
            )
            findings.count("invalid polygons, repaired", features.repaired)
            findings.count("scenes without a feature, kept as background (see --area)", not len(features))
            totals.append((len(set(features.indices)) + features.outside, features.empty))
            used.update(features.indices)
    total, empty = max(totals, default=(0, 0))
    if total and not used:
        findings.problems.append(f"{entry.file}: none of its {total} features lies on the imagery; check its CRS")
    findings.count("features without a geometry, left out", empty)
    findings.count("features off the imagery, left out", total - len(used))


def boxes_around(features: Features, path: Path, options: LabelOptions, findings: Findings, oriented: bool) -> Boxes:
    """The horizontal or smallest rotated box around each polygon.

    Args:
        features: Polygons in pixels.
        path: Their file, for messages.
        options: The class attribute, and the classes.
        findings: Takes the unknown classes.
        oriented: Whether the boxes may be rotated.

    Returns:
        A box for each feature, in their order.
    """
    corners = corners_of_polygons(features.require_polygons(path).geometries, oriented=oriented)
    if len(options.classes) > 1 and not options.attribute and "class" not in map(str.lower, features.columns):
        raise OrsiError(f"{path}: name the attribute that holds the class with --attribute")
    names = class_values(features, path, options.attribute, options.classes[0] if options.classes else "object")
    known = {}
    for name, count in Counter(names).items():
        try:
            known[name] = known_class(name, options.classes)
        except ValueError as error:
            findings.problems.append(f"{path}: {count} features: {error}")
    return Boxes.of(corners, [known.get(name, name) for name in names])


def read_painted(labels: Sequence[Labels], options: LabelOptions, masks: MaskOptions, oriented: bool) -> list[str]:
    """Give each of the labels a box around every connected region of its raster.

    Args:
        labels: Each with its image. Their `boxes` and `area` are set.
        options: May name the classes.
        masks: How to read the rasters.
        oriented: Put rotated boxes around outlines.

    Returns:
        The class names by id.
    """
    scenes = [
        painted.LabelledScene(one.name, (one.image,), one.file, grid := grid_of(one.image), grid.window)
        for one in labels
        if one.image
    ]
    if len(options.classes) > 1:
        masks = replace(masks, class_names=("background", *options.classes))
    rasters = painted.SceneLabels(scenes, SPEC, LabelOptions(), masks)
    names = options.classes or (
        rasters.classes[1:] if masks.class_names or rasters.classes != SPEC.classes else ["object"]
    )
    if len(names) < len(rasters.classes) - 1:
        raise OrsiError(f"{labels[0].file} has {len(rasters.classes) - 1} classes; name them all in --classes")
    for entry, scene in zip((one for one in labels if one.image), scenes, strict=True):
        with rasters.open(scene) as read:
            regions = _outlines(read, scene.grid)
        if (ignored := regions.pop(IGNORE, None)) is not None:
            entry.area = shapely.box(0, 0, scene.grid.width, scene.grid.height) - ignored
        entry.boxes = Boxes.join(
            Boxes.of(corners_around(shapely.get_parts(region), oriented=oriented), names[value - 1])
            for value, region in sorted(regions.items())
        )
    return list(names)


def labelled_area(entry: Labels, grid: Grid, options: LabelOptions) -> shapely.Geometry | None:
    """What the labels and `--area` say was labelled.

    Args:
        entry: One image's labels.
        grid: The image's.
        options: Names the files of `--area`.

    Returns:
        A geometry in `grid`'s pixels, or None for all of it.
    """
    parts = []
    for path in options.areas:
        with closing(painted.open_area(path, grid, options)) as region:
            if isinstance(region, Polygons):
                parts += list(region.geometries)
            else:
                parts += _outlines(lambda window: region.covers(grid.crop(window)).view(np.uint8), grid).values()
    if not options.areas:
        return entry.area
    return shapely.union_all(parts) if entry.area is None else shapely.union_all(parts) & entry.area


def _outlines(read: Callable[[Window], np.ndarray], grid: Grid) -> dict[int, shapely.Geometry]:
    """The pixels of each value but 0, read a window at a time and joined across the windows."""
    pieces = defaultdict(list)
    for window in subdivide(grid.window, 2048, 2048):
        values = read(window)
        for shape, value in shapes(values, values > 0, transform=Affine.translation(window.col_off, window.row_off)):
            pieces[int(value)].append(shapely.make_valid(shapely.geometry.shape(shape), method="structure"))
    return {value: shapely.disjoint_subset_union_all(parts) for value, parts in pieces.items()}
