"""Horizontal and oriented boxes as arrays, and the geometry that labels, merging and scoring share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes in pixels: x right, y down, the image's top left corner at (0, 0).

    Attributes:
        corners: N x 4 x 2, in order around each box.
        classes: N names.
        scores: N values in 0..1; 1 for labels.
        difficult: N flags for labels that scoring neither rewards nor punishes.
    """

    corners: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    difficult: np.ndarray

    @classmethod
    def of(cls, corners: ArrayLike, classes: ArrayLike, scores: ArrayLike = 1, difficult: ArrayLike = False) -> "Boxes":
        """Boxes from anything array-like. A single class, score or flag holds for all.

        Args:
            corners: Eight numbers a box: x and y of each corner in turn.
            classes: Their names.
            scores: Their scores.
            difficult: Whether scoring ignores them.

        Returns:
            The boxes, with corners N x 4 x 2.
        """
        points = np.asarray(corners, float).reshape(-1, 4, 2)
        columns = np.asarray(classes, str), np.asarray(scores, float), np.asarray(difficult, bool)
        return cls(points, *(np.broadcast_to(column, len(points)).copy() for column in columns))

    @classmethod
    def join(cls, parts: Iterable["Boxes"]) -> "Boxes":
        """All the parts' boxes, in order. No parts give no boxes."""
        columns = zip(*(vars(part).values() for part in (cls.of([], []), *parts)), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, index: np.ndarray | slice) -> "Boxes":
        return Boxes(*(column[index] for column in vars(self).values()))

    @property
    def bounds(self) -> np.ndarray:
        """N x 4: left, top, right, bottom."""
        return np.hstack([self.corners.min(1), self.corners.max(1)])

    @property
    def polygons(self) -> np.ndarray:
        """Shapely geometries, valid whatever the corners' order."""
        return shapely.convex_hull(shapely.linearrings(self.corners))

    @property
    def areas(self) -> np.ndarray:
        """Of `polygons`: for four points, half the summed areas of their four triangles."""
        after, before = (np.roll(self.corners, step, axis=1) - self.corners for step in (1, -1))
        return np.abs(after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]).sum(1) / 4

    @property
    def lengths(self) -> np.ndarray:
        """Of each box's longer side."""
        return np.linalg.norm(np.diff(self.corners[:, :3], axis=1), axis=2).max(1)

    @property
    def angles(self) -> np.ndarray:
        """Of each box's longer side, in degrees from 0 to 180, anticlockwise from the x axis as the image is seen."""
        sides = np.diff(self.corners[:, :3], axis=1)
        x, y = sides[np.arange(len(self)), np.linalg.norm(sides, axis=2).argmax(1)].T
        return np.degrees(np.arctan2(-y, x)) % 180

    @property
    def oriented(self) -> bool:
        """Whether any corner lies off its box's horizontal and vertical bounds."""
        low, high = self.corners.min(1, keepdims=True), self.corners.max(1, keepdims=True)
        return bool((np.minimum(self.corners - low, high - self.corners) > 0.01).any())

    def horizontal(self) -> "Boxes":
        """The horizontal box around each."""
        return replace(self, corners=corners_of(self.bounds))

    def moved(self, *, scale: ArrayLike = 1, offset: ArrayLike = 0) -> "Boxes":
        """Scaled about the origin, then shifted; each by one number or by (x, y)."""
        return replace(self, corners=self.corners * np.asarray(scale) + np.asarray(offset))

    def clipped(self, bounds: ArrayLike, *, oriented: bool) -> "Boxes":
        """The box around what each has inside `bounds`; one wholly outside has no area left.

        An oriented box keeps its direction, so a corner of it may still lie a little outside.
        """
        low, high = np.asarray(bounds, float).reshape(2, 2)
        cut = ((self.corners < low) | (self.corners > high)).any((1, 2))
        parts = shapely.intersection(self[cut].polygons, shapely.box(*low, *high))
        corners = self.corners.copy() if oriented else corners_of(self.bounds)
        sides = corners[cut, 1] - corners[cut, 0]
        for index, part, side in zip(np.flatnonzero(cut), parts, sides, strict=True):
            corners[index] = low if part.is_empty else enclose(shapely.get_coordinates(part), side)
        return replace(self, corners=corners)


def corners_of(bounds: ArrayLike) -> np.ndarray:
    """Left, top, right, bottom as N x 4 x 2 corners, clockwise from the top left."""
    return np.asarray(bounds, float).reshape(-1, 4)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def corners_around(geometries: ArrayLike, *, oriented: bool) -> np.ndarray:
    """The corners of the horizontal box around each shapely geometry, or of its smallest rotated one.

    Args:
        geometries: N Shapely geometries.
        oriented: Whether the boxes may be rotated.

    Returns:
        N x 4 x 2 corners, as x and y.
    """
    corners = corners_of(shapely.bounds(geometries))
    if oriented:
        rings = shapely.get_exterior_ring(shapely.oriented_envelope(geometries))
        whole = shapely.get_num_points(rings) == 5  # a point or a line has no rectangle
        corners[whole] = shapely.get_coordinates(rings[whole]).reshape(-1, 5, 2)[:, :4]
    return corners


def turned(corners: ArrayLike, radians: ArrayLike) -> np.ndarray:
    """N x 4 x 2 corners, with each box turned about its centre, clockwise as the image is seen."""
    points = np.asarray(corners, float).reshape(-1, 4, 2)
    centres, cos, sin = points.mean(1, keepdims=True), np.cos(radians), np.sin(radians)
    return (points - centres) @ np.stack([cos, sin, -sin, cos], axis=-1).reshape(-1, 2, 2) + centres


def enclose(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The corners of the smallest rectangle around M x 2 points whose first side runs along `direction`."""
    angle = np.arctan2(direction[1], direction[0])
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    along = points @ axes.T
    return corners_of([*along.min(0), *along.max(0)])[0] @ axes


def intersections(first: Boxes, second: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Indices into `first` and `second` of the pairs whose bounds meet, and the area that each pair shares."""
    ours, theirs = first.polygons, second.polygons
    i, j = shapely.STRtree(theirs).query(ours)
    if first.oriented or second.oriented:
        return i, j, shapely.area(shapely.intersection(ours[i], theirs[j]))
    a, b = first.bounds[i], second.bounds[j]
    return i, j, (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).prod(1)


def shared_areas(rectangles: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The area that each of N x 4 x 2 `rectangles` shares with its like in `others`, many times as fast as Shapely.

    In axes that make the rectangle the unit square, each edge of the other box adds or removes what lies below it.
    """
    sides = rectangles[:, [1, 3]] - rectangles[:, :1]
    squares = np.square(sides).sum(2)
    x, y = ((sides / squares[..., None]) @ (others - rectangles[:, :1]).transpose(0, 2, 1)).transpose(1, 2, 0)
    next_x, next_y = np.roll(x, -1, 0), np.roll(y, -1, 0)
    start, end = x.clip(0, 1), next_x.clip(0, 1)
    slope = (next_y - y) / np.where(start == end, 1, next_x - x)
    low, high = (y + slope * (place - x) for place in (start, end))
    first, last = low.clip(0, 1), high.clip(0, 1)
    level = np.abs(high - low) < 1e-9
    integral = (last * last - first * first) / 2 + np.maximum(high, 1) - np.maximum(low, 1)
    mean = np.where(level, first, integral / np.where(level, 1, high - low))
    return np.abs(((end - start) * mean).sum(0)) * np.sqrt(squares.prod(1))
