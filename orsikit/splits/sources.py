"""Tell which samples come from one source image, by their names and by their content."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np

from orsikit.errors import OrsiError
from orsikit.graph import connected_components
from orsikit.listing import name_key
from orsikit.splits.assignment import SPLITS, Split
from orsikit.splits.duplicates import Links
from orsikit.splits.overlaps import find_tile_mosaics

Shape = tuple[int, int]

LARGEST_TILE = 2048
LEFT_OUT = "tiles that overlap held-out ones, so left out"
STRIPS = 5  # that a mosaic is cut into, if it holds most of the images

_COPY = re.compile(
    r"([ _.-]+((h|v|hv|lr|ud)?[_-]?flip(ped)?[_-]?(h|v|x|y|lr|ud)?|mirror(ed)?|transposed?|copy|副本|orig(inal)?"
    r"|aug(mented)?[_-]?\d*|rot(ated?|ation)?[_-]?\d*|r(90|180|270)"
    r"|(bright(er|ness|ened)?|darke(r|ned)|gamma|contrast)[_-]?[\d.]*))+$"
)
_NUMBER = r"[ _.-]+(?:[xyrc]|row|col|tile|patch|crop)?\d+"
_TILES = [re.compile(f"(?<=.)({_NUMBER}){{{count}}}$") for count in (3, 2, 1)]


@dataclass(frozen=True)
class Sources:
    """A source number for each image, and each two images that share pixels."""

    numbers: list[int]
    overlaps: list[tuple[Path, Path]]

    def kept(self, drawn: Sequence[tuple[Path, Split]]) -> list[bool]:
        """Which of the drawn images, or blocks of them, stay. Of two that overlap, the later split keeps its own."""
        latest = Counter[Path]()
        for image, split in drawn:
            latest[image] = max(latest[image], SPLITS.index(split))
        beside = Counter[Path]()
        for image, other in self.overlaps:
            beside[image] = max(beside[image], latest[other])
        kept = [SPLITS.index(split) >= beside[image] for image, split in drawn]
        if lost := {split for _, split in drawn} - {split for _, split in compress(drawn, kept)}:
            raise OrsiError(
                f"{drawn[0][0].parent}: the images overlap so much that none is left for {' and '.join(sorted(lost))}; "
                "give the scene that they were cut from, or put images of other ground in a val folder"
            )
        return kept


def find_sources(names: Sequence[str], copies: Links, images: Mapping[int, tuple[Path, Shape]]) -> Sources:
    """As `group_sources`. Where most images are tiles of one shape, those that overlap are found by content.

    Args:
        names: Of all images.
        copies: Pairs of indices that are known to belong together.
        images: The file and shape of each index that may be such a tile.

    Returns:
        The sources, and which images overlap.
    """
    numbers = group_sources(names, copies)
    shape, count = max(Counter(shape for _, shape in images.values()).items(), key=itemgetter(1), default=((0, 0), 0))
    if 2 * count <= len(names) or max(shape) > LARGEST_TILE:
        return Sources(numbers, [])
    tiles = {index: path for index, (path, own) in images.items() if own == shape}
    mosaics = find_tile_mosaics(tiles, shape[::-1])
    # The names of one scene's tiles give at best its rows, which would tie the strips together.
    cut = {tile for mosaic in mosaics if 2 * len(mosaic.tiles) > len(names) for tile in mosaic.tiles}
    groups = [group for mosaic in mosaics for group in mosaic.strips(STRIPS if mosaic.tiles[0] in cut else 1)]
    named = _links_within({index: number for index, number in enumerate(numbers) if index not in cut})
    numbers = _components([*copies, *named, *(link for group in groups for link in pairwise(group))], len(names))
    return Sources(numbers, [(tiles[one], tiles[two]) for mosaic in mosaics for one, two in mosaic.overlaps()])


def group_sources(names: Sequence[str], copies: Links) -> list[int]:
    """A source number for each name. Copies share one, and so do tiles, as in `scene_0_256` and `scene_0_512_flip`.

    Trailing numbers are taken for a tile's position as long as that leaves sources to choose between: `image_17` in
    a folder of `image_N` is its own source.
    """
    plain = [_COPY.sub("", name_key(name)) for name in names]
    for pattern in _TILES:
        sources = [pattern.sub("", name) for name in plain]
        tiled = sum(source != name for source, name in zip(sources, plain, strict=True))
        largest = max(Counter(sources).values())
        numbered = all(re.search(r"\d", source) for source in sources)
        if 2 * tiled > len(names) and (2 * largest <= len(names) or (numbered and 4 * largest <= 3 * len(names))):
            plain = sources
            break
    return _components([*copies, *_links_within(dict(enumerate(plain)))], len(names))


def _links_within(sources: Mapping[int, object]) -> Links:
    first: dict[object, int] = {}
    return [(first.setdefault(source, index), index) for index, source in sources.items()]


def _components(links: Links, count: int) -> list[int]:
    return connected_components(count, np.array(links, int).reshape(-1, 2)).tolist()
