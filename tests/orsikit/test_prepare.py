import shutil
from dataclasses import replace

import cv2
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

import changedet.prepare
import sod.prepare
import yolo_ext.prepare
from changedet.pair import read_pair
from orsikit.cli import run
from orsikit.dataset import open_dataset
from orsikit.errors import OrsiError
from orsikit.masks import IGNORE, MaskOptions
from orsikit.preparing.options import Labelling
from orsikit.scene import Grid, Reading, open_scene, read_image
from orsikit.scene.storage import open_gdal
from orsikit.splits.assignment import Splitting

GRID = Grid(128, 128, Affine(2, 0, 500_000, 0, -2, 4_000_000), CRS.from_epsg(32650))
BOXES = [(10, 10, 30, 20), (60, 50, 80, 90), (100, 100, 120, 126)]


def raster(path, pixels, grid=GRID, **profile):
    path.parent.mkdir(exist_ok=True)
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with open_gdal(path, "w", dtype=pixels.dtype, crs=grid.crs, transform=grid.transform, **size, **profile) as file:
        file.write(bands)
    return path


def imagery(seed, bands=3):
    coarse = np.random.default_rng(seed).integers(3000, 20000, (16, 16, bands), np.uint16)
    return cv2.resize(coarse, GRID.shape)


def vectors(path, shapes, values=None, crs="EPSG:4326", stated=True, **settings):
    shapes = np.array([shapely.box(*shape) if isinstance(shape, tuple) else shape for shape in shapes])
    stored = shapely.to_wkb(shapely.transform(shapes, lambda points: GRID.to_map(points, crs)))
    columns = [] if values is None else [np.array(values, object if isinstance(values[0], str) else None)]
    pyogrio.raw.write(
        str(path), stored, columns, ["kind"][: len(columns)], crs=crs, geometry_type="Polygon", **settings
    )
    if not stated:
        path.with_suffix(".prj").unlink()
    return path


def painted(ids=(1, 1, 1)):
    truth = np.zeros(GRID.shape, np.uint8)
    for (left, top, right, bottom), number in zip(BOXES, ids, strict=True):
        truth[top:bottom, left:right] = number
    return truth


def placed(dataset):
    """Each tile with its split and its window on the scene, found from its georeferencing."""
    for split in ("train", "val", "test"):
        for sample in getattr(dataset, split):
            with open_scene(sample.images[0], Reading(bands=dataset.bands)) as tile:
                left, top = GRID.to_pixels(tile.grid.to_map(np.zeros((1, 2))))[0].round().astype(int)
                yield split, sample, Window(left, top, tile.grid.width, tile.grid.height)


def mosaic(dataset):
    labels = np.full(GRID.shape, IGNORE, np.uint8)
    for _, sample, window in placed(dataset):
        np.minimum(labels[window.toslices()], dataset.read_label(sample), out=labels[window.toslices()])
    return labels


@pytest.fixture
def scene(tmp_path):
    return raster(tmp_path / "场景 1.tif", imagery(0))


def prepare_change(scene, labels, **options):
    return changedet.prepare.prepare(scene, scene, labels=labels, out=scene.parent / "out", **{"tile": 64, **options})


def test_tiles_hold_predictions_pixels_and_no_pixel_is_in_two_splits(scene, tmp_path):
    labels = vectors(tmp_path / "labels.geojson", BOXES)
    sod.prepare.prepare(scene, labels=labels, out=tmp_path / "out", tile=40, overlap=8, splitting=Splitting(0.2, 0.2))
    dataset = open_dataset(shutil.move(tmp_path / "out", tmp_path / "moved"), "sod")
    assert (dataset.prepared, dataset.gsd, dataset.classes) == (True, (2, 2), ("background", "object"))
    assert np.array_equal(mosaic(dataset), painted())
    seen = {split: np.zeros(GRID.shape, int) for split in ("train", "val", "test")}
    whole = read_image(scene)[0]
    for split, sample, window in placed(dataset):
        seen[split][window.toslices()] = 1
        assert (window.width, window.height) == (40, 40)
        assert np.array_equal(read_image(sample.images[0])[0], whole[window.toslices()])
    assert (sum(seen.values()) == 1).all()
    for split in ("val", "test"):  # each held-out pixel is scored once
        assert sum(dataset.pixels[split]) == seen[split].sum() > 0


def test_a_pair_keeps_its_bands_and_predictions_radiometry(tmp_path, capsys):
    before, after = (raster(tmp_path / f"{date}.tif", imagery(0, 4) * date) for date in (1, 2))
    labels = vectors(tmp_path / "labels.gpkg", BOXES, [3, 1, 0], crs="EPSG:3857")
    flags = f"--attribute kind --bands 4,3,2,1 --tile 64 --labels {labels.name} --out out"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        run(changedet.prepare.prepare, [before.name, after.name, *flags.split()])
    assert "Train with: python -m changedet.train --data out" in capsys.readouterr().out
    dataset = open_dataset(tmp_path / "out", "changedet")
    assert (dataset.bands, dataset.band_order, len(dataset.classes)) == ((1, 2, 3, 4), (4, 3, 2, 1), 4)
    assert np.array_equal(mosaic(dataset), painted((3, 1, 0)))
    whole = read_pair(before, after, Reading(bands=(4, 3, 2, 1)))[0]
    for _, sample, window in placed(dataset):
        tile = np.dstack([read_image(image, Reading(bands=dataset.bands))[0] for image in sample.images])
        assert np.array_equal(tile, whole[window.toslices()])


def test_a_gbk_shapefile_without_a_crs(scene, tmp_path):
    labels = vectors(tmp_path / "a.shp", BOXES, ["道路", "建筑", "道路"], "EPSG:32650", stated=False, encoding="gbk")
    labels.with_suffix(".cpg").unlink()
    with pytest.raises(OrsiError, match="encoding"):
        prepare_change(scene, labels, labelling=Labelling("kind", crs="EPSG:32650"))
    with pytest.raises(OrsiError, match="names no CRS"):
        prepare_change(scene, labels, labelling=Labelling("kind", encoding="gbk"))
    area = vectors(tmp_path / "area.geojson", [(0, 0, 128, 128)])
    dataset = prepare_change(scene, labels, labelling=Labelling("kind", [area], "EPSG:32650", "gbk")).dataset
    assert dataset.classes == ("unchanged", "建筑", "道路")
    assert np.array_equal(mosaic(dataset), painted((2, 1, 2)))


@pytest.mark.parametrize(
    ("masks", "ids", "classes"),
    [
        (MaskOptions(), (2, 1, 0), ("unchanged", "pond", "road")),
        (
            MaskOptions(class_names=("unchanged", "road", "wood", "pond")),
            (1, 3, 0),
            ("unchanged", "road", "wood", "pond"),
        ),
        (MaskOptions(foreground=("pond",)), (0, 1, 0), ("unchanged", "changed")),
        (MaskOptions(ignore_value=("road",)), (IGNORE, 1, 0), ("unchanged", "pond")),
    ],
)
def test_attribute_values_become_classes(scene, tmp_path, masks, ids, classes):
    labels = vectors(tmp_path / "labels.gpkg", BOXES, ["road", "pond ", "Unchanged"])
    dataset = prepare_change(scene, labels, labelling=Labelling("kind"), masks=masks).dataset
    assert dataset.classes == classes
    assert np.array_equal(mosaic(dataset), painted(ids))


def test_invalid_polygons_are_repaired_and_far_ones_counted(scene, tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (40, 40), (40, 0), (0, 40)])
    result = prepare_change(scene, vectors(tmp_path / "labels.gpkg", [bow_tie, (500, 500, 510, 510)]))
    assert "1 invalid polygons were repaired" in str(result)
    assert "1 features lie off the imagery and are left out" in str(result)
    assert mosaic(result.dataset)[[20, 20, 5], [5, 35, 20]].tolist() == [1, 1, 0]


def test_unlabelled_and_unobserved_land_is_ignored(tmp_path):
    pixels = imagery(0)
    pixels[40:45, 20:70] = 7
    scene, area = raster(tmp_path / "scene.tif", pixels, nodata=7), vectors(tmp_path / "area.gpkg", [(0, 0, 70, 128)])
    dataset = prepare_change(scene, vectors(tmp_path / "labels.gpkg", BOXES), labelling=Labelling(area=[area])).dataset
    expected = painted()
    expected[:, 70:] = expected[40:45, 20:70] = IGNORE
    assert np.array_equal(mosaic(dataset), expected)


def test_a_label_raster_on_another_grid_is_warped_and_what_it_misses_is_ignored(scene, tmp_path):
    fine = painted((1, 2, 5))[:, :110].repeat(2, 0).repeat(2, 1)
    labels = raster(tmp_path / "labels.tif", fine, replace(GRID, transform=GRID.transform @ Affine.scale(0.5)))
    expected = painted((1, 2, 5))
    expected[:, 110:] = IGNORE
    assert np.array_equal(mosaic(prepare_change(scene, labels).dataset), expected)


def test_a_window_limits_the_tiles_and_a_plain_label_still_fits(scene, tmp_path):
    labels = raster(tmp_path / "labels.tif", painted() * 255, Grid(128, 128))
    result = prepare_change(scene, labels, reading=Reading(window=(50, 40, 70, 80)))
    expected = np.full(GRID.shape, IGNORE, np.uint8)
    expected[40:120, 50:120] = painted()[40:120, 50:120]
    assert np.array_equal(mosaic(result.dataset), expected)
    assert "tiles are 32 px" in str(result)


def test_scenes_stay_whole_and_ground_that_two_share_is_in_one_split(tmp_path):
    for number, left in enumerate((0, 40, 80)):
        raster(tmp_path / f"scenes/{number}.tif", imagery(number)[:, :48], GRID.crop(Window(left, 0, 48, 128)))
    labels = vectors(tmp_path / "labels.gpkg", BOXES)
    dataset = sod.prepare.prepare(tmp_path / "scenes", labels=labels, out=tmp_path / "out", tile=64).dataset
    assert [len({sample.name[0] for sample in samples}) for samples in (dataset.train, dataset.val)] == [2, 1]
    seen = {split: np.zeros(GRID.shape, int) for split in ("train", "val")}
    for split, sample, window in placed(dataset):
        seen[split][window.toslices()] |= read_image(sample.images[0])[1]
    assert (sum(seen.values()) == 1).all()
    assert np.array_equal(mosaic(dataset), painted())


def test_problems_come_together_and_nothing_is_written(tmp_path):
    for name in "abcd":
        raster(tmp_path / f"scenes/{name}.tif", imagery(0))
    (tmp_path / "scenes/a.tif").write_bytes((tmp_path / "scenes/a.tif").read_bytes()[:5000])
    (tmp_path / "labels").mkdir()
    for name, boxes, values in (("a", BOXES, "xxx"), ("b", [(900, 900, 910, 910)], "x"), ("c", BOXES[:2], ["x", ""])):
        vectors(tmp_path / f"labels/{name}.gpkg", boxes, list(values))
    with pytest.raises(OrsiError) as error:
        sod.prepare.prepare(
            tmp_path / "scenes", labels=tmp_path / "labels", out=tmp_path / "out", labelling=Labelling("kind")
        )
    parts = (
        "4 problems",
        "a.tif: damaged",
        "d.tif: no file",
        "b.gpkg: its 1 features miss",
        "c.gpkg: 1 features have no",
    )
    assert [part in line for part, line in zip(parts, str(error.value).splitlines(), strict=True)] == [True] * 5
    assert not (tmp_path / "out").exists()


def test_earlier_results_and_inputs_are_kept(scene, tmp_path):
    labels = vectors(tmp_path / "labels.gpkg", BOXES)
    prepare_change(scene, labels, tile=32)
    with pytest.raises(OrsiError, match="--overwrite"):
        prepare_change(scene, labels)
    with pytest.raises(OrsiError, match="would replace the input"):
        sod.prepare.prepare(scene, labels=labels, out=tmp_path, overwrite=True)
    dataset = prepare_change(scene, labels, overwrite=True).dataset
    assert (len(dataset.train), len(dataset.val)) == (3, 1)


def test_taizhous_open_land_is_ignored(real_data, tmp_path):
    folder = real_data / "geotiff"
    area = [folder / "taizhou-changed.bmp", folder / "taizhou-unchanged.bmp"]
    dataset = changedet.prepare.prepare(
        folder / "taizhou-2000.tif",
        folder / "taizhou-2003.tif",
        labels=area[0],
        out=tmp_path / "out",
        tile=100,
        labelling=Labelling(area=area),
        reading=Reading(bands=(3, 2, 1)),
    ).dataset
    counts = np.add(dataset.pixels["train"], dataset.pixels["val"]).tolist()
    assert counts == [np.count_nonzero(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path in reversed(area)]


def test_no_split_is_drawn_from_tiles_that_may_overlap(scene, tmp_path):
    result = prepare_change(scene, vectors(tmp_path / "labels.gpkg", BOXES), overlap=32, splitting=Splitting(0))
    assert str(result).endswith("prepare again with a --val-share above 0")
    with pytest.raises(OrsiError, match="has no val split"):
        open_dataset(tmp_path / "out", "changedet")
    with pytest.raises(OrsiError, match="has no test split"):
        open_dataset(tmp_path / "out", "changedet", val_share=0, test_share=0.2)


def test_codes_keep_their_spelling_and_a_polygon_without_a_pixel_is_counted(tmp_path):
    scenes = [raster(tmp_path / f"{date}.tif", imagery(date)) for date in (0, 1)]
    labels = vectors(tmp_path / "labels.gpkg", [*BOXES, (40.6, 5, 41.4, 30)], ["01", "02", "02", "01"])
    flags = {"labelling": Labelling("kind"), "reading": Reading(bands=(3, 2, 1), stretch="0,20000")}
    result = changedet.prepare.prepare(*scenes, labels=labels, out=tmp_path / "out", tile=32, **flags)
    dataset = result.dataset
    assert dataset.classes == ("unchanged", "01", "02")
    assert "1 polygons are too thin" in str(result)
    assert (dataset.band_order, dataset.stretch, dataset.file_layout) == ((3, 2, 1), "0,20000", "3 x uint16")
    assert (dataset.reading(), dataset.source_bands((1, 1, 2))) == (Reading(), (3, 3, 2))


def test_features_on_two_scenes_hide_none_that_is_on_neither(tmp_path):
    for seed in (0, 1):
        raster(tmp_path / f"scenes/{'ab'[seed]}.tif", imagery(seed), GRID.crop(Window(90 * seed, 0, 128, 128)))
    labels = vectors(tmp_path / "labels.gpkg", [*BOXES, (500, 500, 510, 510)])
    flags = {"labels": labels, "tile": 32, "splitting": Splitting(0)}
    assert "1 features lie off the imagery" in str(
        sod.prepare.prepare(tmp_path / "scenes", out=tmp_path / "maps", **flags)
    )
    boxes = yolo_ext.prepare.prepare(tmp_path / "scenes", out=tmp_path / "boxes", **flags)
    assert boxes.counts["features off the imagery, left out"] == 1
