"""Give every part a split, so that no pixel is in two."""

import math
from dataclasses import replace

import numpy as np
import shapely

from orsikit.splits import Splitting, assign, blocks
from yolo_ext.labels.records import Findings
from yolo_ext.preparing.check import Part, outline

FEWEST_BLOCKS, LARGEST_BLOCK = 5, 4096


def split(parts: list[Part], splitting: Splitting, findings: Findings) -> list[Part]:
    """Keep the layout's splits and draw those it lacks from its training images: by scene, or by block of only one."""
    stated = {part.split for part in parts}
    splitting = replace(
        splitting,
        val_share=0 if "val" in stated else splitting.val_share,
        test_share=0 if "test" in stated else splitting.test_share,
    )
    fixed = [part for part in parts if part.split in ("val", "test")]
    free = [part for part in parts if part.split not in ("val", "test")]
    scenes = {part.digest for part in free if len(part.boxes)}
    if 0 < len(scenes) <= (splitting.val_share > 0) + (splitting.test_share > 0):
        free = [block for part in free for block in _blocks(part)]
    keys = [(part.digest, part.window.flatten()) for part in free]  # copies of an image stay together
    sizes = {key: part.labelled.area for key, part in zip(keys, free, strict=True)}
    with_objects = {key for key, part in zip(keys, free, strict=True) if len(part.own_boxes)}
    drawn = assign(sizes, splitting, with_objects)
    return _apart([replace(part, split=drawn[key]) for key, part in zip(keys, free, strict=True)] + fixed, findings)


def _blocks(part: Part) -> list[Part]:
    side = min(LARGEST_BLOCK, math.ceil(math.sqrt(part.labelled.area / FEWEST_BLOCKS)))
    found = [replace(part, window=window) for window in blocks(part.grid.width, part.grid.height, max(side, 32))]
    return [block for block in found if block.labelled.area]


def _apart(parts: list[Part], findings: Findings) -> list[Part]:
    """Take out of each split the images and the ground that a later one (train, val, test) holds too."""
    kept: list[Part] = []
    for name in ("test", "val", "train"):
        later, own = list(kept), [part for part in parts if part.split == name]
        copies = {(part.digest, part.window.flatten()): part for part in later}
        mapped = [part for part in later if part.grid.on_earth]
        tree = shapely.STRtree([_on_earth(part) for part in mapped])
        for part in own:
            if twin := copies.get((part.digest, part.window.flatten())):
                findings.count(f"image in two splits, left out of {name}: {part.name} = {twin.name} ({twin.split})")
                continue
            near = tree.query(_on_earth(part)) if part.grid.on_earth else []
            others = [_seen_from(part, mapped[index]) for index in near if mapped[index].image != part.image]
            if (common := shapely.union_all(others) & part.labelled).area > 1:
                findings.count(f"scenes or blocks whose ground is in another split too, left out of {name} there")
                part = replace(part, area=part.labelled - common)
            kept.append(part)
    return kept


def _on_earth(part: Part) -> shapely.Geometry:
    return shapely.transform(outline(part.window), lambda points: part.grid.to_map(points, "EPSG:4326"))


def _seen_from(part: Part, other: Part) -> shapely.Geometry:
    def move(points: np.ndarray) -> np.ndarray:
        return part.grid.to_pixels(other.grid.to_map(points), other.grid.crs)

    return shapely.transform(outline(other.window), move)
