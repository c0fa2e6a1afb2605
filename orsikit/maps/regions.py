"""Connected regions of a map that arrives in chunks: their classes, areas, scores and outlines, whole across chunks.

A region's part in one chunk is a piece. Pieces are numbered in the order found, from 1; pixels are joined by their
sides, not their corners, so that each region is one valid polygon.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from rasterio.windows import Window

from orsikit.graph import connected_components
from orsikit.scene import Grid

Rings = tuple[np.ndarray, np.ndarray]  # a polygon's N x 2 points, and how many each ring has: the shell, then the holes


@dataclass(frozen=True)
class Regions:
    """For each region its class id, area (m², or pixels), mean probability, centre and number of pieces."""

    classes: np.ndarray
    areas: np.ndarray
    scores: np.ndarray
    centres: np.ndarray
    pieces: np.ndarray
    of_piece: np.ndarray  # the region of each piece, less one


class RegionFinder:
    """Takes a grid's chunks row by row, and keeps a few numbers for each piece."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._count = grid, 0
        self._first: dict[tuple[int, int], int] = {}
        self._sums: list[np.ndarray] = []  # class, pixels, area, and the sums of probability, x and y
        self._links = [np.empty((0, 2), int)]
        self._above, self._left = np.zeros(grid.width, int), np.zeros(grid.height, int)

    def add(self, window: Window, labels: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Add the next chunk.

        Args:
            window: Where it lies.
            labels: uint8 H x W class ids, 0 for the background.
            levels: uint8 H x W, the probabilities of those classes in 0..255.

        Returns:
            int32 H x W, each pixel's piece, or 0.
        """
        pieces, table = _label(labels)
        found = np.flatnonzero(labels > 0)
        scores = np.bincount(pieces.ravel()[found], levels.ravel()[found], len(table) + 1)[1:] / 255
        classes, pixels, centres = table[:, 0], table[:, 1], table[:, 2:] + (window.col_off + 0.5, window.row_off + 0.5)
        areas = pixels * np.interp(table[:, 3], np.arange(window.height), self._grid.row_areas(window))
        self._sums.append(np.column_stack([classes, pixels, areas, scores, centres * pixels[:, None]]))
        rows, columns = window.toslices()
        sides = (self._above[columns], pieces[0], pieces[-1]), (self._left[rows], pieces[:, 0], pieces[:, -1])
        for neighbour, near, far in sides:
            touching = (neighbour > 0) & (near > 0)
            self._links.append(np.unique(np.column_stack([neighbour, near + self._count])[touching], axis=0))
            neighbour[:] = np.where(far > 0, far + self._count, 0)
        self._first[window.col_off, window.row_off] = self._count
        pieces.ravel()[found] += self._count
        self._count += len(table)
        return pieces

    def finish(self) -> Regions:
        """Join the pieces that touch and share a class."""
        sums, links = np.concatenate(self._sums), np.concatenate(self._links) - 1
        links = links[sums[links[:, 0], 0] == sums[links[:, 1], 0]]
        region = connected_components(self._count, links)
        pieces = np.bincount(region)
        classes, pixels, areas, scores, x, y = (np.bincount(region, column) for column in sums.T)
        centres = np.column_stack([x, y]) / pixels[:, None]
        return Regions((classes // pieces).astype(int), areas, scores / pixels, centres, pieces, region)

    def locate(self, window: Window, labels: np.ndarray, regions: Regions, kept: np.ndarray) -> np.ndarray:
        """Find the joined regions in one chunk.

        Args:
            window: A chunk that was added.
            labels: Its labels as they were added, H x W.
            regions: The regions of all chunks, joined.
            kept: Boolean, one for each region.

        Returns:
            Int32 H x W: one more than each pixel's region, or 0 where there is none that is kept.
        """
        pieces, table = _label(labels)
        first = self._first[window.col_off, window.row_off]
        region = regions.of_piece[first : first + len(table)]
        return np.r_[0, (region + 1) * kept[region]].astype(np.int32)[pieces]


class Outliner:
    """Traces the chunks that `RegionFinder.locate` gives, and holds a region's pieces until it has them all."""

    def __init__(self, regions: Regions) -> None:
        self._needed = regions.pieces
        self._held: dict[int, list[Rings]] = defaultdict(list)

    def add(self, window: Window, located: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regions that this chunk completes, and their polygons in pixels."""
        complete = {}
        place = Affine.translation(window.col_off, window.row_off)
        for shape, value in shapes(located, located > 0, transform=place) if located.any() else ():
            region, rings = int(value) - 1, shape["coordinates"]
            self._held[region].append((np.array([*chain(*rings)], np.int32), np.array([*map(len, rings)], np.int32)))
            if len(self._held[region]) == self._needed[region]:
                complete[region] = _joined(self._held.pop(region))
        return np.array(list(complete), int), _polygons(list(complete.values()))


def _joined(pieces: list[Rings]) -> Rings:
    """One polygon from a region's pieces. Only their shells meet, so their holes stay out of the costly union."""
    if len(pieces) == 1:
        return pieces[0]
    shells = _polygons([(points[: lengths[0]], lengths[:1]) for points, lengths in pieces])
    rings = shapely.simplify(shapely.get_rings(shapely.union_all(shells)), 0, preserve_topology=False)
    return (
        np.concatenate([shapely.get_coordinates(rings), *(points[lengths[0] :] for points, lengths in pieces)]),
        np.concatenate([shapely.get_num_coordinates(rings), *(lengths[1:] for _, lengths in pieces)]),
    )


def _polygons(outlines: list[Rings]) -> np.ndarray:
    if not outlines:
        return np.empty(0, object)
    points, lengths = zip(*outlines, strict=True)
    offsets = np.r_[0, np.concatenate(lengths)].cumsum(), np.cumsum([0, *map(len, lengths)])
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, np.concatenate(points, dtype=float), offsets)


def _label(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """H x W piece numbers, and for each piece its class, pixel count and mean column and row."""
    pieces, table = np.zeros(labels.shape, np.int32), np.empty((0, 4))
    for value in range(1, int(labels.max()) + 1):
        mask = labels == value
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        if width:
            box = np.s_[top : top + height, left : left + width]
            count, found, stats, centres = cv2.connectedComponentsWithStats(mask[box].view(np.uint8), connectivity=4)
            np.add(found, len(table), out=pieces[box], where=mask[box])
            rows = np.column_stack([np.full(count, value), stats[:, cv2.CC_STAT_AREA], centres + np.array([left, top])])
            table = np.concatenate([table, rows[1:]])
    return pieces, table
