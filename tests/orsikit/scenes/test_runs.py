"""Folders, lists, faults, resuming and clusters."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import ClassVar

import numpy as np
import pytest
import rasterio.shutil
from PIL import Image

from orsikit.cli import run as run_command
from orsikit.errors import OrsiError
from orsikit.maps import MapOptions
from orsikit.predicting import Output, blocks, driver
from orsikit.runtime import Compute, Predictor
from orsikit.scene.storage import open_gdal
from sod.predict import predict

TILED, RESUME = MapOptions(tile=64, overlap=16), Output(resume=True)


@pytest.fixture(scope="module")
def weights(model):
    return model(blur=9)


@pytest.fixture
def run(weights):
    return partial(predict, weights=weights, options=TILED, compute=Compute(runtime="onnx"))


@pytest.fixture
def tall():
    """Twenty rows of two tiles: a block each."""
    return np.random.default_rng(1).integers(40, 256, (976, 112, 3), dtype=np.uint8)


@pytest.fixture
def photos(tmp_path, picture):
    (tmp_path / "photos").mkdir()
    for index in range(20):
        Image.fromarray(picture[index : index + 64, :64]).save(tmp_path / "photos" / f"照片 {index:02}.png")
    return tmp_path / "photos"


@pytest.fixture
def network(monkeypatch):
    """Counts the tiles that the network is given."""

    class Network:
        tiles: ClassVar = []

    def counted(self, pixels, call=Predictor.__call__):
        Network.tiles.extend(pixels)
        return call(self, pixels)

    monkeypatch.setattr(Predictor, "__call__", counted)
    return Network


@contextmanager
def stopped_after(count, module=blocks):
    """Stands for Ctrl-C when exactly `count` blocks, or scenes for `driver`, have been taken from the threads."""

    def stopping(*arguments, parallel_map=module.parallel_map):
        with closing(parallel_map(*arguments)) as results:
            yield from islice(results, count)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, "parallel_map", stopping)
        yield


def band(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".orsikit-files")


def test_a_path_an_array_and_a_list_give_the_same(tmp_path, tif, run, picture):
    Image.fromarray(picture).save(tmp_path / "a.png")
    expected = run(picture).data.values
    results = [run(str(tmp_path / "a.png")), *run([tmp_path / "a.png", picture, tif(picture)])]
    assert [(result.data.values == expected).all() for result in results] == [True] * 4
    assert names(tmp_path) == ["a.png", "scene.tif"]


def test_a_folder_goes_on_past_a_bad_file(tmp_path, tif, weights, picture, capsys):
    tif(picture, "in/b.v2.tif")
    for name in ("a.jpg", "a.png", "c.png"):
        Image.fromarray(picture).save(tmp_path / "in" / name)
    (tmp_path / "in" / "broken.png").write_bytes((tmp_path / "in" / "c.png").read_bytes()[:9000])
    (tmp_path / "in" / "._a.jpg").write_bytes(b"\0")
    with pytest.raises(SystemExit, match=r"error: .*broken\.png: damaged or truncated"):
        run_command(
            predict, [str(tmp_path / "in"), f"--out={tmp_path / 'out'}", f"--weights={weights}", "--runtime=onnx"]
        )
    assert [name for name in names(tmp_path / "out") if name[0] != "."] == ["a-2.png", "a.png", "b.v2.tif", "c.png"]
    assert "4 scenes done, 1 failed" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="other systems hold names as Unicode")
@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_a_map_is_written_under_a_name_that_is_not_utf8(tmp_path, tif, run, picture, suffix):
    out, scene = tmp_path / "\udcb8\udcfb" / f"\udccf\udcf1{suffix}", tif(picture)
    for _ in range(2):
        result = run(scene, out=out, output=Output(preview=out.with_suffix(".jpg"), overwrite=True))
    with open_gdal(out) as dataset:
        assert np.array_equal(dataset.read(1), result.data.values) and dataset.crs == "EPSG:32650"


def test_a_folders_format_and_previews(tmp_path, tif, run, picture):
    tif(picture, "in/a.tif")
    run(tmp_path / "in", out=tmp_path / "out", output=Output(format="gpkg", preview=tmp_path / "out"))
    assert names(tmp_path / "out") == ["a.gpkg", "a.preview.jpg"]


def test_nothing_is_overwritten_unless_told_and_never_an_input(tmp_path, tif, run, picture, photos):
    scene, out, forced = tif(picture), tmp_path / "map.tif", Output(overwrite=True)
    out.write_bytes(b"earlier")
    part, mosaic = tif(picture, "photos/parts/part.tif"), photos / "parts" / "deeper" / "part.vrt"
    mosaic.parent.mkdir()
    rasterio.shutil.copy(part, mosaic, driver="VRT")
    for source, flags, cause in [
        (scene, {"out": out}, "already exists"),
        (scene, {"out": out, "output": RESUME}, "already exists"),
        (scene, {"output": Output(preview=photos / "照片 00.png")}, "already exists"),
        (scene, {"output": Output(preview=photos / "照片 00.png", resume=True)}, "without --out"),
        (scene, {"out": scene, "output": forced}, "replace the input"),
        (scene, {"out": tmp_path / "map.jpg"}, "cannot write '.jpg'"),
        (photos, {"out": photos, "output": forced}, "replace the input"),
        ([scene], {"out": photos}, "already exists"),
        ([scene], {"out": photos, "output": RESUME}, "already exists"),
        (photos, {}, "--out"),
        (photos, {"out": tmp_path / "all.gpkg"}, "a folder, with --format gpkg"),
        (scene, {"out": tmp_path / "MAP.SHP"}, "lower case"),
        (mosaic, {"out": part, "output": forced}, "replace the input"),
        (Image.fromarray(picture), {}, "a path or a NumPy array"),
    ]:
        with pytest.raises(OrsiError, match=cause):
            run(source, **flags)
    assert out.read_bytes() == b"earlier"
    (tmp_path / "map.tif.ovr").write_bytes(b"overviews of the earlier file")
    run(scene, out=out, output=forced)
    assert names(tmp_path) == ["map.tif", "photos", "scene.tif"]


def test_a_stopped_scene_continues_to_the_same_map(tmp_path, tif, run, tall, network):
    scene, out = tif(tall), tmp_path / "out" / "map.tif"
    expected = run(scene).data.values
    with stopped_after(12):
        run(scene, out=out)
    (state,) = out.parent.iterdir()
    (state / "3").write_bytes((state / "3").read_bytes()[:50])
    network.tiles = []
    with pytest.raises(OrsiError, match="other inputs, weights or options"):
        run(scene, out=out, output=RESUME, options=MapOptions(tile=64, overlap=8))
    run(scene, out=out, output=RESUME)
    assert len(network.tiles) == 2 * (20 - 12 + 1)
    assert (band(out) == expected).all() and names(out.parent) == ["map.tif"]


def test_the_state_of_a_changed_input_is_not_used(tmp_path, tif, run, tall):
    scene, out = tif(tall), tmp_path / "out" / "map.tif"
    with stopped_after(12):
        run(scene, out=out)
    written = scene.stat().st_mtime
    os.utime(tif(tall[::-1]), (written + 5, written + 5))
    with pytest.raises(OrsiError, match="other inputs"):
        run(scene, out=out, output=RESUME)
    run(scene, out=out)
    assert (band(out) == run(tall[::-1]).data.values).all() and names(out.parent) == ["map.tif"]


def test_a_stopped_folder_continues_to_the_same_summary(tmp_path, run, photos, network):
    expected = run(photos, out=tmp_path / "whole")
    with stopped_after(12, driver):
        run(photos, out=tmp_path / "out")
    (tmp_path / "out" / "照片 00.png").unlink()
    network.tiles = []
    result = run(photos, out=tmp_path / "out", output=RESUME)
    assert len(network.tiles) == 20 - 12 + 1
    assert str(result).splitlines()[:-1] == str(expected).splitlines()[:-1]
    assert names(tmp_path / "out") == names(photos)


def test_a_changed_world_file_or_vrt_source_leaves_no_stale_result(tmp_path, tif, run, picture):
    folder, out = tmp_path / "in", tmp_path / "out"
    part = tif(picture, "part.tif")
    folder.mkdir()
    rasterio.shutil.copy(part, folder / "mosaic.vrt", driver="VRT")
    for name in ("moved.png", "placed.png", "spoilt.png"):
        Image.fromarray(picture).save(folder / name)
    (folder / "moved.pgw").write_bytes(b"1\n0\n0\n-1\n1000.5\n0\n")
    (folder / "broken.png").touch()
    assert len(run(folder, out=out).failures) == 1
    for name in ("moved.pgw", "placed.pgw"):
        (folder / name).write_bytes(b"1\n0\n0\n-1\n70000.5\n0\n")
    tif(picture[::-1], "part.tif")
    (folder / "spoilt.png").write_bytes(b"")
    assert len(run(folder, out=out, output=RESUME).failures) == 2
    assert [name for name in names(out) if name[0] != "."] == ["mosaic.tif", "moved.tif", "placed.tif"]
    assert (band(out / "mosaic.tif") == run(part).data.values).all()
    with rasterio.open(out / "moved.tif") as moved:
        assert moved.transform.c == 70000


def test_resume_replaces_nothing_that_a_fresh_run_would_not(tmp_path, tif, run, tall, photos):
    scene, out = tif(tall), tmp_path / "map.tif"
    with stopped_after(2):
        run(scene, out=out)
    with stopped_after(1, driver):
        run(photos, out=tmp_path / "maps")
    for source, target, mine in (scene, out, out), (photos, tmp_path / "maps", tmp_path / "maps" / "照片 19.png"):
        mine.write_bytes(b"mine")
        with pytest.raises(OrsiError, match=r"already exists|not on record"):
            run(source, out=target, output=RESUME)
        assert mine.read_bytes() == b"mine"


def test_overwriting_a_folder_replaces_only_our_results(tmp_path, tif, run, picture):
    tif(picture, "in/a.tif")
    mask = tif(picture, "masks/a.tif")
    for suffix in ("tif", "gpkg", "shp") * 3:
        run(tmp_path / "in", out=tmp_path / "maps", output=Output(format=suffix, overwrite=True))
    with pytest.raises(OrsiError, match="not on record"):
        run(tmp_path / "in", out=mask.parent, output=Output(overwrite=True))
    assert names(mask.parent) == ["a.tif"] and (band(mask) == picture[..., 0]).all()


@pytest.mark.parametrize(
    ("out", "flags"),
    [
        ("map.tif", {"format": "gpkg"}),
        ("map.tif", {"zone_name": "name"}),
        ("map.tif", {"encoding": "GBK"}),
        (None, {"resume": True}),
        (None, {"overwrite": True}),
        (None, {"format": "tif"}),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(tmp_path, run, picture, out, flags):
    with pytest.raises(OrsiError, match=f"--{next(iter(flags)).replace('_', '-')} would do nothing"):
        run(picture, out=out and tmp_path / out, output=Output(**flags))


@pytest.mark.parametrize("name", ["map.tif", "map.png", "map.gpkg", "map.shp", "map.geojson"])
@pytest.mark.parametrize("room", [0.3, 0.97])
def test_a_full_disk_leaves_no_result(tmp_path, tif, run, tall, name, room):
    resource = pytest.importorskip("resource")
    scene, run = tif(tall[:300]), partial(run, options=MapOptions(tile=2048, threshold=0.58))
    run(scene, out=tmp_path / "whole" / name)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    size = max(path.stat().st_size for path in (tmp_path / "whole").iterdir())
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * room), limits[1]))
        with pytest.raises((OrsiError, OSError)):
            run(scene, out=tmp_path / "out" / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert names(tmp_path / "out") == []


def test_a_cluster_that_loses_a_worker_gives_the_same(tmp_path, tif, run, tall, photos, monkeypatch):
    distributed = pytest.importorskip("distributed")
    scene, out = tif(np.tile(tall, (5, 1, 1))), tmp_path / "out" / "map.tif"
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp://", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1", "--host=127.0.0.1"]
        workers = [subprocess.Popen([*command, "--no-nanny", "--no-dashboard"], cwd=tmp_path) for _ in range(2)]
        stored_at_kill, finished = [], threading.Event()

        def kill_one_midway():
            while not finished.is_set() and (stored := len(list(out.parent.glob(".*.resume/[0-9]*")))) < 10:
                time.sleep(0.005)
            workers[0].kill()
            stored_at_kill.append(0 if finished.is_set() else stored)

        try:
            cluster.wait_for_workers(2, timeout=120)
            remote = partial(run, compute=Compute(runtime="onnx", scheduler=address))
            monkeypatch.setattr(Predictor, "__call__", None)  # this process must not run the network
            threading.Thread(target=kill_one_midway).start()
            remote(scene, out=out)
            monkeypatch.chdir(photos)
            remote(".", out="../remote")
            monkeypatch.setattr(driver, "SMALL_BYTES", 0)
            remote([scene], out=tmp_path / "large")
        finally:
            finished.set()
            monkeypatch.undo()
            for worker in workers:
                worker.kill()
                worker.wait()
    assert 10 <= stored_at_kill[0] < 100
    assert (band(out) == run(scene).data.values).all() and (band(out) == band(tmp_path / "large" / "scene.tif")).all()
    run(photos, out=tmp_path / "local")
    for name in names(photos):
        assert (tmp_path / "remote" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_help_and_a_photo_need_no_heavy_library(tmp_path, weights, photos):
    script = """
import sys
from sod.predict import predict
assert not {"rasterio", "cv2", "shapely"} & set(sys.modules)
predict(sys.argv[1], weights=sys.argv[2], out=sys.argv[3])
assert not {"torch", "pandas", "scipy", "matplotlib", "pyogrio"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, photos / "照片 00.png", weights, tmp_path / "a.png"], check=True)
