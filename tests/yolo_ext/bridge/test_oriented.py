import math
import random
import shutil

import cv2
import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils.ops import xywhr2xyxyxyxy

from orsikit.errors import OrsiError
from orsikit.runtime import Compute
from yolo_ext.bridge.side_effects import no_side_effects
from yolo_ext.nn.head import decode_boxes, encode_angles
from yolo_ext.predict import predict
from yolo_ext.training.aerial import AerialDataset, _cut_rectangles
from yolo_ext.training.appearance import _blacken_ground
from yolo_ext.training.loss import PhaseLoss, _assign
from yolo_ext.weights import load_predictor


def bar(degrees, centre=(32, 32)):
    """A 64 px picture of a red bar of 30 x 8 px, and its corners."""
    pixels, corners = np.zeros((64, 64, 3), np.uint8), cv2.boxPoints((centre, (30, 8), degrees))
    cv2.fillConvexPoly(pixels, np.rint((corners - 0.5) * 16).astype(np.int32), (255, 0, 0), cv2.LINE_AA, 4)
    return pixels, corners


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    root = tmp_path_factory.mktemp("bars")
    for kind in ("images", "labels"):
        (root / kind).mkdir()
    for index in range(8):
        pixels, corners = bar(5 * index)
        cv2.imwrite(str(root / "images" / f"{index}.png"), pixels[..., ::-1])
        (root / "labels" / f"{index}.txt").write_text(f"0 {' '.join(map(str, corners.ravel() / 64))}", encoding="utf-8")
    (root / "data.yaml").write_text("train: images\nval: images\nnames: [bar]\n", encoding="utf-8")
    return root / "data.yaml"


def decoded(angle_codes):
    codes = torch.cat([torch.tensor([0.5, -1, math.log(5), math.log(2)]).expand(len(angle_codes), 4), angle_codes], 1)
    return decode_boxes(codes.T, torch.full((2, 1), 3.0), torch.full((1, 1), 4.0)).T


def test_every_angle_survives_its_code_and_neighbours_have_neighbouring_codes():
    angles = torch.arange(-44.5, 135).deg2rad()
    boxes = torch.cat([torch.tensor([14.0, 8, 20, 8]).expand(len(angles), 4), angles[:, None]], 1)
    codes = encode_angles(boxes)
    torch.testing.assert_close(decoded(codes), boxes)
    assert (codes - codes.roll(1, 0)).norm(dim=1).max() < 0.08  # from 134.5 to -44.5 degrees too


def test_an_object_without_a_direction_gets_a_horizontal_box():
    assert decoded(torch.tensor([[0, 0, 0, 0], [0.01, 0, -0.1, 0.1]]))[:, 4].tolist() == [0, 0]


def test_upright_squares_turns_only_squares_level():
    codes = torch.tensor([[0, 0, 1, 1, 0, 0, -0.5, 0.866], [0, 0, 2, 1, 0.5, 0.866, -0.5, 0.866]]).T
    for upright, degrees in ((False, [30, 30]), (True, [0, 30])):
        angles = decode_boxes(codes, torch.zeros(2, 1), torch.ones(1, 1), upright)[4]
        assert angles.rad2deg().tolist() == pytest.approx(degrees, abs=0.01)


def test_an_anchor_goes_to_the_object_that_it_overlaps_most_within_its_own_image():
    cells, overlaps = torch.arange(10).repeat(3, 1), torch.zeros(3, 10)
    overlaps[0, :2], overlaps[1, 1:3], overlaps[2, 1] = torch.tensor([0.8, 0.5]), torch.tensor([0.9, 0.6]), 0.3
    cells, targets = _assign(cells, torch.tensor([[0], [0], [10]]), overlaps, torch.ones(3, 10))
    assert [sorted(row[scores > 0].tolist()) for row, scores in zip(cells, targets, strict=True)] == [[0], [1, 2], [1]]
    assert targets.amax(1).tolist() == pytest.approx([0.8, 0.9, 0.3])


def test_empty_ground_only_lowers_the_scores():
    outputs = {"codes": torch.zeros(1, 8, 4), "scores": torch.zeros(1, 2, 4), "feats": [torch.zeros(1, 1, 2, 2)]}
    empty = {"bboxes": torch.zeros(0, 5), "cls": torch.zeros(0, 1), "batch_idx": torch.zeros(0)}
    losses, _ = PhaseLoss(torch.tensor([4.0]), get_cfg(overrides={"cls": 1.0}))(outputs, empty)
    assert losses.tolist() == pytest.approx([0, 8 * math.log(2), 0])


def test_turned_and_cut_crops_keep_tight_boxes(bars):
    random.seed(0), np.random.seed(0)
    hyp = get_cfg(overrides={"degrees": 45, "mosaic": 1.0, "scale": [0.9, 1.5], "hsv_s": 0.0, "hsv_v": 0.0})
    with no_side_effects():
        data = check_det_dataset(bars)
        dataset = AerialDataset(img_path=data["train"], imgsz=96, hyp=hyp, data=data, task="obb")
    filled, angles = [], []
    for sample in (dataset[index] for index in range(64)):
        red, green, _ = sample["img"].numpy().astype(int)
        angles += sample["bboxes"][:, 4].tolist()
        for corners in xywhr2xyxyxyxy(sample["bboxes"] * torch.tensor([96, 96, 96, 96, 1])).numpy():
            inside = cv2.fillConvexPoly(np.zeros((96, 96)), np.rint((corners - 0.5) * 16).astype(np.int32), 1, shift=4)
            filled.append((red - green > 10)[inside > 0].mean())
    assert np.median(filled) > 0.95 and min(filled) > 0.5
    assert np.histogram(np.degrees(angles), 6, (-45, 135))[0].min() > len(angles) / 12


def test_a_cut_outline_is_labelled_by_what_shows_of_it():
    plane = np.array([(-30, 18), (-12, 18), (-12, 0), (-8, 0), (-8, 18), (10, 18), (10, 22), (-30, 22)], float)
    rectangle = np.array([(-30, 0), (10, 0), (10, 22), (-30, 22)], float)
    corners, kept = _cut_rectangles(rectangle[None].copy(), np.array([64, 64]), lambda _: plane)
    assert kept.tolist() == [True]
    assert [*corners[0].min(0), *corners[0].max(0)] == pytest.approx([0, 18, 10, 22], abs=1e-3)  # the wing's tip
    moved = rectangle - (3, 0)  # as much of a bare rectangle might be empty ground
    assert _cut_rectangles(moved[None].copy(), np.array([64, 64]), lambda _: moved)[1].tolist() == [False]


def test_blackened_ground_leaves_cars_bright():
    pixels = np.full((64, 64, 3), 120, np.uint8)
    pixels[8:16, 8:24] = 240
    blackened = _blacken_ground(pixels)
    assert blackened[40, 40].max() < 30 and blackened[10, 10].min() >= 190


def test_horizontal_labels_for_a_rotated_model_name_the_remedy(brief, bars, tmp_path):
    data = shutil.copytree(bars.parent, tmp_path / "data", ignore=shutil.ignore_patterns("*.cache")) / bars.name
    for label in data.parent.glob("labels/**/*.txt"):
        label.write_text("0 0.5 0.5 0.2 0.2\n", encoding="utf-8")
    with pytest.raises(OrsiError, match="prepare the data with --oriented"):
        YOLO("esf-mnet-dota.pt").train(**brief | {"data": str(data)}, save_dir=str(tmp_path / "run"))


def test_the_head_learns_thin_boxes_at_every_heading_and_exports(tiny, brief, bars, tmp_path):
    file = tmp_path / "phase.yaml"
    file.write_text(f"base: {tiny}\nrows: {{11: [[10, 4, 9], 1, PhaseOBB, [nc]]}}", encoding="utf-8")
    short = {"data": str(bars), "epochs": 30, "batch": 8, "nbs": 8, "lr0": 0.01, "scale": 0.1, "mosaic": 0.0}
    YOLO(file).train(cfg="esf-mnet-dota.yaml", **brief | short, val=False, save_dir=str(tmp_path))
    for degrees in (0, 44, 46, 90, 134, 136):
        boxes = predict(bar(degrees)[0], weights=tmp_path, threshold=0.3, compute=Compute("cpu", "torch")).data
        (found,), true = boxes.polygons, boxes.of(bar(degrees)[1], "bar").polygons[0]
        assert (found & true).area / (found | true).area > 0.6, degrees
    pixels = bar(30)[0][None]
    expected = load_predictor(tmp_path, Compute("cpu", "torch"))(pixels)
    np.testing.assert_allclose(load_predictor(tmp_path, Compute("cpu", "openvino"))(pixels), expected, atol=1e-3)
