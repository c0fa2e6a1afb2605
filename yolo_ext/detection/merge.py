"""Merge what overlapping tiles saw into one box an object, knowing which boxes a tile's edge cut.

Two tiles' boxes are compared only inside the strip that both tiles saw. There a piece and its whole look alike, while
close neighbours do not. A tile sees each object once, so two boxes of one tile are never merged.
"""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from yolo_ext.boxes import Boxes, corners_around, intersections
from yolo_ext.detection.decode import OTHER_CLASS_IOU

EDGE_PIXELS, EDGE_FRACTION = 3, 0.05  # a box this near a tile's edge (pixels + fraction of its side) may be cut
SAME_IOU = 0.45  # of two boxes inside the common strip
PIECE_INSIDE = 0.6  # fraction of a cut box that lies in the other box
PIECES_MEET = 0.15  # the same for two cut boxes: the horizontal boxes of a slanted object's halves share little
SLIVER = 0.2  # a piece with this fraction of a box's area is too small for its own outline to mean much
PART_OF_LARGE = 0.2  # an uncut box inside a large one is a part of it from this fraction of its area on


@dataclass(frozen=True)
class Merged:
    """One box for each object, and whether it was only ever seen cut."""

    boxes: Boxes
    cut: np.ndarray


def merge(boxes: Boxes, views: np.ndarray, size: tuple[int, int], *, oriented: bool) -> Merged:
    """Merge one pass over a scene.

    Args:
        boxes: What all tiles saw, in the scene's pixels.
        views: For each box, the left, top, right and bottom of its tile.
        size: The scene's width and height. Its own border cuts nothing.
        oriented: Whether joined pieces get a rotated box.

    Returns:
        One box for each object, in the scene's pixels.
    """
    keep = ~_superseded(boxes, views, size)
    cut = np.logical_or.reduce(_cut_sides(boxes.bounds, views, size), 1)
    corners = boxes.corners.copy()
    for group in _group(_matches(boxes, views, cut), views):
        if len(members := group[keep[group]]) < 2:
            continue
        if len(whole := members[~cut[members]]):
            best = whole[boxes.scores[whole].argmax()]
        else:
            best = members[boxes.scores[members].argmax()]
            pieces = shapely.intersection(boxes[members].polygons, shapely.box(*views[members].T))
            corners[best] = corners_around([shapely.geometrycollections(pieces)], oriented=oriented)
        keep[members] = members == best
    return Merged(replace(boxes, corners=corners)[keep], cut[keep])


def add_large(fine: Merged, large: Boxes) -> Boxes:
    """Add a coarser pass's large objects, which replace the parts of them that the fine pass saw."""
    i, j, shared = intersections(fine.boxes, large)
    ours, theirs = fine.boxes.areas[i], large.areas[j]
    same_class = fine.boxes.classes[i] == large.classes[j]
    twins = shared > np.where(same_class, 0.5, OTHER_CLASS_IOU) * (ours + theirs - shared)
    parts = same_class & (shared > PIECE_INSIDE * ours) & (fine.cut[i] | (ours > PART_OF_LARGE * theirs))
    doubtful = 2 * large.scores[j] < fine.boxes.scores[i]  # a weak guess must not replace sure boxes
    beaten = (twins & ~fine.cut[i] & (fine.boxes.scores[i] >= large.scores[j])) | ((twins | parts) & doubtful)
    wanted = ~np.isin(np.arange(len(large)), j[beaten])
    replaced = np.isin(np.arange(len(fine.boxes)), i[(twins | parts) & wanted[j]])
    return Boxes.join([fine.boxes[~replaced], large[wanted]])


def _cut_sides(bounds: np.ndarray, views: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """N x 4: which sides of a box reach an edge of the view that lies inside the scene."""
    margins = EDGE_PIXELS + EDGE_FRACTION * np.tile(bounds[:, 2:] - bounds[:, :2], 2)
    return ((bounds - views) * (1, 1, -1, -1) < margins) & (views != (0, 0, *size))


def _superseded(boxes: Boxes, views: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which boxes are pieces that add nothing: another tile saw all their ground and more, and has a box there."""
    bounds, polygons, areas = boxes.bounds, boxes.polygons, boxes.areas
    sides = _cut_sides(bounds, views, size)
    cut = np.logical_or.reduce(sides, 1)
    i, j = shapely.STRtree(polygons).query(polygons[cut], "dwithin", EDGE_PIXELS)
    i = np.flatnonzero(cut)[i]
    there = _cut_sides(bounds[i].clip(views[i][:, [0, 1, 0, 1]], views[i][:, [2, 3, 2, 3]]), views[j], size)
    holds = ((views[i] - views[j]) * (1, 1, -1, -1) >= 0) | ~there
    wider = holds.all(1) & (sides[i] & ~there).any(1) & (boxes.classes[i] == boxes.classes[j])
    i, j = i[wider], j[wider]
    inside = shapely.area(shapely.intersection(polygons[i], polygons[j])) > PIECE_INSIDE * areas[i]
    covered = (inside & (~cut[j] | (areas[j] > areas[i]))) | (areas[i] < SLIVER * areas[j])
    return np.isin(np.arange(len(boxes)), i[covered])


def _matches(boxes: Boxes, views: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """M x 2 indices of boxes from different tiles that may be one object, the likeliest first."""
    polygons = boxes.polygons
    i, j = shapely.STRtree(polygons).query(polygons)
    pairs = (i < j) & (views[i] != views[j]).any(1)
    i, j = i[pairs], j[pairs]
    low, high = np.maximum(views[i, :2], views[j, :2]), np.minimum(views[i, 2:], views[j, 2:])
    first, second = polygons[i], polygons[j]
    for parts, corners in ((first, boxes.corners[i]), (second, boxes.corners[j])):
        beyond = ((corners < low[:, None]) | (corners > high[:, None])).any((1, 2))
        parts[beyond] = shapely.intersection(
            parts[beyond], shapely.box(*low[beyond].T, *np.maximum(low, high)[beyond].T)
        )
    shared = shapely.area(shapely.intersection(first, second))
    areas = np.maximum(shapely.area([first, second]), 1e-9)
    iou = shared / (areas.sum(0) - shared)
    alike = np.where(cut[i] & cut[j], shared > PIECES_MEET * areas.min(0), iou > SAME_IOU)
    same_class = boxes.classes[i] == boxes.classes[j]
    matched = np.flatnonzero(np.where(same_class, alike, iou > OTHER_CLASS_IOU))
    likelihood = iou * np.sqrt(boxes.scores[i] * boxes.scores[j])  # a faint double must not take a sure box's place
    return np.column_stack([i, j])[matched[np.argsort(-likelihood[matched], kind="stable")]]


def _group(matches: np.ndarray, views: np.ndarray) -> list[np.ndarray]:
    """Join matches in order, except where a group would hold two boxes of one tile."""
    groups = {index: {views[index].tobytes(): index} for index in np.unique(matches).tolist()}
    for i, j in matches.tolist():
        if groups[i].keys().isdisjoint(groups[j]):
            joined = groups[i] | groups[j]
            groups.update(dict.fromkeys(joined.values(), joined))
    return [np.array(sorted(group.values())) for index, group in groups.items() if index == min(group.values())]
