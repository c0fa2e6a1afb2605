"""The image and category ids of a COCO file. pycocotools matches by id alone, so they must be the ground truth's."""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

from orsikit.errors import OrsiError
from orsikit.listing import class_key, name_key

log = logging.getLogger(__name__)

_OUR_RESULTS = re.compile(rb'\{"info": \{\}, "images": .*"annotations": \[(\]|[^}]*"score")')


@dataclass(frozen=True)
class CocoIds:
    """The id of each scene and class by its name, and whether to write COCO's bare list of results."""

    images: Mapping[str, Any]
    classes: Mapping[str, int]
    results_only: bool = False


def own_ids(images: Collection[str], classes: Sequence[str]) -> CocoIds:
    """Images by the numbers that they are named with, as in COCO itself, or else from 1; classes from 1."""
    numbers = [int(name) for name in images if re.fullmatch(r"[0-9]{1,15}", name)]
    ids = numbers if len(set(numbers)) == len(images) else range(1, len(images) + 1)
    return CocoIds(dict(zip(images, ids, strict=True)), dict(zip(classes, count(1), strict=False)))


def choose_ids(images: Mapping[str, Path], classes: Sequence[str], ground_truth: Path | None) -> CocoIds:
    """The ids of the COCO file `ground_truth`, or else of one near the images that lists them all.

    With either, the file is to be COCO's bare list of results, the only form that pycocotools' `loadRes` takes. A
    file nearby that has none of the classes could score nothing, so then it stays whole.
    """
    if ground_truth is not None:
        return replace(_ids_in(ground_truth, ground_truth.read_bytes(), images, classes), results_only=True)
    found = {}
    first = next(iter(images.values()), Path())
    for file in _nearby(first.parent) if first.is_file() else ():
        with suppress(OrsiError, OSError):
            if b'"images"' in (text := file.read_bytes()) and not _OUR_RESULTS.match(text):
                found[file] = _ids_in(file, text, images, classes)
    if not found:
        return own_ids(images, classes)
    (file, ids), *others = found.items()
    if other := next((name for name, different in others if different != ids), None):
        raise OrsiError(f"{file} and {other} give these images or classes different ids; name one with --coco-ids")
    log.info("Taking the ids of %s; --coco-ids names another file", file)
    return ids


def _nearby(folder: Path) -> list[Path]:
    places = [folder, folder.parent, folder.parent / "annotations", folder.parent.parent / "annotations"]
    return [file for place in dict.fromkeys(places) for file in sorted(place.glob("*.json"))]


def _ids_in(path: Path, text: bytes, images: Mapping[str, Path], classes: Sequence[str]) -> CocoIds:
    try:
        document = json.loads(text)
        listed = [(PureWindowsPath(entry["file_name"]), entry["id"]) for entry in document["images"]]
        categories = {class_key(str(entry["name"])): int(entry["id"]) for entry in document["categories"]}
        exact = {str(entry["name"]): int(entry["id"]) for entry in document["categories"]}
    except (ValueError, LookupError, TypeError, RecursionError):
        raise OrsiError(f"{path}: expected COCO JSON, with the lists images and categories") from None
    keys = [(key, number) for file, number in listed for key in _keys(file)]
    uses = Counter(key for key, _ in keys)
    numbers = {key: number for key, number in keys if uses[key] == 1}
    ids = {name: next((numbers[key] for key in _keys(file) if key in numbers), None) for name, file in images.items()}
    if unknown := [images[name] for name, number in ids.items() if number is None]:
        raise OrsiError(f"{path} does not list {unknown[0].name}, or lists it twice; predict only the images it lists")
    spare = count(max(exact.values(), default=0) + 1)  # for classes that it lacks, which pycocotools does not score
    own = {name: exact.get(name, categories.get(class_key(name))) for name in classes}
    class_ids = {name: next(spare) if number is None else number for name, number in own.items()}
    return CocoIds(ids, class_ids, results_only=any(number is not None for number in own.values()))


def _keys(file: Path | PureWindowsPath) -> list[tuple[str, ...]]:
    """What may identify an image, the most exact first."""
    return [(name_key(file.parent.name), name_key(file.name)), ("/", name_key(file.name)), (name_key(file.stem),)]
