import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

os.environ["YOLO_OFFLINE"] = "1"  # Ultralytics looks up two host names on import otherwise

TINY = """
nc: 2
activation: nn.Mish()
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, EACM, [16]]
  - [-1, 1, MPConv, [16]]
  - [-1, 1, RFE, [16]]
  - [-1, 1, GSConv, [16, 3, 2]]
  - [-1, 1, MPConv, [16]]
head:
  - [-1, 1, CARAFE, [16, 3, 8]]
  - [[-1, 5], 1, Concat, [1]]
  - [-1, 1, VoVGSCSP, [16]]
  - [2, 1, RepBlock, [16]]
  - [[10, 4, 9], 1, Detect, [nc]]
"""


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A model YAML of ESF-MNet's blocks that builds and exports in a moment."""
    file = tmp_path_factory.mktemp("model") / "tiny.yaml"
    file.write_text(TINY, encoding="utf-8")
    return file


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """A data.yaml of 64 px images, each with a red and a green square. Corner labels suit both tasks."""
    root, random = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    for split, count in (("train", 8), ("val", 4)):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True)
        for index in range(count):
            pixels, lines = np.zeros((64, 64, 3), np.uint8), []
            for label, colour in enumerate(((0, 0, 255), (0, 255, 0))):
                x, y = random.integers(2, 14) + 32 * label, random.integers(2, 46)
                pixels[y : y + 16, x : x + 16] = colour
                corners = np.array([x, y, x + 16, y, x + 16, y + 16, x, y + 16]) / 64
                lines.append(" ".join(map(str, [label, *corners])))
            cv2.imwrite(str(root / "images" / split / f"{index}.png"), pixels)
            (root / "labels" / split / f"{index}.txt").write_text("\n".join(lines), encoding="utf-8")
    data = "title: Squares\ngsd: [0.2, 0.4]\ntrain: images/train\nval: images/val\nnames: [red, 绿]\n"
    (root / "data.yaml").write_text(data, encoding="utf-8")
    return root / "data.yaml"


@pytest.fixture(scope="session")
def brief(squares):
    """Arguments of `train` for a run of a second or two."""
    return {"data": str(squares), "imgsz": 64, "batch": 4, "nbs": 4, "epochs": 1, "plots": False, "device": "cpu"}


@pytest.fixture(scope="session")
def trained(tiny, brief, tmp_path_factory):
    """The run folder of `tiny`, trained until it finds the squares."""
    from ultralytics import YOLO

    folder = tmp_path_factory.mktemp("run")
    plain = {"mosaic": 0, "scale": 0, "hsv_h": 0, "warmup_epochs": 0, "optimizer": "AdamW", "lr0": 0.01, "val": False}
    YOLO(tiny).train(**brief | {"epochs": 50, "batch": 8, "nbs": 8, "save": False}, **plain, save_dir=str(folder))
    return folder


@pytest.fixture
def fresh(tmp_path):
    """Run Python code in a new process, in an empty folder."""

    def run(code: str, *flags: str, **environment: str) -> subprocess.CompletedProcess:
        command = [sys.executable, *flags, "-c", code]
        environment = os.environ | {"PYTHONUTF8": "1"} | environment
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")

    return run


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[3] / "examples"
