from dataclasses import replace

import numpy as np
import pytest
import shapely

from orsikit.tiling import bounds_of, tiles
from yolo_ext.boxes import Boxes, corners_around, corners_of
from yolo_ext.detection.decode import decode
from yolo_ext.detection.merge import Merged, add_large, merge
from yolo_ext.labels.records import Findings
from yolo_ext.labels.text import read_dota
from yolo_ext.scoring.matching import Matcher


def cut_and_merge(truth, size, *, tile, overlap, oriented, jitter=0.0):
    """What a detector gives that boxes whatever part of an object its tile shows, merged again."""
    random, parts, views = np.random.default_rng(0), [], []
    for window in tiles(*size, tile, overlap):
        view = bounds_of(window)
        visible = shapely.intersection(truth.polygons, shapely.box(*view))
        seen = shapely.area(visible) > 0
        corners = corners_around(visible[seen], oriented=oriented)
        for side in (corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]):
            shift, growth = random.normal(0, jitter, (2, len(corners), 1, 1))
            outward = np.sign(((corners - corners.mean(1, keepdims=True)) * side[:, None]).sum(2, keepdims=True))
            corners = corners + side[:, None] * (shift + outward * growth / 2)
        parts.append(Boxes.of(corners, truth.classes[seen], random.uniform(0.3, 1, len(corners))))
        views += [view] * len(corners)
    return merge(Boxes.join(parts), np.reshape(views, (-1, 4)), size, oriented=oriented).boxes


def horizontal(*bounds, name="ship", score=0.9):
    return Boxes.of(corners_of(bounds), name, score)


@pytest.mark.parametrize(("tile", "overlap"), [(640, 128), (1024, 200)])
@pytest.mark.parametrize("oriented", [False, True])
@pytest.mark.parametrize(("jitter", "iou"), [(0, 0.75), (0.04, 0.5)])
def test_dota_truth_comes_back_once_each(real_data, tile, overlap, oriented, jitter, iou):
    objects = found = returned = 0
    for path in [*real_data.glob("dota/labelTxt/*.txt"), *real_data.glob("dota-labels-only/*.txt")]:
        truth = read_dota(path, path.read_text(encoding="utf-8"), (), Findings()).boxes
        truth = Boxes.of(truth.moved(offset=100).corners, truth.classes)
        size = tuple(int(side) + 50 for side in truth.corners.max((0, 1)))
        merged = cut_and_merge(truth, size, tile=tile, overlap=overlap, oriented=oriented, jitter=jitter)
        expected = replace(truth, corners=corners_around(truth.polygons, oriented=oriented))
        objects, returned = objects + len(truth), returned + len(merged)
        found += Matcher(merged, expected).coco(iou)[1].sum()
    print(f"tile {tile}, oriented {oriented}, jitter {jitter}: {found} of {objects}, {returned - found} to spare")
    assert objects > 1000
    assert (found - (returned - found)) / objects >= 0.99  # every spare box counts against it


@pytest.mark.parametrize("oriented", [False, True])
def test_a_slanted_marina_across_seams_keeps_its_neighbours_apart(oriented):
    berths = [shapely.box(x, y, x + 9, y + 40) for x in range(120, 330, 10) for y in range(120, 330, 42)]
    ships = [shapely.affinity.rotate(berth, 30, origin=(230, 230)) for berth in berths]
    truth = Boxes.of(corners_around(ships, oriented=True), "ship")
    merged = cut_and_merge(truth, (460, 460), tile=128, overlap=52, oriented=oriented)
    assert len(merged) == len(truth)
    assert Matcher(merged, truth if oriented else truth.horizontal()).coco(0.9)[1].all()


def test_an_object_over_nine_tiles_comes_out_whole():
    merged = cut_and_merge(horizontal([20, 30, 270, 260]), (300, 300), tile=128, overlap=32, oriented=False)
    assert merged.bounds.tolist() == [[20, 30, 270, 260]]


def test_two_tiles_that_disagree_on_the_class_give_one_object():
    boxes = Boxes.join([horizontal([70, 10, 90, 30]), horizontal([70, 10, 90, 31], name="vehicle", score=0.4)])
    merged = merge(boxes, np.array([[0, 0, 100, 100], [50, 0, 150, 100]]), (150, 100), oriented=False).boxes
    assert (merged.classes.tolist(), merged.scores.tolist()) == (["ship"], [0.9])


def test_a_large_object_replaces_its_parts_but_not_small_neighbours():
    fine = Merged(horizontal([0, 0, 400, 200], [500, 0, 560, 200], [700, 10, 720, 20]), np.array([False, True, False]))
    assert add_large(fine, horizontal([0, 0, 900, 200])).bounds.tolist() == [[700, 10, 720, 20], [0, 0, 900, 200]]
    assert add_large(fine, horizontal([0, 0, 900, 200], score=0.3)).bounds.tolist() == fine.boxes.bounds.tolist()


@pytest.mark.parametrize("twin", [(44, 12, 34), (44, 12, 214), (12, 44, 124)])
def test_rotated_boxes_vote_for_a_rectangle_however_their_angles_are_coded(twin):
    columns = [[100, 50, 40, 10, 0.8, np.radians(26)], [102, 50, *twin[:2], 0.8, np.radians(twin[2])]]
    boxes = decode(np.transpose(columns), ("ship",), 0.25)
    assert boxes.corners.mean(1).tolist() == [pytest.approx([101, 50])]
    assert (boxes.lengths[0], boxes.areas[0]) == pytest.approx((42, 42 * 11))
    assert boxes.angles[0] == pytest.approx(150, abs=0.3)


def test_decoding_suppresses_doubles_and_has_no_cap():
    x, y = np.mgrid[:60, :60].reshape(2, -1) * 10.0
    best = np.stack([x, y, *np.full((2, 3600), 8), np.zeros(3600), np.full(3600, 0.9)])
    doubles, faint = best + np.c_[[1, 0, 0, 0, 0, -0.1]], best + np.c_[[5, 5, 0, 0, 0, -0.7]]
    boxes = decode(np.hstack([doubles, best, faint]), ("ship", "vehicle"), 0.25)
    assert (len(boxes), set(boxes.classes), set(boxes.scores)) == (3600, {"vehicle"}, {0.9})
    vote = 0.8**2 / (0.8**2 + 0.9**2)
    assert boxes.bounds[1].tolist() == pytest.approx([vote - 4, 6, vote + 4, 14])


def test_an_angle_turns_a_box_from_x_towards_y():
    boxes = decode(np.array([[50], [50], [20], [10], [0.9], [np.arctan2(3, 4)]]), ("ship",), 0.25)
    assert boxes.corners[0] == pytest.approx(np.array([[45, 40], [61, 52], [55, 60], [39, 48]]))
