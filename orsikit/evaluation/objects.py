"""Precision, recall and F1 by object, from maps that arrive in strips."""

import numpy as np
from rasterio.windows import Window

from orsikit.evaluation.confusion import ratio
from orsikit.evaluation.polygons import ImageObjects
from orsikit.maps.regions import RegionFinder
from orsikit.scene import Grid

MATCH_IOU = 0.5  # to be exceeded, so that an object has at most one match


class ObjectMatcher:
    """Matches one image's predicted and true objects."""

    def __init__(self, grid: Grid, predicted: ImageObjects | None, true: ImageObjects | None) -> None:
        self._sides = _Objects(grid, predicted), _Objects(grid, true)
        self._runs: list[np.ndarray] = []  # N x 5: each side's piece and polygon, and the pixels that they share

    def add(self, window: Window, prediction: np.ndarray, truth: np.ndarray) -> None:
        """Add the next strip of uint8 class ids, H x W, with 0 for the background and for what does not count."""
        layers = [*self._sides[0].add(window, prediction), *self._sides[1].add(window, truth)]
        starts = np.r_[0, np.flatnonzero(np.any([layer[1:] != layer[:-1] for layer in layers], axis=0)) + 1]
        keys = np.column_stack([layer[starts] for layer in layers])
        self._runs.append(_summed(keys, np.diff(starts, append=truth.size)))

    def counts(self) -> np.ndarray:
        """How many objects are matched, predicted and true."""
        runs = np.vstack(self._runs)
        objects = self._sides[0].numbers(*runs.T[:2]), self._sides[1].numbers(*runs.T[2:4])
        found, true, shared = _summed(np.column_stack(objects), runs[:, 4]).T
        found_areas, true_areas = np.bincount(found, shared), np.bincount(true, shared)
        matched = (found > 0) & (true > 0) & (shared > MATCH_IOU * (found_areas[found] + true_areas[true] - shared))
        return np.array([np.count_nonzero(values) for values in (matched, found_areas[1:], true_areas[1:])])


class _Objects:
    """One side's objects: a map's connected regions, or polygons. Pixels that do not count divide either alike."""

    def __init__(self, grid: Grid, polygons: ImageObjects | None) -> None:
        self._finder, self._polygons = RegionFinder(Grid(grid.width, grid.height)), polygons
        self._divided = np.ones(1, bool) if polygons is None else np.zeros(len(polygons.values) + 1, bool)

    def add(self, window: Window, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's piece of a region and its polygon, as flat arrays with 0 for none."""
        drawn = np.zeros_like(ids)
        if self._polygons:
            drawn = self._polygons.numbers(window)
            self._divided[drawn[ids == 0]] = True
        return self._finder.add(window, ids, ids).ravel(), drawn.ravel()

    def numbers(self, pieces: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """The object, from 1, of each piece and polygon that `add` gave; 0 for the background."""
        regions = np.r_[0, self._finder.finish().of_piece + 1][pieces]
        keys = drawn * (regions.max() + 1) + regions * self._divided[drawn]
        return (np.unique(keys, return_inverse=True)[1] + 1) * (pieces > 0)


def object_scores(matched: int, predicted: int, true: int) -> dict[str, float]:
    """`object_precision`, `object_recall` and `object_f1` from counts of objects."""
    return {
        "object_precision": float(ratio(matched, predicted)),
        "object_recall": float(ratio(matched, true)),
        "object_f1": float(ratio(2 * matched, predicted + true)),
    }


def _summed(keys: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Each different row of N x K `keys`, with the sum of its pixels as a last column."""
    order = np.lexsort(keys.T)
    starts = np.r_[0, np.flatnonzero(np.diff(keys[order], axis=0).any(1)) + 1]
    return np.column_stack([keys[order[starts]], np.add.reduceat(pixels[order], starts)])
