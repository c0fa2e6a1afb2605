"""Find which image a label file or a line of a split list means, and which split a file is in."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from orsikit.listing import is_image, name_key, visible
from yolo_ext.labels.records import Findings

SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])", re.IGNORECASE)
SPLIT_LIST = re.compile(r"(autosplit_)?(train|val|valid|test|trainval)\.txt", re.IGNORECASE)


def walk(path: Path) -> Iterator[Path]:
    """The file itself, or the visible files at any depth below a folder."""
    if path.is_dir():
        for entry in visible(path):
            yield from walk(entry)
    else:
        yield path


def split_in(parts: Sequence[str]) -> str | None:
    """The split that folder or file names state, as in `valid/images` or `instances_train2017`; the last one counts."""
    words = SPLIT_WORD.findall("/".join(parts))
    return words[-1].lower() if words else None


class ImageIndex:
    """Images by name. Among those of one name, the one wins whose folders are named most like the asker's."""

    def __init__(self, images: Sequence[Path], root: Path) -> None:
        self._root, self._by_name = root, defaultdict(list)
        for image in images:
            self._by_name[name_key(image.stem)].append(image)

    def find(self, name: str, split: str | None = None, folders: Sequence[str] = ()) -> list[Path]:
        """The images that fit `name` best: one, or none, or several where it is unclear. `name` has no suffix."""
        *own, stem = name_key(name).split("/")
        words = {*own, *map(name_key, folders)}

        def likeness(image: Path) -> tuple[bool, int, bool]:
            parts = [name_key(part) for part in image.parent.relative_to(self._root).parts]
            return split_in(parts) == split, len(words.intersection(parts)), any("image" in part for part in parts)

        fits = {image: likeness(image) for image in self._by_name.get(stem, [])}
        return [image for image, fit in fits.items() if fit == max(fits.values())]


def read_split_lists(
    files: Sequence[Path], index: ImageIndex, findings: Findings, encoding: str | None
) -> dict[Path, str]:
    """The split of each image that a `train.txt`, `val.txt` or `test.txt` among `files` names by path or stem."""
    lists = [path for path in files if SPLIT_LIST.fullmatch(path.name)]
    lists = [path for path in lists if path.parent.name == "Main"] or lists  # Pascal VOC has lists for other tasks too
    lists = [path for path in lists if split_in([path.stem])]
    splits: dict[Path, str] = {}
    for path in lists:
        split = split_in([path.stem]) or ""
        for number, line in enumerate((findings.text_of(path, encoding) or "").split("\n"), 1):
            if not (name := line.strip()):
                continue
            entry = PureWindowsPath(name)  # takes either slash
            images = index.find((entry.with_suffix("") if is_image(Path(name)) else entry).as_posix(), split)
            if len(images) != 1:
                cause = "fits several images; give its folder too" if images else "is not among the images"
                findings.problems.append(f"{path}:{number}: {name} {cause}")
            elif (first := splits.setdefault(images[0], split)) != split:
                findings.problems.append(f"{path}:{number}: {name} is in the {first} list too; keep it in one")
    return splits
