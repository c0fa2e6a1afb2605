"""Gather a folder's or a scene's labels, each with its image and split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orsikit.dataset.descriptions import Description, find_dataset, known_descriptions
from orsikit.errors import OrsiError
from orsikit.listing import is_image, name_key, pair_files
from yolo_ext.labels.formats import label_files, read_files, yolo_names
from yolo_ext.labels.mapped import read_mapped
from yolo_ext.labels.options import Format, LabelOptions
from yolo_ext.labels.pairing import ImageIndex, read_split_lists, split_in, walk
from yolo_ext.labels.records import Findings, Labels

NEGATIVES = "negative image set"  # NWPU's images without objects, which share their names with those that have some


@dataclass(frozen=True)
class LabelSet:
    """Labels for each image, the class names by id, and what else is known of the data set."""

    root: Path
    format: Format
    labels: list[Labels]
    classes: list[str]
    description: Description


def collect(source: Path, place: Path | None, options: LabelOptions, findings: Findings, *, oriented: bool) -> LabelSet:
    """Read the labels at `place`, or else in `source`, and pair them with the images of `source`.

    `source` is a folder, a known data set's name, an image, or a label file whose images lie in its folder.
    `oriented` asks for rotated boxes around outlines; formats that store corners keep them either way.
    """
    description = Description()
    if not source.is_file():
        source, description = find_dataset(source, "yolo_ext")
    elif source.suffix.lower() in (".yaml", ".yml"):
        source = source.parent
    elif not is_image(source):
        source, place = source.parent, place or source
    if place and not place.exists():
        raise OrsiError(f"{place}: no such file or folder; check --labels")
    root, files = source if source.is_dir() else source.parent, list(walk(source))
    images = [path for path in files if is_image(path)]
    if place is None and source.is_file():  # a scene's labels may lie beside it under its name
        candidates = [path for path in root.iterdir() if name_key(path.stem) == name_key(source.stem)]
    else:
        candidates = list(walk(place)) if place else files
    kind, found = label_files(place or source, candidates, options.format)
    if kind == "nwpu":
        description = known_descriptions()["nwpu-vhr10"]
    classes = list(options.classes or (description.classes if kind == "nwpu" else ()))
    if kind == "yolo" and not classes:
        folders = [folder for folder in found[0].parents if folder.is_relative_to(root) or folder == found[0].parent]
        classes = yolo_names([*folders, root], findings, options.encoding)
    if kind == "vector" and len(found) == 1:
        labels, declared = read_mapped(found[0], images, options, findings, oriented), []
    else:
        labels, declared = read_files(kind, found, classes, options, findings, oriented)
        _pair(labels, [image for image in images if image.parent.name != NEGATIVES], root, findings)
        if kind == "vector":
            labels = [
                read
                for one in labels
                if one.image
                for read in read_mapped(one.file, [one.image], options, findings, oriented)
            ]
    listed = read_split_lists(files, ImageIndex(images, root), findings, options.encoding)
    if place is None or place.is_dir():
        labels += _unlabelled(kind, labels, images, listed, root, findings)
    else:
        findings.count(f"images that {place.name} does not cover, left out", len(images) - len(labels))
    for entry in labels:
        folders = entry.image.parent.relative_to(root).parts if entry.image else ()
        entry.split = (listed.get(entry.image) if entry.image else None) or entry.split or split_in(folders)
    if "train" in listed.values():
        findings.count("images in no split list, left out", sum(entry.split is None for entry in labels))
        labels = [entry for entry in labels if entry.split]
    return LabelSet(root, kind, labels, classes or _classes(labels, declared or description.classes), description)


def _pair(labels: Sequence[Labels], images: Sequence[Path], root: Path, findings: Findings) -> None:
    """Give each of the labels its image, if there is one, and the split that its file's place states."""
    index, owners = ImageIndex(images, root), {}  # type: ignore[var-annotated]
    for entry in labels:
        folders = (entry.file.parent.relative_to(root) if entry.file.is_relative_to(root) else entry.file.parent).parts
        outside = not entry.file.is_relative_to(root)
        whole_split = entry.file.stem != entry.name  # one COCO file for many images
        entry.split = split_in([*folders[-1 if outside else 0 :], entry.file.stem if whole_split else ""])
        fits = index.find(entry.name, entry.split, folders)
        if len(fits) > 1:
            findings.problems.append(f"{entry.file}: '{entry.name}' fits both {fits[0]} and {fits[1]}; rename one")
        entry.image = fits[0] if fits else None
        if fits and (first := owners.setdefault(fits[0], entry)) is not entry:
            findings.problems.append(f"{entry.file}: {first.file} labels {fits[0].name} too; choose with --labels")
    if not owners and labels and images:  # the names may differ by a prefix
        partners = dict(pair_files([entry.file for entry in labels], images)[0].values())  # type: ignore[arg-type]
        for entry in labels:
            entry.image = partners.get(entry.file)


def _unlabelled(
    kind: Format,
    labels: Sequence[Labels],
    images: Sequence[Path],
    listed: dict[Path, str],
    root: Path,
    findings: Findings,
) -> list[Labels]:
    """Empty labels for the images that the format counts as background. Other unlabelled images are reported."""
    paired = {entry.image for entry in labels if entry.image}
    folders = {image.parent for image in paired}
    backgrounds, passed = [], Counter[str]()
    for image in images:
        if image in paired:
            continue
        expected = image.parent in folders or image in listed
        if image.parent.name == NEGATIVES or (kind == "yolo" and expected):
            backgrounds.append(Labels(image, image.stem, image=image))
        elif kind == "coco" or not expected or listed.get(image) == "test":
            passed[image.parent.relative_to(root).as_posix()] += 1
        else:
            findings.problems.append(f"{image}: has no label file; add one (empty if it has no objects), or remove it")
    findings.count("images without a label file, kept as background", len(backgrounds))
    for folder, count in passed.items():
        findings.count(f"images in '{folder}' without labels, left out", count)
    return backgrounds


def _classes(labels: Sequence[Labels], declared: Sequence[str]) -> list[str]:
    """The declared names, then any others in order; numbers by their value."""
    others = {str(name) for entry in labels for name in set(entry.boxes.classes)}.difference(declared)
    return [*declared, *sorted(others, key=lambda name: name.zfill(12) if name.isdigit() else name)]
