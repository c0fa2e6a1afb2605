"""Turn the head's output for one tile into boxes, with no cap on their number and no time limit."""

from collections.abc import Sequence

import numpy as np
import shapely

from yolo_ext.boxes import Boxes, corners_of

# Above these IoUs two boxes are one object. Horizontal boxes of slanted neighbours overlap, oriented ones hardly do.
HORIZONTAL_IOU = 0.6
ORIENTED_IOU = 0.4
OTHER_CLASS_IOU = 0.8


def decode(output: np.ndarray, classes: Sequence[str], threshold: float) -> Boxes:
    """One box for each object that scores at least `threshold`, best first.

    `output` has a column for each anchor: centre x and y, width, height, the classes' scores and, from an oriented
    model, an angle in radians.
    """
    scores = output[4 : 4 + len(classes)]
    wanted = np.flatnonzero(scores.max(0) >= threshold)
    found, scores = output[:, wanted].T.astype(float), scores[:, wanted]
    corners = corners_of(np.hstack([-found[:, 2:4], found[:, 2:4]]) / 2)
    oriented = len(output) > 4 + len(classes)
    if oriented:
        cos, sin = np.cos(found[:, -1]), np.sin(found[:, -1])
        corners = corners @ np.stack([cos, sin, -sin, cos], 1).reshape(-1, 2, 2)
    boxes = Boxes.of(corners + found[:, None, :2], np.array(classes)[scores.argmax(0)], scores.max(0))
    return _suppress(boxes, found[:, 2] * found[:, 3], oriented)


def _suppress(boxes: Boxes, areas: np.ndarray, oriented: bool) -> Boxes:
    """Greedy non-maximum suppression, in memory linear in the number of boxes."""
    order = np.argsort(-boxes.scores, kind="stable")
    order = order[np.isfinite(boxes.corners[order]).all((1, 2)) & (areas[order] > 0)]
    boxes, areas = boxes[order], areas[order]
    left, top, right, bottom = boxes.bounds.T.copy()
    polygons = shapely.polygons(boxes.corners) if oriented else None
    alive = np.ones(len(boxes), bool)
    for best in range(len(boxes)):
        if not alive[best]:
            continue
        rest = slice(best + 1, None)
        width = np.minimum(right[rest], right[best]) - np.maximum(left[rest], left[best])
        height = np.minimum(bottom[rest], bottom[best]) - np.maximum(top[rest], top[best])
        near = np.flatnonzero(alive[rest] & (width > 0) & (height > 0))
        shared, near = width[near] * height[near], near + best + 1
        if polygons is not None:
            shared = shapely.area(shapely.intersection(polygons[best], polygons[near]))
        same_class = boxes.classes[near] == boxes.classes[best]
        limit = np.where(same_class, ORIENTED_IOU if oriented else HORIZONTAL_IOU, OTHER_CLASS_IOU)
        alive[near] = shared <= limit * (areas[near] + areas[best] - shared)
    return boxes[alive]
