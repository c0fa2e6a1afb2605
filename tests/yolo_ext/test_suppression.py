"""The closed-form overlap of rectangles and suppression in rounds, against Shapely and the plain greedy loop."""

import numpy as np
import pytest
import shapely

from yolo_ext.boxes import Boxes, corners_of, shared_areas, turned
from yolo_ext.detection import decode


def rectangles(count, seed, spread, step):
    """With a `step`, on a lattice and at multiples of 45 degrees, so that many edges coincide."""
    random = np.random.default_rng(seed)
    values = random.uniform((0, 0, 2, 2, 0), (spread, spread, 12, 12, 8), (count, 5))
    values = values.round() if step else values
    bounds = np.hstack([values[:, :2], values[:, :2] + values[:, 2:4]])
    return turned(corners_of(bounds), values[:, 4] * np.pi / 4)


@pytest.mark.parametrize("step", [False, True])
def test_shared_areas_are_shapelys(step):
    first, second = rectangles(3000, 0, 6, step), rectangles(3000, 1, 6, step)
    second[:100], second[100:200] = first[:100], second[100:200, ::-1]
    expected = shapely.area(shapely.intersection(shapely.polygons(first), shapely.polygons(second), grid_size=1e-9))
    np.testing.assert_allclose(shared_areas(first, second), expected, atol=1e-4)


def test_rounds_give_what_the_greedy_loop_gives():
    boxes = Boxes.of(rectangles(400, 2, 60, False), np.random.default_rng(0).choice(["car", "van"], 400))
    polygons, expected = boxes.polygons, np.arange(400)
    for best in range(400):
        if expected[best] == best:
            shared = shapely.area(shapely.intersection(polygons[best], polygons))
            limit = np.where(boxes.classes == boxes.classes[best], 0.3, 0.6)
            same = shared / (boxes.areas + boxes.areas[best] - shared) > limit
            expected[same & (expected == np.arange(400)) & (expected > best)] = best
    kept = np.unique(expected)
    assert decode.LEADERS < len(kept) < 350

    scores, centres, sides = np.linspace(0.9, 0.5, 400), boxes.corners.mean(1), np.diff(boxes.corners[:, :3], axis=1)
    by_class, angles = scores * (boxes.classes == np.array([["car"], ["van"]])), np.arctan2(*sides[:, 0].T[::-1])
    found = decode.decode(
        np.vstack([centres.T, np.linalg.norm(sides, axis=2).T, by_class, angles]), ["car", "van"], 0.1
    )
    np.testing.assert_array_equal(found.scores, scores[kept])
    voted = [np.average(centres[expected == best], 0, scores[expected == best] ** 2) for best in kept]
    np.testing.assert_allclose(found.corners.mean(1), voted)
