"""Read a method's predictions, in any format that `predict` writes and in the usual ones of other tools."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import shapely

from orsikit import vectors
from orsikit.errors import OrsiError, collecting
from orsikit.evaluation.polygons import result_layer
from orsikit.files.layers import split_layer
from orsikit.listing import name_key
from orsikit.scene.storage import grid_of
from yolo_ext.boxes import Boxes
from yolo_ext.labels.coco import read_coco
from yolo_ext.labels.collect import LabelSet
from yolo_ext.labels.discovery import label_files
from yolo_ext.labels.formats import read_files
from yolo_ext.labels.mapped import PLANE, boxes_around, labelled_area
from yolo_ext.labels.options import LabelOptions, YoloColumn
from yolo_ext.labels.pairing import walk
from yolo_ext.labels.records import Findings, Labels, number
from yolo_ext.labels.table import HEAD, is_box_table
from yolo_ext.labels.text import read_submission

SUBMISSION = re.compile(r"task[12]_(.+)\.txt", re.IGNORECASE)


def where_labelled(
    truth: LabelSet, methods: Sequence[Sequence[Boxes]], options: LabelOptions, findings: Findings
) -> tuple[list[Boxes], list[list[Boxes]]]:
    """The ground truth's and each method's boxes for each image, in pixels and within the labelled area.

    Args:
        truth: The ground truth.
        methods: Each one's boxes for each of its images.
        options: May name the labelled area.
        findings: Counts the boxes outside it.

    Returns:
        The ground truth's boxes, and those of each method.
    """
    sides = [[_in_pixels(entry, entry.image) for entry in truth.labels], *map(list, methods)]
    for index, entry in enumerate(truth.labels):
        if not options.areas and entry.area is None:
            continue
        area = labelled_area(entry, grid_of(entry.image) if entry.image else PLANE, options)
        for side in sides:
            inside = shapely.intersects_xy(area, *side[index].corners.mean(1).T)
            findings.count("labels and predictions outside the labelled area, not scored", (~inside).sum())
            side[index] = side[index][inside]
    return sides[0], sides[1:]


def read_predictions(place: Path, truth: LabelSet, findings: Findings, column: YoloColumn | None = None) -> list[Boxes]:
    """Read one method's boxes.

    Args:
        place: One method's file or folder.
        truth: The ground truth.
        findings: Takes the problems.
        column: As `--yolo-column`.

    Returns:
        Boxes in pixels, for each image of the ground truth.
    """
    if not split_layer(place)[0].exists():
        raise OrsiError(f"{place}: no such file or folder; check --pred")
    found, kind = _read(place, truth, findings, column)
    complete = kind not in ("submission", "results", "yolo", "csv")  # these have no entry for an image without boxes
    findings.read.update(entry.file for entry in found)
    by_name: dict[str, Labels] = {}
    for entry in found:
        if (first := by_name.setdefault(name_key(entry.name).split("/")[-1], entry)) is not entry:
            findings.problems.append(f"{entry.file}: {first.file} has predictions for '{entry.name}' too; remove one")
    names = [name_key((entry.image.stem if entry.image else entry.name).split("/")[-1]) for entry in truth.labels]
    if len(set(names)) < len(names):
        raise OrsiError(
            f"{truth.root}: several images share a name; score one --split, the --images that you name, or a copy "
            "made by prepare"
        )
    if not place.is_dir() and len(found) == len(names) == 1 and complete:  # one scene's file may have any name
        by_name = {names[0]: found[0]}
    if by_name and by_name.keys().isdisjoint(names):
        raise OrsiError(f"{place}: no prediction is named like an image of the ground truth, such as '{names[0]}'")
    findings.count(f"images in {place.name} that the ground truth lacks, not scored", len(by_name.keys() - set(names)))
    results = []
    for name, labels in zip(names, truth.labels, strict=True):
        if complete and name not in by_name:
            findings.problems.append(f"{place}: nothing for {labels.image or labels.file}; predict it, or give --split")
        with collecting(findings.problems):
            if (own := by_name.get(name)) and kind == "vector":
                results.append(_features(own.file, labels.image, findings))
            else:
                results.append(_in_pixels(own, labels.image) if own else Boxes.join([]))
    return results


def _in_pixels(labels: Labels, image: Path | None) -> Boxes:
    if labels.relative and len(labels.boxes):
        if image is None:
            raise OrsiError(f"{labels.file}: YOLO text needs its image's size; name the images with --images")
        return labels.in_pixels(grid_of(image).shape[::-1])
    return labels.boxes


def _features(path: Path, image: Path | None, findings: Findings) -> Boxes:
    grid = grid_of(image) if image else PLANE
    table = path.suffix.lower() == ".csv"  # states no CRS, and is in the image's
    features = vectors.read_vectors(result_layer(path), grid, crs=grid.crs.to_wkt() if table and grid.crs else None)
    boxes = boxes_around(features, path, LabelOptions(), findings, oriented=True)
    if (features.outside and not len(boxes)) or (len(boxes) and boxes.lengths.max() < 0.1):
        raise OrsiError(f"{path}: its boxes are not on the image; if they are on a map, give --images")
    findings.count("predictions off their image, not scored", features.outside)
    try:
        return replace(boxes, scores=np.array([number(score) for score in features.columns.get("score", boxes.scores)]))
    except ValueError as error:
        raise OrsiError(f"{path}: score: {error}") from None


def _read(place: Path, truth: LabelSet, findings: Findings, column: YoloColumn | None) -> tuple[list[Labels], str]:
    """Each image's predictions, and their format. Vector files are left unread, as they need their image."""
    files = [path for path in walk(place) if not path.name.endswith(".zones.csv")]
    if submitted := [path for path in files if SUBMISSION.fullmatch(path.name)]:
        return _submission({path: findings.text_of(path) or "" for path in submitted}, findings), "submission"
    if mapped := [path for path in files if _is_mapped(path)]:
        return [Labels(path, path.stem) for path in mapped], "vector"
    texts: dict[Path, str] = {}
    for path in (path for path in files if path.suffix.lower() == ".zip"):
        findings.read.add(path)
        try:
            with zipfile.ZipFile(path) as archive:
                texts |= {
                    path / name: zipfile.Path(archive, name).read_text("utf-8-sig")
                    for name in archive.namelist()
                    if SUBMISSION.fullmatch(Path(name).name)
                }
        except (zipfile.BadZipFile, UnicodeError) as error:
            raise OrsiError(f"{path}: not a DOTA submission in UTF-8 ({error})") from None
    if texts:
        return _submission(texts, findings), "submission"
    if place.suffix.lower() == ".json" and (text := findings.text_of(place) or "").lstrip().startswith("["):
        return _coco_results(place, text, truth, findings), "results"
    options = LabelOptions(yolo_column=column)
    kind, files = label_files(place, files, [entry.image or entry.file for entry in truth.labels], options, findings)
    if kind == "vector":
        return [Labels(path, path.stem) for path in files], "vector"
    unnamed = truth.classes == [str(number) for number in range(len(truth.classes))]
    classes = truth.classes if kind == "nwpu" or (kind == "yolo" and not unnamed) else ()
    return read_files(kind, files, classes, options, findings, oriented=True, scored=True)[0], kind


def _is_mapped(path: Path) -> bool:
    """Whether it is a vector file such as `predict` writes, and no table of boxes in pixels."""
    if path.suffix.lower() != ".csv":
        return split_layer(path)[0].suffix.lower() in vectors.SUFFIXES
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return not is_box_table(file.read(HEAD))


def _submission(texts: dict[Path, str], findings: Findings) -> list[Labels]:
    parts = defaultdict(list)
    for path, text in texts.items():
        for image, boxes in read_submission(path, text, unquote(path.stem.partition("_")[2]), findings).items():
            parts[image].append(boxes)
    return [Labels(next(iter(texts)), image, Boxes.join(boxes)) for image, boxes in parts.items()]


def _coco_results(place: Path, text: str, truth: LabelSet, findings: Findings) -> list[Labels]:
    """COCO's bare list of results, whose ids are those of the ground truth's file."""
    sources = list({entry.file for entry in truth.labels})
    if truth.format != "coco" or len(sources) != 1:
        raise OrsiError(f"{place}: a list of COCO results names no images; give its COCO file as --truth")
    document = json.loads(findings.text_of(sources[0]) or "{}")
    lists = json.dumps({key: document.get(key) for key in ("images", "categories")})
    return read_coco(place, f'{lists[:-1]}, "annotations": {text}}}', (), findings)[0]
