"""Tiles that were cut with an overlap and then numbered must not put one piece of ground in two splits."""

import itertools
import random

import cv2
import numpy as np
import pytest

import sod.prepare
import yolo_ext.prepare
from orsikit.dataset import open_dataset
from orsikit.errors import OrsiError
from orsikit.splits.overlaps import find_tile_mosaics

TILE = 128


def cut(folder, scenes, columns, rows, step=64, suffix="png", logo=False):
    """Numbered tiles with masks and boxes, in a shuffled order. Returns each name's scene, x and y."""
    places = list(itertools.product(range(scenes), range(0, columns * step, step), range(0, rows * step, step)))
    random.Random(0).shuffle(places)
    shape = (TILE + rows * step, TILE + columns * step, 3)
    noise = [np.random.default_rng(scene).normal(128, 300, shape) for scene in range(scenes)]
    ground = [cv2.GaussianBlur(scene, None, 2).clip(0, 255).astype(np.uint8) for scene in noise]
    for kind in ("images", "masks", "labels"):
        (folder / kind).mkdir(parents=True)
    mask = np.pad(np.full((28, 28), 255, np.uint8), 50)
    for number, (scene, x, y) in enumerate(places):
        tile = ground[scene][y : y + TILE, x : x + TILE].copy()
        if logo:
            tile[-60:, -100:] = ground[0][:60, :100, :1] // 128 * 255
        cv2.imwrite(str(folder / "images" / f"{number:04}.{suffix}"), tile)
        cv2.imwrite(str(folder / "masks" / f"{number:04}.png"), mask)
        (folder / "labels" / f"{number:04}.txt").write_text("0 0.5 0.5 0.2 0.2\n", encoding="utf-8")
    return {f"{number:04}": place for number, place in enumerate(places)}


def mosaics(folder):
    return find_tile_mosaics(dict(enumerate(sorted((folder / "images").iterdir()))), (TILE, TILE))


def shared(places, first, second):
    pairs = itertools.product((places[name] for name in first), (places[name] for name in second))
    return [(a, b) for a, b in pairs if a[0] == b[0] and abs(a[1] - b[1]) < TILE and abs(a[2] - b[2]) < TILE]


def opened(folder, _):
    dataset = open_dataset(folder, "sod")
    return [{sample.name for sample in split} for split in (dataset.train, dataset.val)]


def prepared_masks(folder, out):
    sod.prepare.prepare(folder / "images", labels=folder / "masks", out=out, tile=TILE)
    return [{file.name[:4] for file in (out / split).rglob("*.tif")} for split in ("train", "val")]


def prepared_boxes(folder, out):
    (folder / "classes.txt").write_text("ship\n", encoding="utf-8")
    for mask in (folder / "masks").iterdir():
        mask.unlink()
    yolo_ext.prepare.prepare(folder, out=out)
    return [{file.name[:4] for file in (out / "images" / split).iterdir()} for split in ("train", "val")]


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_tiles_go_back_where_they_were_cut(tmp_path, suffix):
    places = list(cut(tmp_path, 2, 4, 3, step=75, suffix=suffix).values())
    found = mosaics(tmp_path)
    assert [len(mosaic.tiles) for mosaic in found] == [12, 12]
    for mosaic in found:
        truth = np.array([places[tile] for tile in mosaic.tiles])
        assert (truth - truth[0]).tolist() == [[0, *corner] for corner in mosaic.corners.tolist()]


@pytest.mark.parametrize("logo", [False, True])
def test_tiles_that_only_touch_are_no_mosaic(tmp_path, logo):
    cut(tmp_path, 2, 3, 3, step=TILE, logo=logo)
    assert mosaics(tmp_path) == []


@pytest.mark.parametrize("draw", [opened, prepared_masks, prepared_boxes])
def test_each_scene_stays_in_one_split(tmp_path, draw):
    places = cut(tmp_path / "tiles", 5, 2, 2)
    train, val = draw(tmp_path / "tiles", tmp_path / "out")
    assert (len(train), len(val), shared(places, train, val)) == (16, 4, [])


@pytest.mark.parametrize("draw", [opened, prepared_masks, prepared_boxes])
def test_one_scene_is_split_in_strips_with_a_gap(tmp_path, draw):
    places = cut(tmp_path / "tiles", 1, 10, 2)
    train, val = draw(tmp_path / "tiles", tmp_path / "out")
    assert (len(val), shared(places, train, val)) == (4, [])
    assert train == {name for name in places if not shared(places, [name], val)}


@pytest.mark.parametrize("columns", [8, 12])
def test_rows_in_the_names_of_one_scenes_tiles_are_no_sources(tmp_path, columns):
    numbered = cut(tmp_path, 1, columns, 4)
    for file in list(tmp_path.glob("*/*.png")):
        _, x, y = numbered[file.stem]
        file.rename(file.with_stem(f"town_{y}_{x}"))
    places = {f"town_{y}_{x}": (scene, x, y) for scene, x, y in numbered.values()}
    train, val = opened(tmp_path, None)
    assert val and shared(places, train, val) == []
    assert train == {name for name in places if not shared(places, [name], val)}


def test_tiles_that_all_overlap_are_refused(tmp_path):
    cut(tmp_path, 1, 2, 2)
    with pytest.raises(OrsiError, match="overlap so much that none is left for train"):
        open_dataset(tmp_path, "sod")
