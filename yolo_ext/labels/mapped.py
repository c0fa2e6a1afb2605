"""Labels drawn on a map or painted into a raster, as boxes in an image's pixels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from orsikit.errors import OrsiError
from orsikit.scene.grid import Grid
from orsikit.scene.storage import open_storage
from orsikit.vectors import Features, read_vectors
from yolo_ext.boxes import Boxes, corners_around
from yolo_ext.labels.options import LabelOptions
from yolo_ext.labels.records import Findings, Labels
from yolo_ext.labels.text import known_class


def grid_of(image: Path) -> Grid:
    storage = open_storage(image)
    storage.close()
    return storage.grid


def read_mapped(
    path: Path, images: Sequence[Path], options: LabelOptions, findings: Findings, oriented: bool
) -> list[Labels]:
    """The labels that one vector file gives each of the images."""
    labels, unused = [], None
    for image in images:
        try:
            features = read_vectors(path, grid_of(image), crs=options.crs, encoding=options.encoding)
            boxes = boxes_around(features, path, options, findings, oriented)
        except OrsiError as error:
            findings.problems.append(str(error))
            continue
        if unused is None:
            unused = len(features) + features.outside
            findings.count("features without a geometry, left out", features.empty)
        unused -= len(features)
        findings.count("invalid polygons, repaired", features.repaired)
        labels.append(Labels(path, image.stem, boxes, image=image))
    if unused and not any(len(entry.boxes) for entry in labels):
        findings.problems.append(f"{path}: none of its {unused} features lies on the imagery; check its CRS (--crs)")
    findings.count("features off the imagery, left out", max(unused or 0, 0))
    return labels


def boxes_around(features: Features, path: Path, options: LabelOptions, findings: Findings, oriented: bool) -> Boxes:
    """The horizontal or smallest rotated box around each polygon."""
    shapes = features.require_polygons(path).geometries
    corners = corners_around(shapes, oriented=oriented)
    scores = features.columns.get("score", np.ones(len(features)))
    scores = scores if scores.dtype.kind in "fiu" else np.ones(len(features))
    return Boxes.of(corners, _class_names(features, path, options, findings), np.nan_to_num(scores, nan=1))


def _class_names(features: Features, path: Path, options: LabelOptions, findings: Findings) -> list[str]:
    attribute = options.attribute or next((name for name in features.columns if name.lower() == "class"), None)
    if attribute is None and (len(options.classes) == 1 or not features.columns or not len(features)):
        return [options.classes[0] if options.classes else "object"] * len(features)
    if attribute not in features.columns:
        raise OrsiError(
            f"{path}: name the attribute that holds the class with --attribute ({', '.join(features.columns)}), "
            "or give all features one class with --classes NAME"
        )
    names = []
    for value in features.columns[attribute].tolist():
        missing = value is None or value != value
        names.append("" if missing else f"{value:.15g}" if isinstance(value, float) else str(value).strip())
    for name in dict.fromkeys(names):
        try:
            known_class(name, options.classes)
        except ValueError as error:
            findings.problems.append(f"{path}: '{attribute}' of {names.count(name)} features: {error}")
    return names
