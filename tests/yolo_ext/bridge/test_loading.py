import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.nn import tasks

from orsikit.errors import OrsiError
from orsikit.runtime import Compute
from orsikit.training import Budget
from yolo_ext.heatmap import heatmap
from yolo_ext.predict import predict
from yolo_ext.publish import publish
from yolo_ext.reproduce import reproduce
from yolo_ext.training.experiment import own_code

PIXELS = np.full((64, 64, 3), 90, np.uint8)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("yolo_ext.reproduce.ROWS", ())
    cv2.imwrite("photo.png", PIXELS)


@pytest.mark.parametrize("model", ["esf-mnet-n.yaml", "yolo11n.yaml"])
def test_no_command_runs_code_from_a_checkpoint(model, squares):
    torch.save({"model": YOLO(model).model, "note": MakesAFolder()}, "stranger.pt")
    for command in (
        lambda: predict(PIXELS, weights="stranger.pt"),
        lambda: publish("stranger.pt", out="copy.pt"),
        lambda: heatmap("photo.png", weights=["stranger.pt"], out="heat.png"),
        lambda: reproduce(data=squares, budget=Budget(models=("stranger.pt",))),
    ):
        with pytest.raises(OrsiError, match=r"would run code .*mkdir"):
            command()
    assert not Path("ran").exists() and not tasks.SAFE_LOAD


@pytest.mark.parametrize("change", [{"activation": "open('ran', 'w')"}, {"head": [[-1, 1, "code.py:Block", [8]]]}])
def test_nor_from_the_description_inside_it(tiny, squares, tmp_path, change):
    (tmp_path / "code.py").write_text("open('ran', 'w')", encoding="utf-8")
    network = YOLO(tiny).model
    network.yaml |= change
    torch.save({"model": network}, "stranger.pt")
    with pytest.raises(OrsiError, match=r"safe loading|blocked"):
        reproduce(data=squares, budget=Budget(models=("stranger.pt",)))
    assert not (tmp_path / "ran").exists()


def test_a_rows_digest_follows_its_yaml_and_its_blocks(examples, tmp_path):
    shutil.copytree(examples, "mine")
    digests = [own_code("mine/own_block.yaml")]
    for name, line in (("own_block.py", b"\nSIDE = 9\n"), ("own_block.yaml", b"\nreg_max: 4\n")):
        file = tmp_path / "mine" / name
        file.write_bytes(file.read_bytes() + line)
        digests.append(own_code("mine/own_block.yaml"))
    assert len(set(digests)) == 3
    assert own_code(str(tmp_path / "mine" / "own_block.yaml")) == digests[-1]
    assert own_code("esf-mnet-n.yaml") == ""


def test_a_users_block_runs_only_when_its_file_is_named_wherever_it_now_lies(examples, tmp_path):
    shutil.copytree(examples, "mine")
    YOLO("mine/own_block.yaml").save("own.pt")
    (tmp_path / "mine").rename("moved")
    with pytest.raises(OrsiError, match=r"add --model own_block\.py:LargeKernel"):
        predict(PIXELS, weights="own.pt")
    with pytest.raises(OrsiError, match="no such Python file"):
        predict(PIXELS, weights="own.pt", compute=Compute(model="own_block.py:LargeKernel"))
    named = Compute("cpu", "torch", model="moved/own_block.py:LargeKernel")
    publish("own.pt", out="copy.pt", model=named.model)
    assert len(predict(PIXELS, weights="copy.pt", threshold=1e-9, compute=named).data) > 0
    with pytest.raises(OrsiError, match="add --model"):  # naming it once trusts it no further
        predict(PIXELS, weights="copy.pt")


def test_metrics_that_are_numpy_numbers_are_no_code(tiny):
    metrics = {"fitness": np.array([0.5]), "recall": np.float32(0.25), "epoch": np.int64(3)}
    torch.save({"model": YOLO(tiny).model, "train_metrics": metrics}, "old.pt")
    assert YOLO(publish("old.pt", out="copy.pt")).ckpt["train_metrics"] == metrics
