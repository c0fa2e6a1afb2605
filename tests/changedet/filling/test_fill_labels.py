import csv
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image

from changedet.filling import store, work
from orsikit.dataset import open_dataset
from orsikit.errors import OrsiError
from orsikit.masks import IGNORE, MaskOptions


def read(path):
    return np.asarray(Image.open(path))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def rows(result):
    with result.table.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_half_drawn_object_grows_and_a_missed_one_is_only_proposed(tmp_path, fill, add_pair, town):
    add_pair("=镇 1", *town)
    source = contents(tmp_path / "data")
    result = fill()
    expected = town[1].copy()
    expected[20:60, 40:60] = 255
    assert np.array_equal(read(result.out / "label" / "=镇 1.png"), expected)
    assert np.array_equal(read(result.out / "label_original" / "=镇 1.png"), town[1])
    assert (result.regions, result.grown, result.added, result.proposed, result.accepted) == (2, 1, 800, 1, 0)
    assert [(row["file"], row["kind"], row["accepted"], row["added"], row["left"]) for row in rows(result)] == [
        ("label/=镇 1.png", "proposed", "False", "600", "40"),
        ("label/=镇 1.png", "grown", "True", "800", "40"),
    ]
    assert contents(tmp_path / "data") == source


def test_classes_carry_over_and_neither_they_nor_ignored_pixels_are_overwritten(fill, add_pair):
    objects, label = np.zeros((200, 256), bool), np.zeros((200, 256), np.uint8)
    objects[20:60, 20:120] = objects[100:140, 20:60] = True
    label[20:60, 20:40], label[20:60, 100:120], label[100:140, 20:30], label[100:110, 50:90] = 3, 8, 1, 255
    add_pair("a", objects, label)
    result = fill(masks=MaskOptions(ignore_value=(255,)))
    expected = label.copy()
    expected[20:60, 40:100] = 3  # both want it, and this one is surer
    expected[100:140, 30:50] = expected[110:140, 50:60] = 1
    assert np.array_equal(read(result.out / "label" / "a.png"), expected)
    filled = open_dataset(result.out, "changedet", val_share=0)
    assert np.array_equal(filled.read_label(filled.train[0]) == IGNORE, label == 255)


def test_georeferencing_is_kept_and_nothing_is_added_where_imagery_is_missing(tmp_path, fill, town):
    objects, label = town
    after = np.where(objects, 240, 60).astype(np.uint8)
    before = np.full_like(after, 60)
    before[:, 50:60] = 0
    place = {"crs": "EPSG:32650", "transform": Affine(0.5, 0, 500000, 0, -0.5, 4000000), "width": 256, "height": 256}
    for folder, bands, nodata in ("A", [before] * 3, 0), ("B", [after] * 3, 0), ("label", [label // 255], None):
        (path := tmp_path / "data" / folder / "a.tif").parent.mkdir(parents=True)
        with rasterio.open(path, "w", "GTiff", count=len(bands), dtype="uint8", nodata=nodata, **place) as raster:
            raster.write(np.stack(bands))
    expected = label // 255
    expected[20:60, 40:50] = 1
    with rasterio.open(fill().out / "label" / "a.tif") as raster:
        assert (raster.crs, raster.transform) == (place["crs"], place["transform"])
        assert np.array_equal(raster.read(1), expected)


def test_only_training_labels_are_filled_unless_asked(tmp_path, fill, add_pair, town):
    for split in ("train", "val", "test"):
        add_pair(split, *town, split)
    for out, splits in ("one", ("train",)), ("two", ("train", "val")):
        fill(out=tmp_path / out, splits=splits)
        for split in ("train", "val", "test"):
            added = (read(tmp_path / out / split / "label" / f"{split}.png") != town[1]).sum()
            assert added == (800 if split in splits else 0)


def test_training_on_a_folder_without_splits_validates_on_the_first_labels(tmp_path, fill, add_pair, town):
    for name in ("north", "east", "south", "west", "centre"):
        add_pair(name, *town)
    once = fill()
    assert once.grown == 5
    for out in (once.out, fill(data=once.out, out=tmp_path / "again").out):
        filled = open_dataset(out, "changedet")
        assert [int(filled.read_label(sample).sum()) for sample in filled.train] == [2800] * 4
        assert [int(filled.read_label(sample).sum()) for sample in filled.val] == [2000]


def test_a_scene_is_filled_in_windows_with_each_region_whole(fill, add_pair):
    objects, label = np.zeros((900, 1400), bool), np.zeros((900, 1400), np.uint8)
    for left in range(0, 1400, 124):
        objects[240:270, left : left + 30], label[240:270, left : left + 15] = True, 255
    objects[500:800, 300:900], label[500:800, 300:750] = True, 255
    add_pair("scene", objects, label)
    result = fill()
    filled = read(result.out / "label" / "scene.png") > 0
    assert (result.grown, result.proposed) == (13, 0)
    assert np.array_equal(filled[:400], objects[:400])
    assert filled[503:797, 300:897].all() and (filled & ~objects).sum() < 1500  # seen at a quarter of its size


def test_an_interrupted_run_continues_with_the_same_result(tmp_path, fill, add_pair, town, monkeypatch):
    for name in "abcd":
        add_pair(name, *town)
    add_pair("empty", town[0], town[1] * 0)
    whole = fill(out=tmp_path / "whole" / "out")
    calls, method = [], work.from_imagery

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return method(*arguments)

    monkeypatch.setattr(work, "from_imagery", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fill()
    with pytest.raises(OrsiError, match="found no changedet data"):
        open_dataset(tmp_path / "out", "changedet")
    with pytest.raises(OrsiError, match="other files or options"):
        fill(propose=False)
    assert contents(fill().out) == contents(whole.out)
    assert len(calls) == 5
    assert fill(resume=True, threshold=1).grown == 0 and len(calls) == 5
    assert np.array_equal(read(tmp_path / "out" / "label" / "a.png"), town[1])


def test_earlier_results_are_replaced_only_when_asked(tmp_path, fill, add_pair, town):
    add_pair("a", *town)
    add_pair("b", *town)
    fill()
    with pytest.raises(OrsiError, match="already holds this run"):
        fill()
    for path in (tmp_path / "data").rglob("b.png"):
        path.unlink()
    with pytest.raises(OrsiError, match="other files or options"):
        fill(resume=True)
    (tmp_path / "out" / "notes.txt").touch()
    assert fill(overwrite=True).grown == 1
    assert not list((tmp_path / "out").rglob("b.png")) and (tmp_path / "out" / "notes.txt").exists()


@pytest.mark.parametrize("out", ["data", "data/filled", "data/label", "."])
def test_the_source_is_never_written_to(tmp_path, fill, add_pair, town, out):
    add_pair("a", *town)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(OrsiError, match="--out"):
        fill(out=tmp_path / out, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_run_in_progress_and_a_newer_format_are_refused(tmp_path, fill, add_pair, town):
    add_pair("a", *town)
    with store.open_store(tmp_path / "out"), pytest.raises(OrsiError, match="wait for the other run"):
        fill()
    with closing(sqlite3.connect(tmp_path / "out" / store.FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(OrsiError, match=r"format 99.*upgrade"):
        fill()


def test_a_cluster_that_loses_a_worker_gives_the_same(tmp_path, fill, add_pair, town, monkeypatch):
    distributed = pytest.importorskip("distributed")
    for number in range(12):
        add_pair(f"pair{number}", *(np.roll(layer, 4 * number, 1) for layer in town))
    alone, keep = fill(out=tmp_path / "alone" / "out"), store.Store.keep_window
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp://", dashboard_address=None) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads=1"]
        command += [
            "--host=127.0.0.1",
            "--no-nanny",
            "--no-dashboard",
            "--preload",
            Path(__file__).with_name("stand_in.py"),
        ]
        workers = [subprocess.Popen(command, cwd=tmp_path / "alone") for _ in range(2)]

        def keep_and_kill(self, key, changes):
            keep(self, key, changes)
            if len(self.done()) == 3:
                workers[0].kill()

        try:
            cluster.wait_for_workers(2, timeout=240)
            monkeypatch.setattr(store.Store, "keep_window", keep_and_kill)
            monkeypatch.setattr(work, "from_imagery", None)  # this process must not do the work
            monkeypatch.chdir(tmp_path)
            spread = fill(data="data", scheduler=cluster.scheduler_address)
            assert workers[0].wait(60) != 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert contents(spread.out) == contents(alone.out)
