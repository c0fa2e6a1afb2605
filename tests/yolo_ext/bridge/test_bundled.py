import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.cfg import entrypoint

from yolo_ext.evaluate import evaluate
from yolo_ext.predict import predict
from yolo_ext.training.suggest import training_command
from yolo_ext.weights import find_weights, load_network


@pytest.mark.parametrize(
    ("name", "title", "classes", "task"),
    [("esf-mnet-lite", "NWPU VHR-10", 10, "detect"), ("esf-mnet-dota", "iSAID tiles", 15, "obb")],
)
def test_a_bundled_file_opens_by_name_and_is_small_and_free_of_paths(name, title, classes, task):
    file = find_weights(name)
    network, info = load_network(file)
    assert file == find_weights(f"{name}.pt") and (file == find_weights(None)) == (name == "esf-mnet-dota")
    assert file.stat().st_size <= 10e6 and sum(p.numel() for p in network.parameters()) <= 5e6
    assert (info.model, info.trained_on, info.size, len(info.classes), network.task) == (
        name,
        title,
        640,
        classes,
        task,
    )
    assert info.gsd == ((0.08, 2.0) if name == "esf-mnet-lite" else (0.18, np.inf))
    with zipfile.ZipFile(file) as archive:
        pickled = archive.read(next(entry for entry in archive.namelist() if entry.endswith("/data.pkl")))
    assert not any(part in pickled for part in (b"data.yaml", b"/weights", b"timm.", b"optimizer"))


def test_the_default_detector_finds_dotas_boats_and_buses(real_data, tmp_path):
    predict(real_data / "dota" / "images", out=tmp_path / "boxes.json")
    scores = evaluate(pred=tmp_path / "boxes.json", truth=real_data / "dota").scores
    assert (
        min(scores[f"{score}/{name}"] for score in ("precision", "recall") for name in ("ship", "large-vehicle")) > 0.85
    )


def test_cars_on_black_asphalt_in_longitude_and_latitude_are_not_ships(real_data):
    counts = predict(real_data / "geotiff" / "cars-lonlat.tif").summary.counts
    assert counts["small-vehicle"] > 400 and counts.get("ship", 0) < 10


def test_the_lite_detector_finds_nwpus_objects(real_data, tmp_path):
    root = real_data / "nwpu-vhr10"
    names = [name for name in (root / "val.txt").read_text(encoding="utf-8").splitlines() if "positive" in name][::12]
    for name in names:
        for file in (Path(name), Path("ground truth", Path(name).stem + ".txt")):
            (tmp_path / "set" / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / file, tmp_path / "set" / file)
    predict(tmp_path / "set" / "positive image set", weights="esf-mnet-lite.pt", out=tmp_path / "boxes.json")
    assert evaluate(pred=tmp_path / "boxes.json", truth=tmp_path / "set").scores["f1"] > 0.8


@pytest.mark.parametrize("oriented", [False, True])
def test_the_printed_command_fine_tunes_the_default_detector(oriented, squares, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("yolo_ext.training.imagenet.load_imagenet", None)  # a checkpoint needs no download
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    command = training_command(np.array([16.0] * 50), 8, oriented=oriented)
    assert "imgsz=160 " in command and "time=0.06 " in command
    entrypoint(f"{command}{squares} time=0.0002 imgsz=64 save_dir=run")
    tuned, default = (load_network(find_weights(name))[0] for name in ("run", None))
    assert (tuned.task, tuned.names) == ("obb" if oriented else "detect", {0: "red", 1: "绿"})
    torch.testing.assert_close(tuned.model[5].state_dict(), default.model[5].state_dict())  # a frozen layer


def test_its_bare_name_predicts_exports_here_and_fine_tunes_to_other_classes(brief, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("yolo_ext.training.imagenet.load_imagenet", None)  # a checkpoint needs no download
    (result,) = YOLO("esf-mnet-lite.pt").predict(np.full((70, 100, 3), 90, np.uint8), imgsz=100)
    assert len(result.boxes) == 0 and result.names[1] == "ship"
    assert YOLO("esf-mnet-lite.pt").export(format="torchscript", imgsz=32) == "esf-mnet-lite.torchscript"

    model = YOLO("esf-mnet-lite.pt")
    before = model.model.model[13].merge.conv.weight.clone()
    model.train(**brief, save_dir="run")
    assert model.names == {0: "red", 1: "绿"}
    torch.testing.assert_close(model.model.model[13].merge.conv.weight, before, atol=0.01, rtol=0)
