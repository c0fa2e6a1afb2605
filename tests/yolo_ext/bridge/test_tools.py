import csv
import shutil
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionValidator

from orsikit.errors import OrsiError
from orsikit.runtime import Compute
from orsikit.scene import Reading, open_scene
from orsikit.training import Budget
from yolo_ext import reproduce
from yolo_ext.bridge.loading import open_checkpoint
from yolo_ext.heatmap import heatmap, layer_heat
from yolo_ext.publish import publish
from yolo_ext.published import published_figures
from yolo_ext.training.experiment import DetectorExperiment
from yolo_ext.weights import load_network, load_predictor

PIXELS = np.zeros((1, 64, 96, 3), np.uint8)
PIXELS[0, 20:36, 10:26, 0] = 255  # a red square


@pytest.mark.parametrize("runtime", ["torch", "onnx", "openvino"])
def test_each_runtime_finds_the_square(trained, runtime):
    rows = load_predictor(trained, Compute("cpu", runtime))(PIXELS)
    np.testing.assert_allclose(rows, load_predictor(trained, Compute("cpu", "torch"))(PIXELS), atol=1e-3)
    assert rows[0, :4, rows[0, 4].argmax()] == pytest.approx([18, 28, 16, 16], abs=3)


@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_exports_carry_the_settings_and_give_the_same_rows(trained, tmp_path, kind):
    file = shutil.copy(trained / "weights" / "best.pt", tmp_path)
    exported = load_predictor(YOLO(file).export(format=kind, dynamic=True))
    original = load_predictor(file, Compute("cpu", "torch"))
    assert exported.info == original.info
    np.testing.assert_allclose(exported(PIXELS), original(PIXELS), atol=1e-3)


def test_an_export_with_its_own_nms_is_not_misread(trained, tmp_path):
    exported = YOLO(shutil.copy(trained / "weights" / "best.pt", tmp_path)).export(format="onnx", nms=True)
    with pytest.raises(OrsiError, match="no orsikit settings"):
        load_predictor(exported)(PIXELS)


def test_int8_is_never_calibrated_on_a_download(trained):
    with pytest.raises(OrsiError, match="give data="):
        YOLO(trained / "weights" / "best.pt").export(format="openvino", quantize=8)


def test_a_stock_end_to_end_checkpoint_gives_rows_before_nms(tmp_path):
    YOLO("yolo26n.yaml").save(tmp_path / "stock.pt")
    predictor = load_predictor(tmp_path / "stock.pt", Compute("cpu", "torch"))
    assert (predictor(PIXELS).shape, predictor.info.threshold) == ((1, 84, 126), 0.25)


def test_wrong_weights_are_named(trained, tmp_path):
    (tmp_path / "cut.pt").write_bytes((trained / "weights" / "best.pt").read_bytes()[:5000])
    torch.save({"layer.weight": torch.zeros(1)}, tmp_path / "state.pt")
    YOLO("yolo11n-cls.yaml").save(tmp_path / "classifier.pt")
    (tmp_path / "map.safetensors").touch()
    messages = {"cut.pt": "damaged", "state.pt": "not from", "classifier.pt": "not a YOLO model for", ".": "neither"}
    for name, message in (messages | {"map.safetensors": "not a detector's", "absent.pt": "no such"}).items():
        with pytest.raises(OrsiError, match=message):
            load_predictor(tmp_path / name, Compute("cpu", "torch"))(PIXELS)


def test_published_weights_hold_no_path_and_the_same_network(trained, tmp_path):
    file = publish(trained, out=tmp_path / "shared.pt", size=96)
    assert trained.parent.name.encode() not in zipfile.ZipFile(file).read("archive/data.pkl")
    (network, info), (original, original_info) = load_network(file), load_network(trained / "weights" / "best.pt")
    assert info == replace(original_info, size=96)
    torch.testing.assert_close(network.state_dict(), original.state_dict(), atol=0, rtol=0)
    with pytest.raises(OrsiError, match="give data="):
        YOLO(file).val()


def test_weights_published_with_a_size_off_the_stride_compile(tiny, tmp_path):
    YOLO(tiny).save(tmp_path / "new.pt")
    file = publish(tmp_path / "new.pt", out=tmp_path / "shared.pt", size=100)
    compiled, eager = (load_predictor(file, Compute("cpu", runtime)) for runtime in ("onnx", "torch"))
    assert compiled.info.size == 100
    np.testing.assert_allclose(compiled(PIXELS), eager(PIXELS), atol=1e-3)
    with pytest.raises(OrsiError, match="--size must be at least 32"):
        publish(file, out=tmp_path / "other.pt", size=8)


@pytest.mark.parametrize(("gsd", "side"), [(0.05, 25), (0.15, 100), (30, 100)])
def test_scenes_far_finer_than_the_finest_are_shrunk_and_none_is_enlarged(trained, tmp_path, gsd, side):
    info = load_network(publish(trained, out=tmp_path / "shared.pt", finest=0.2))[1]
    with open_scene(np.full((100, 100, 3), 90, np.uint8), Reading(gsd=gsd), info) as scene:
        assert scene.grid.shape == (side, side)
    with pytest.raises(OrsiError, match="--finest is 0"):
        publish(trained, out=tmp_path / "other.pt", finest=0)


def test_heat_lies_on_the_object_at_any_size(trained):
    network, _ = load_network(trained / "weights" / "best.pt")
    heats = layer_heat(network, PIXELS[0, :50, :75], [1, "2.attention"])
    assert list(heats) == ["1: Conv, stride 4", "2.attention: CoordAttention, stride 4"]
    for heat in heats.values():
        row, column = np.unravel_index(heat.argmax(), (50, 75))
        assert heat.shape == (50, 75) and 16 <= row < 42 and 6 <= column < 32
    for layer, message in {"12": "no layer 12; give 0 to 10", "11": "no feature map"}.items():
        with pytest.raises(OrsiError, match=message):
            layer_heat(network, PIXELS[0], [layer])


def test_heatmap_draws_a_row_for_each_model(trained, tmp_path):
    cv2.imwrite(str(image := tmp_path / "image.png"), PIXELS[0])
    sheet = heatmap(image, out=tmp_path / "heat.png", weights=[trained, trained])
    assert cv2.imread(str(sheet)).shape == (2 * (320 + 36), 4 * (480 + 10), 3)
    with pytest.raises(OrsiError, match="would replace the input"):
        heatmap(image, out=image, weights=[trained], overwrite=True)
    with pytest.raises(OrsiError, match="--size must be at least 32"):
        heatmap(image, out=tmp_path / "small.png", weights=[trained], size=-5)


def test_reproduce_tables_each_row_and_continues(tiny, trained, squares, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reproduce, "ROWS", (str(tiny),))
    budget = Budget(models=(str(trained / "weights" / "best.pt"),), seeds=(3,), epochs=0.5, batch=4, size=64)
    table = reproduce.reproduce(data=squares, out=tmp_path, budget=budget)
    assert capsys.readouterr().out == ""
    scratch, tuned = table.rows
    assert tuned["mAP50"] > 0.5 > scratch["mAP50"]
    assert tuned["mAP50"] == pytest.approx((tuned["AP red"] + tuned["AP 绿"]) / 2)
    assert "seed: 3" in next(tmp_path.glob("runs/tiny*/args.yaml")).read_text(encoding="utf-8")
    assert "epochs is 0.5, not 300" in (tmp_path / "table.md").read_text(encoding="utf-8")
    with (tmp_path / "classes" / "table.csv").open(encoding="utf-8-sig") as file:
        assert float(list(csv.DictReader(file))[1]["AP red"]) == tuned["AP red"]

    monkeypatch.setattr(DetectorExperiment, "scores", lambda *_: pytest.fail("trained again"))
    assert reproduce.reproduce(data=squares, out=tmp_path, budget=budget) == table
    with pytest.raises(OrsiError, match="other settings"):
        reproduce.reproduce(data=squares, out=tmp_path, budget=Budget(epochs=1))


def test_a_named_row_alone_trains_and_validates_as_seldom_as_asked(tiny, squares, tmp_path, monkeypatch):
    validated = []

    def validate(trainer):
        validated.append(trainer.epoch + 1)
        trainer.best_fitness = 1.0
        return trainer.metrics, 1 / len(validated)

    def note_best(trainer):
        best.append(open_checkpoint(trainer.best)[1]["epoch"] + 1)

    best = []
    monkeypatch.setattr("yolo_ext.training.trainer.SAVE_SECONDS", 0)
    monkeypatch.setattr("yolo_ext.training.trainer.BoxTrainer.validate", validate)
    monkeypatch.setattr("yolo_ext.training.experiment.RowTrainer.final_eval", note_best)
    budget = Budget(config="scratch", rows=(str(tiny),), epochs=4, size=64, validations=2, workers=0)
    (row,) = reproduce.reproduce(data=squares, out=tmp_path, budget=budget).rows
    assert (validated, best) == ([2, 4], [2])
    assert row["FPS"] > 0


def test_a_row_trained_on_crops_is_scored_on_whole_images_few_at_a_time(trained, squares, tmp_path, monkeypatch):
    shapes, preprocess = set(), DetectionValidator.preprocess

    def note(validator, batch):
        shapes.add((validator.training, len(batch["img"]), validator.dataloader.dataset.imgsz))
        return preprocess(validator, batch)

    monkeypatch.setattr(DetectionValidator, "preprocess", note)
    rows = (str(trained / "weights" / "best.pt"),)
    budget = Budget(config="scratch", rows=rows, epochs=0.25, size=32, batch=4, workers=0)
    reproduce.reproduce(data=squares, out=tmp_path, budget=budget)
    assert shapes == {(True, 2, 64), (False, 1, 64)}  # Ultralytics doubles the batch during training


@pytest.mark.parametrize("title", ["DOTA", "NWPU VHR-10"])
@pytest.mark.parametrize("model", ["yolov5s.yaml", "yolov7.yaml", "esf-mnet.yaml"])
def test_the_papers_class_figures_have_our_names_and_average_to_its_totals(title, model):
    from orsikit.dataset.descriptions import known_descriptions

    (described,) = (entry for entry in known_descriptions().values() if entry.title == title)
    figures = published_figures(model, title)
    for names, mean in (
        (described.classes, figures["mAP50"]),
        (described.small_classes, figures["AP small classes"]),
    ):
        assert np.mean([figures[f"AP {name}"] for name in names]) == pytest.approx(mean, abs=0.002)
