import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from changedet.fill_labels import fill_labels
from changedet.filling.options import Filling
from orsikit.masks import MaskOptions


@pytest.fixture
def fill(tmp_path, monkeypatch):
    """`fill_labels` from tmp_path/data to tmp_path/out, with the stand-in for SAM."""
    runpy.run_path(str(Path(__file__).with_name("stand_in.py")))["install"](monkeypatch.setattr)
    (weights := tmp_path / "sam.pth").touch()

    def fill(data=tmp_path / "data", out=tmp_path / "out", masks=MaskOptions(), **options):
        return fill_labels(data=data, out=out, masks=masks, options=replace(Filling(weights=weights), **options))

    return fill


@pytest.fixture
def add_pair(tmp_path):
    """Write a pair in which bright `objects` appear on ground that differs from pair to pair, with its `label`."""
    rng = np.random.default_rng(0)

    def add_pair(name, objects, label, split=""):
        cells = Image.fromarray(rng.integers(20, 120, (8, 8, 3), np.uint8))
        before = np.asarray(cells.resize(objects.shape[::-1], Image.Resampling.BILINEAR))
        for folder, pixels in {
            "A": before,
            "B": np.where(objects[..., None], np.uint8(240), before),
            "label": label,
        }.items():
            path = tmp_path / "data" / split / folder / f"{name}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)

    return add_pair


@pytest.fixture
def town():
    """Three objects and their label: the first is half drawn, the second complete and the third missed."""
    objects, label = np.zeros((256, 256), bool), np.zeros((256, 256), np.uint8)
    objects[20:60, 20:60] = objects[100:130, 100:140] = objects[180:200, 40:70] = True
    label[20:60, 20:40] = label[100:130, 100:140] = 255
    return objects, label
