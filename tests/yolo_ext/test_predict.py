import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image
from rasterio.crs import CRS

from orsikit.errors import OrsiError
from orsikit.plots.preview import class_colour
from orsikit.predicting import Output
from orsikit.runtime import Compute
from orsikit.scene import Grid, Reading
from orsikit.scene.geotiff import write_tile
from orsikit.scene.storage import open_gdal
from orsikit.vectors import Features, write_vectors
from orsikit.weights.model_info import ModelInfo
from yolo_ext.predict import predict

GRID = Grid(700, 500, Affine(0.5, 0, 500000, 0, -0.5, 4000000), CRS.from_epsg(32650))
SHIPS = [[10, 20, 40, 30], [120, 90, 140, 110], [180, 300, 240, 330], [690, 490, 700, 500]]
CARS = [[100, 200, 110, 220], [111, 200, 121, 220]]
TILES = {"tile": 128, "overlap": 32}


@dataclass
class Blobs:
    """Stands in for the network: red patches are ships and green ones cars, up to a side of `reach`."""

    info: ModelInfo = field(default_factory=lambda: ModelInfo("yolo_ext", "blobs", ("ship", "=车"), 64, gsd=(0.4, 0.5)))
    compute: Compute = field(default_factory=Compute)
    source: Path = Path("blobs.pt")
    key: str = "blobs"
    batch: int = 2
    fixed_size: tuple[int, int] | None = None
    reach: int = 1000
    oriented: bool = False
    tiles_left: float = np.inf
    phantoms: tuple[list[float], ...] = ()

    def for_one_shape(self):
        return self

    def __call__(self, pixels):
        assert pixels.shape[1:3] == self.fixed_size or pixels.shape[1] % 32 == pixels.shape[2] % 32 == 0
        self.tiles_left -= len(pixels)
        if self.tiles_left < 0:
            raise KeyboardInterrupt
        output = np.zeros((len(pixels), 400, 6 + self.oriented), np.float32)
        for rows, tile in zip(output, pixels, strict=True):
            found = list(self.phantoms)
            for kind in range(2):
                mask = (tile[..., kind].astype(int) - tile[..., 2] > 100).view(np.uint8)
                for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                    left, top, width, height = cv2.boundingRect(outline)
                    box, angle = [left + width / 2, top + height / 2, width, height], []
                    if self.oriented:
                        centre, sides, degrees = cv2.minAreaRect(outline)
                        box, angle = [*np.add(centre, 0.5), *sides], [np.radians(degrees)]
                    if max(width, height) <= self.reach:
                        found.append([*box, *np.eye(2)[kind] * 0.75, *angle])
            rows[: len(found)] = np.reshape(found, (-1, rows.shape[1]))
        return output.transpose(0, 2, 1)


@pytest.fixture(autouse=True)
def network(monkeypatch):
    blobs = Blobs()
    monkeypatch.setattr("yolo_ext.weights.load_predictor", lambda weights, compute: blobs)
    return blobs


def picture(ships=SHIPS, cars=CARS):
    pixels = np.full((500, 700, 3), 50, np.uint8)
    for kind, boxes in enumerate((ships, cars)):
        for left, top, right, bottom in boxes:
            pixels[top:bottom, left:right, kind] = 250
    return pixels


def bounds(result):
    return sorted(result.data.bounds.round(3).tolist())


@pytest.fixture
def scene(tmp_path):
    write_tile(tmp_path / "in" / "scene.tif", picture(), GRID)
    return tmp_path / "in" / "scene.tif"


def test_a_path_an_array_and_a_list_give_each_object_once_and_whole(scene):
    results = [
        predict(scene, **TILES),
        predict(picture(), **TILES),
        *predict([scene, picture()], **TILES),
        predict(scene),
    ]
    assert [bounds(result) for result in results] == [sorted(SHIPS + CARS)] * 5
    assert results[0].summary.counts == {"ship": 4, "=车": 2}
    assert results[0].summary.observed == pytest.approx(700 * 500 / 4)


def test_a_fixed_size_export_gets_tiles_of_its_size(network):
    network.fixed_size = (96, 96)
    assert bounds(predict(picture()[:40])) == [SHIPS[0]]
    with pytest.raises(OrsiError, match="up to 96 px"):
        predict(picture(), tile=128)


def test_an_object_beyond_the_networks_reach_is_found_by_the_coarse_pass(network):
    network.reach = 90
    assert bounds(predict(picture([[200, 100, 520, 200]], []), **TILES)) == [[200, 100, 520, 200]]


def test_a_slanted_object_across_seams_gets_one_rotated_box(network):
    network.oriented = True
    pixels, corners = picture([], []), cv2.boxPoints(((200, 210), (70, 16), 30))
    cv2.fillPoly(pixels, [corners.round().astype(np.int32)], (250, 50, 50))
    (found,), true = predict(pixels, **TILES).data.polygons, shapely.Polygon(corners + 0.5)
    assert (found & true).area / (found | true).area > 0.8


def test_a_coarse_scene_is_enlarged_and_its_boxes_lie_on_the_input(scene):
    result = predict(scene, reading=Reading(gsd=1.0))
    assert np.array(bounds(result)) == pytest.approx(np.array(sorted(SHIPS + CARS)), abs=0.51)


def test_nodata_and_its_border_yield_no_object(tmp_path, network):
    network.phantoms = [301, 99, 40, 40, 0.9, 0], [500, 99, 40, 40, 0.9, 0]
    valid = np.ones((500, 700), bool)
    valid[:, 301:] = False
    write_tile(tmp_path / "a.tif", picture(SHIPS[:1], []), GRID, valid)
    result = predict(tmp_path / "a.tif", tile=704)
    assert bounds(result) == [SHIPS[0]]
    assert result.summary.unobserved == pytest.approx(399 * 500 / 4)


def test_a_window_or_an_area_keeps_whole_objects_by_their_centres(tmp_path, scene):
    write_vectors(tmp_path / "aoi.gpkg", Features(np.array([shapely.box(112, 50, 215, 400)])), GRID)
    for reading in (Reading(window=(112, 50, 103, 350)), Reading(aoi=tmp_path / "aoi.gpkg")):
        assert bounds(predict(scene, reading=reading, **TILES)) == [CARS[1], SHIPS[1], SHIPS[2]]


def test_files_zones_and_preview(tmp_path, scene):
    zones = Features(
        np.array([shapely.box(0, 0, 150, 500), shapely.box(150, 0, 700, 500)]), {"name": np.array(["w", "e"])}
    )
    write_vectors(tmp_path / "zones.gpkg", zones, GRID)
    output = Output(zones=tmp_path / "zones.gpkg", preview=tmp_path / "a.png")
    summary = predict(scene, out=tmp_path / "a.csv", output=output).summary
    assert [(row["zone"], row["ship_count"], row["=车_count"]) for row in summary.zones] == [("w", 2, 2), ("e", 2, 0)]
    assert "'=车,0.75,500052.5,3999895.0," in (tmp_path / "a.csv").read_text(encoding="utf-8-sig")
    table = predict(scene, reading=Reading(window=(90, 190, 300, 200))).to_geodataframe().sort_values("length_m")
    assert table[["length_m", "width_m", "bearing"]].to_numpy().tolist() == [[10, 5, 0], [10, 5, 0], [30, 15, 90]]
    assert table.geometry.iloc[-1].bounds == (500090, 3999835, 500120, 3999850)
    assert np.array(Image.open(tmp_path / "a.png"))[300, 200, :3].tolist() != picture()[300, 200].tolist()


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp", ".csv", ".json", ".zip"])
def test_nothing_found_is_a_file_all_the_same(tmp_path, suffix):
    assert "nothing found" in str(predict(picture([], []), out=tmp_path / f"a{suffix}"))
    assert (tmp_path / f"a{suffix}").is_file()


def test_a_folder_goes_into_one_submission_despite_a_bad_file(tmp_path, scene):
    Image.fromarray(picture(SHIPS[:1], [])).save(scene.with_name("b.png"))
    scene.with_name("bad.png").write_bytes(b"no image")
    result = predict(scene.parent, out=tmp_path / "all.zip")
    assert ["bad.png" in failure for failure in result.failures] == [True]
    lines = zipfile.Path(tmp_path / "all.zip", "Task2_ship.txt").read_text(encoding="utf-8").splitlines()
    assert (len(lines), lines[0]) == (5, "b 0.75000 10.00 20.00 40.00 30.00")
    scene.with_name("bad.png").write_bytes(scene.with_name("b.png").read_bytes())
    assert not predict(scene.parent, out=tmp_path / "all.zip", output=Output(resume=True)).failures
    assert len(zipfile.Path(tmp_path / "all.zip", "Task2_ship.txt").read_text(encoding="utf-8").splitlines()) == 6
    predict(scene.parent, out=tmp_path / "all.json")
    images = json.loads((tmp_path / "all.json").read_bytes())["images"]
    assert [image["file_name"] for image in images] == ["b.png", "bad.png", "scene.tif"]
    assert {path.name for path in tmp_path.iterdir()} == {"in", "all.zip", "all.json"}


def test_one_file_for_all_replaces_no_input_and_is_not_emptied_by_failures(tmp_path, scene):
    out = tmp_path / "all.json"
    out.write_bytes(b"earlier")
    with pytest.raises(OrsiError, match="replace the input"):
        predict([scene], out=out, reading=Reading(aoi=out), output=Output(overwrite=True))
    assert len(predict([tmp_path / "missing.tif"], out=out, output=Output(overwrite=True)).failures) == 1
    assert out.read_bytes() == b"earlier"


def test_a_stopped_run_continues_to_the_same_result(tmp_path, scene, network):
    network.tiles_left = 30
    with pytest.raises(KeyboardInterrupt):
        predict(scene, out=tmp_path / "a.gpkg", **TILES)
    assert not (tmp_path / "a.gpkg").exists()
    network.tiles_left = 30  # of 37, so starting afresh would stop again
    assert bounds(predict(scene, out=tmp_path / "a.gpkg", output=Output(resume=True), **TILES)) == sorted(SHIPS + CARS)


def test_a_cluster_gives_the_same_result(scene, network):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        network.compute = Compute(scheduler=cluster.scheduler_address)
        assert bounds(predict(scene, **TILES)) == sorted(SHIPS + CARS)


def test_prediction_imports_neither_pytorch_nor_ultralytics():
    code = "import sys, yolo_ext.predict, yolo_ext.weights, yolo_ext.detection.scene, yolo_ext.detection.collection\n"
    code += "sys.exit(sorted({'torch', 'ultralytics', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules)) or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_classes_keeps_only_those_named(scene):
    result = predict(scene, classes=["SHIP"])
    assert (bounds(result), result.summary.counts) == (sorted(SHIPS), {"ship": 4})
    with pytest.raises(OrsiError, match="knows no boat; choose from ship, =车"):
        predict(scene, classes=["boat"])


def test_iou_decides_between_neighbours_and_one_object_has_one_class(network):
    network.phantoms = [50, 50, 20, 10, 0.9, 0], [57, 50, 20, 10, 0.8, 0], [52, 50, 20, 10, 0, 0.7]
    empty = picture([], [])[:128, :128]
    assert predict(empty).data.scores.tolist() == pytest.approx([0.9, 0.8])
    assert predict(empty, iou=0.4).data.scores.tolist() == pytest.approx([0.9])
    with pytest.raises(OrsiError, match="--iou"):
        predict(empty, iou=2)


def test_flips_agree_on_objects_and_outvote_a_phantom(network):
    network.phantoms = ([300, 30, 20, 10, 0.9, 0],)
    result = predict(picture(), tta=True, tile=704)
    assert bounds(result) == sorted(SHIPS + CARS) and set(result.data.scores) == {0.75}

    network.oriented, network.phantoms = True, ()
    pixels = picture([], [])
    cv2.fillPoly(pixels, [cv2.boxPoints(((200, 210), (70, 16), 30)).round().astype(np.int32)], (250, 50, 50))
    (plain,), (averaged,) = (predict(pixels, tta=tta, tile=704).data.polygons for tta in (False, True))
    assert (plain & averaged).area / (plain | averaged).area > 0.99


def test_no_two_classes_share_a_colour():
    colours = np.array([class_colour(index) for index in range(80)])
    distances = np.linalg.norm(colours[:, None] - colours, axis=2) + 999 * np.eye(80)
    assert distances[:15, :15].min() > 60 and distances.min() > 0


def test_a_sparse_file_gives_its_objects_and_none_in_its_gaps(tmp_path):
    profile = {"width": 700, "height": 500, "count": 3, "dtype": "uint8", "nodata": 0, "tiled": True}
    with open_gdal(tmp_path / "sparse.tif", "w", driver="GTiff", sparse_ok=True, **profile) as dataset:
        dataset.write(picture()[:100, :100].transpose(2, 0, 1), window=((0, 100), (0, 100)))
    assert bounds(predict(tmp_path / "sparse.tif", **TILES)) == [SHIPS[0]]
    assert bounds(predict(tmp_path / "sparse.tif", reading=Reading(window=(650, 450, 50, 50)), **TILES)) == []


@pytest.mark.parametrize("out", ["results", ".", "boxes.json"])
def test_a_mistyped_folder_is_named_and_not_its_output(tmp_path, out):
    with pytest.raises(OrsiError, match="phtos: no such file or folder"):
        predict(tmp_path / "phtos", out=tmp_path / out)
