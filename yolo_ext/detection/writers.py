"""Boxes as vector files, COCO JSON and DOTA submissions."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
import shapely

from orsikit import vectors
from orsikit.files import atomic
from orsikit.listing import unicode_name
from orsikit.scene import Grid
from orsikit.vectors.measures import measure_boxes
from yolo_ext.boxes import Boxes
from yolo_ext.detection.coco_ids import CocoIds, own_ids
from yolo_ext.detection.outlines import outlines_of
from yolo_ext.labels.records import Labels

COLLECTIONS = (".json", ".zip")  # formats that can hold many scenes
FORMATS = (*vectors.SUFFIXES, *COLLECTIONS)


def box_features(boxes: Boxes, grid: Grid) -> vectors.Features:
    """Boxes in `grid`'s pixels as polygons with their `class`, `score`, length, width and bearing."""
    columns = {"class": boxes.classes, "score": boxes.scores.round(5), **measure_boxes(boxes.corners, grid)}
    return vectors.Features(outlines_of(boxes), columns)


def write_collection(path: Path, scenes: Sequence[Labels], classes: Sequence[str], ids: CocoIds | None = None) -> None:
    """Write scenes' boxes in pixels: a DOTA submission for `.zip`, or COCO for `.json`, with `ids` or its own.

    Args:
        path: Appears when it is complete.
        scenes: Each one's name, size and boxes.
        classes: All of the model's, found or not.
        ids: For COCO, those of the ground truth.
    """
    with atomic(path) as scratch:
        if path.suffix.lower() == ".zip":
            _write_dota(scratch, scenes, classes)
        else:
            _write_coco(scratch, scenes, classes, ids or own_ids([scene.name for scene in scenes], classes))


def _write_coco(path: Path, scenes: Sequence[Labels], classes: Sequence[str], ids: CocoIds) -> None:
    """A whole COCO file, or its list of results alone. Each box has a `score`, and its outline as `segmentation`."""
    images, annotations = [], []  # type: ignore[var-annotated]
    for scene in scenes:
        image, number = scene.image or scene.file, ids.images[scene.name]
        width, height = map(int, scene.size or ())
        images.append({"id": number, "file_name": image.name, "width": width, "height": height})
        boxes, outlines = scene.boxes, outlines_of(scene.boxes)
        low, high = np.split(shapely.bounds(outlines), 2, axis=1)
        columns = {
            "category_id": np.array([ids.classes[name] for name in boxes.classes]),
            "bbox": np.hstack([low, high - low]).round(3),
            "score": boxes.scores.round(5),
            "area": shapely.area(outlines).round(3),
            "segmentation": np.fromiter(([_flat(outline)] for outline in outlines), object),
            "iscrowd": boxes.difficult.astype(int),
        }
        if ids.results_only:  # the ground truth cannot name the classes that it lacks
            columns["category_name"] = boxes.classes
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            annotations.append({"id": len(annotations) + 1, "image_id": number, **dict(zip(columns, row, strict=True))})
    categories = [{"id": ids.classes[name], "name": name} for name in classes]
    document = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    path.write_text(json.dumps(annotations if ids.results_only else document), encoding="utf-8")


def _flat(outline: shapely.Polygon) -> list[float]:
    return shapely.get_coordinates(outline)[:-1].round(3).ravel().tolist()


def _write_dota(path: Path, scenes: Sequence[Labels], classes: Sequence[str]) -> None:
    """A file for each class: Task 1 with four corners for oriented boxes, else Task 2 with two."""
    oriented = any(scene.boxes.oriented for scene in scenes)
    files: dict[str, list[str]] = {}
    for name, stem in _dota_names(classes).items():
        lines = files.setdefault(stem, [])
        for scene in scenes:
            boxes = scene.boxes[scene.boxes.classes == name]
            for score, row in zip(
                boxes.scores, boxes.corners.reshape(-1, 8) if oriented else boxes.bounds, strict=True
            ):
                corners = " ".join(f"{value:.2f}" for value in row)
                lines.append(f"{unicode_name(scene.name)} {score:.5f} {corners}\n")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, lines in files.items():
            archive.writestr(f"Task{1 if oriented else 2}_{name}.txt", "".join(lines))


def _dota_names(classes: Sequence[str]) -> dict[str, str]:
    """Each class as part of a file name: percent-encoded where need be, and with DOTA's hyphens for spaces."""
    safe = {name: re.sub(r'[\\/:*?"<>|%\x00-\x1f]', lambda found: quote(found[0], safe=""), name) for name in classes}
    uses = Counter(text.replace(" ", "-") for text in safe.values())
    return {name: text if uses[text.replace(" ", "-")] > 1 else text.replace(" ", "-") for name, text in safe.items()}
