"""Turn the head's output for one tile into boxes, with no cap on their number and no time limit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orsikit.runtime.flips import FLIPS
from yolo_ext.boxes import Boxes, corners_of, shared_areas, turned

# Above these IoUs two boxes are one object. Horizontal boxes of slanted neighbours overlap, oriented ones hardly do.
HORIZONTAL_IOU = 0.6
ORIENTED_IOU = 0.3
OTHER_CLASS_IOU = 0.6  # a pitch inside its running track has about 0.45
LEADERS = 96  # the best boxes that are left, which one round of suppression settles
ROUNDING = 1e-6  # square pixels


def decode(output: np.ndarray, classes: Sequence[str], threshold: float, iou: float | None = None) -> Boxes:
    """One box for each object that scores at least `threshold`, best first.

    It has the score and class of the best candidate, and the mean place and shape of all those that this suppresses.

    Args:
        output: A column for each anchor: centre x and y, width, height, the classes' scores and, from an oriented
            model, an angle in radians.
        classes: The names of the scores.
        threshold: The lowest score that counts.
        iou: The overlap above which two boxes of one class are one object.

    Returns:
        Boxes in the tile's pixels.
    """
    scores = output[4 : 4 + len(classes)]
    wanted = np.flatnonzero(scores.max(0) >= threshold)
    found, scores = output[:, wanted].T.astype(float), scores[:, wanted]
    oriented = len(output) > 4 + len(classes)
    corners = _rectangles(found[:, :2], found[:, 2:4], found[:, -1] if oriented else np.zeros(len(found)))
    boxes = Boxes.of(corners, np.array(classes)[scores.argmax(0)], scores.max(0))
    boxes = boxes[np.isfinite(boxes.corners).all((1, 2)) & (found[:, 2:4] > 0).all(1)]
    boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
    return _voted(boxes, _suppressors(boxes, oriented, iou))


def decode_flips(
    outputs: Sequence[np.ndarray], size: tuple[int, int], classes: Sequence[str], threshold: float, iou: float | None
) -> Boxes:
    """`decode` for the outputs of an input of `size` (width, height) under each of `FLIPS`.

    An object's score is its mean over the views, and its box the weighted mean of theirs.

    Args:
        outputs: One for each flip, as `decode` takes it.
        size: Of the padded input, in pixels.
        classes: The names of the scores.
        threshold: The lowest mean score that counts.
        iou: As for `decode`.

    Returns:
        Boxes in the unflipped tile's pixels, best first.
    """
    oriented, views = len(outputs[0]) > 4 + len(classes), []
    for output, signs in zip(outputs, FLIPS, strict=True):
        output = output.copy()
        for axis, sign in enumerate(signs):
            output[axis] = output[axis] if sign > 0 else size[axis] - output[axis]
        if oriented:
            output[-1] *= signs[0] * signs[1]
        views.append(decode(output, classes, threshold / 2, iou))
    boxes, view = Boxes.join(views), np.repeat(np.arange(len(views)), list(map(len, views)))
    order = np.argsort(-boxes.scores, kind="stable")
    boxes, view = boxes[order], view[order]
    best = _suppressors(boxes, oriented, iou)
    votes = np.zeros((len(boxes), len(views)))
    np.maximum.at(votes, (best, view), boxes.scores)
    fused = replace(_voted(boxes, best), scores=votes.mean(1)[np.unique(best)])
    fused = fused[fused.scores >= threshold]
    return fused[np.argsort(-fused.scores, kind="stable")]


def _voted(boxes: Boxes, best: np.ndarray) -> Boxes:
    """The boxes that `_suppressors` keeps, each as the mean of its group, weighted by squared score (box voting)."""
    kept, group = np.unique(best, return_inverse=True)
    # Two boxes may start an object's corners at different ends.
    turns = np.stack([np.roll(boxes.corners, turn, 1) for turn in range(4)])
    corners = turns[np.square(turns - boxes.corners[best]).sum((2, 3)).argmin(0), np.arange(len(boxes))]
    sides = np.diff(corners[:, :3], axis=1)
    heading = sides[:, 0] + sides[:, 1, ::-1] * (1, -1)
    weights = np.square(boxes.scores) + 1e-12
    means = np.zeros((len(kept), 3, 2))
    np.add.at(
        means, group, np.stack([corners.mean(1), np.linalg.norm(sides, axis=2), heading], 1) * weights[:, None, None]
    )
    centres, sizes, heading = (means / np.bincount(group, weights)[:, None, None]).transpose(1, 0, 2)
    return replace(boxes[kept], corners=_rectangles(centres, sizes, np.arctan2(heading[:, 1], heading[:, 0])))


def _rectangles(centres: np.ndarray, sizes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """N x 4 x 2 corners from N x 2 centres, N x 2 widths and heights, and N angles in radians."""
    return turned(corners_of(np.hstack([centres - sizes / 2, centres + sizes / 2])), angles)


def _suppressors(boxes: Boxes, oriented: bool, iou: float | None) -> np.ndarray:
    """Greedy non-maximum suppression of boxes that come best first: for each, the index of the one kept in its place.

    It takes memory linear in the number of boxes.
    """
    iou = (ORIENTED_IOU if oriented else HORIZONTAL_IOU) if iou is None else iou
    (left, top, right, bottom), areas = boxes.bounds.T.copy(), boxes.areas
    classes, kept = np.unique(boxes.classes, return_inverse=True)[1], np.arange(len(boxes))

    def twins(better: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that are one object, in the order of `better`."""
        i = better[:, None]
        near = (left[others] < right[i]) & (right[others] > left[i]) & (top[others] < bottom[i])
        rows, columns = np.nonzero(near & (bottom[others] > top[i]) & (others > i))
        i, j = better[rows], others[columns]
        shared = shared_areas(boxes.corners[i], boxes.corners[j])
        limit = np.where(classes[i] == classes[j], iou, max(iou, OTHER_CLASS_IOU))
        same = shared > limit * (areas[i] + areas[j] - shared) + ROUNDING
        return i[same], j[same]

    rest = kept.copy()
    while len(rest):
        leaders, rest = rest[:LEADERS], rest[LEADERS:]
        for better, other in np.transpose(twins(leaders, leaders)).tolist():
            if kept[better] == better and kept[other] == other:
                kept[other] = better
        better, others = twins(leaders[kept[leaders] == leaders], rest)
        np.minimum.at(kept, others, better)
        rest = rest[kept[rest] == rest]
    return kept
