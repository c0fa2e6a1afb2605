"""The one image reader."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from rasterio.crs import CRS
from rasterio.windows import Window

from orsikit.errors import OrsiError
from orsikit.scene import Grid, Raster, Reading, collar, open_scene, read_image, storage
from orsikit.tiling import tiles
from orsikit.vectors import Features, write_vectors
from orsikit.weights.model_info import ModelInfo

INFO = ModelInfo("changedet", "any", ("background", "change"), 64, gsd=(0.5, 1.0))


def same(source, expected, reading=Reading()):
    pixels, valid = read_image(source, reading)
    np.testing.assert_array_equal(pixels, expected, strict=True)
    assert valid.all()


def with_collar(picture):
    rows, columns = np.indices(picture.shape[:2])
    inside = (rows + columns / 2 > 50) & (rows < 117)  # a corner, and a thin strip at the bottom
    return picture * inside[..., None], inside


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("场景 1.tif", {}),
        ("cog.tif", {"driver": "COG"}),
        ("a.jp2", {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}),
        ("a.dat", {"driver": "ENVI"}),
        ("placed.png", {"driver": "PNG"}),
    ],
)
def test_every_format_gives_the_same_pixels_and_place(tif, picture, name, profile):
    path = tif(picture, name, **profile)
    same(path, picture)
    with open_scene(path) as scene:
        assert scene.grid.gsd == (0.5, 0.5)
        copy = pickle.loads(pickle.dumps(scene))
    with copy:
        np.testing.assert_array_equal(copy.read(Window(5, 6, 7, 8))[0], picture[6:14, 5:12])


@pytest.mark.parametrize(
    "stored",
    [
        lambda v: v.astype(np.uint16) * 8 + 5,
        lambda v: np.rint(v * (2047 / 255)).astype(np.int16),
        lambda v: v.astype(np.uint16) * 16,
        lambda v: v.astype(np.uint16) * 257,
        lambda v: v.astype(np.int32),
        lambda v: v.astype(np.float32),
        lambda v: v / np.float32(255),
    ],
)
def test_a_picture_in_more_bits_equals_its_8_bit_rendering(tif, picture, stored):
    same(tif(stored(picture)), picture)
    same(stored(picture), picture)


def test_a_dark_11_bit_picture_stays_dark(picture):
    sea = picture // 8
    sea[5, 5] = 200
    same(sea.astype(np.uint16) * 8, sea)
    same(sea[6:].astype(np.uint16) * 8, sea[6:])


def test_16_bit_png_keeps_its_low_byte(tmp_path, picture):
    (tmp_path / "a.png").write_bytes(cv2.imencode(".png", picture[..., ::-1].astype(np.uint16) * 8)[1])
    same(tmp_path / "a.png", picture)


def test_sensor_values_get_one_stretch_without_nodata_whatever_the_window(tif):
    values = np.tile(np.arange(7000, 8000, 10, dtype=np.int16), (50, 1))
    values[:20] = -32768
    path = tif(values, nodata=-32768)
    pixels, valid = read_image(path)
    assert pixels[30, [0, 1, 50, 98, 99], 0].tolist() == [0, 0, 129, 255, 255]
    assert valid.sum() == 30 * 100
    same(path, pixels[25:35, 40:60], Reading(window=(40, 25, 20, 10)))


def test_grey_palette_and_alpha(tmp_path, tif, picture):
    grey = picture[..., 0]
    Image.fromarray(grey).save(tmp_path / "grey.png")
    for source in (grey, tif(grey), tmp_path / "grey.png"):
        same(source, np.dstack([grey] * 3))
    indexed = Image.fromarray(picture).quantize(16)
    for name in ("palette.png", "palette.tif", "palette.bmp"):
        indexed.save(tmp_path / name)
        same(tmp_path / name, np.asarray(indexed.convert("RGB")))
    seen = grey > 60
    rgba = np.dstack([picture, seen * np.uint8(255)])
    Image.fromarray(rgba).save(tmp_path / "rgba.png")
    for source in (rgba, tif(rgba), tmp_path / "rgba.png", np.ma.array(picture, mask=np.dstack([~seen] * 3))):
        pixels, valid = read_image(source)
        assert (valid == seen).all() and (pixels[seen] == picture[seen]).all()


def test_a_stack_of_bands_of_several_types(tmp_path, tif, picture):
    tif(picture)
    bands = "".join(
        f'<VRTRasterBand dataType="{kind}" band="{band}"><SimpleSource><SourceBand>{band}</SourceBand>'
        '<SourceFilename relativeToVRT="1">scene.tif</SourceFilename></SimpleSource></VRTRasterBand>'
        for band, kind in enumerate(("Byte", "UInt16", "Float32"), 1)
    )
    (tmp_path / "stack.vrt").write_text(f'<VRTDataset rasterXSize="160" rasterYSize="120">{bands}</VRTDataset>')
    same(tmp_path / "stack.vrt", picture)


def test_bands_come_from_the_flag_the_checkpoint_or_colour_tags(tif, picture):
    path = tif(np.dstack([picture[..., ::-1], picture[..., :2]]), photometric="minisblack")
    with pytest.raises(OrsiError, match=r"5 bands.*--bands"):
        read_image(path)
    with pytest.raises(OrsiError, match="bands 1 to 5"):
        read_image(path, Reading(bands=(0, 1, 2)))
    with pytest.raises(OrsiError, match="takes 3 bands but would get 2"):
        open_scene(path, Reading(bands=(1, 2)), INFO)
    same(path, picture, Reading(bands=(3, 2, 1)))
    assert Raster(path, info=replace(INFO, band_order=(4, 3, 2))).bands == (4, 3, 2)
    assert Raster(path, info=replace(INFO, bands=5)).bands == (1, 2, 3, 4, 5)
    with rasterio.open(path, "r+") as dataset:
        dataset.colorinterp = [
            rasterio.enums.ColorInterp[c] for c in ("blue", "green", "red", "undefined", "undefined")
        ]
    same(path, picture)


def test_nodata_must_match_in_all_bands_and_flags_add_to_it(tif, picture):
    picture = picture.clip(0, 250)
    picture[1, 1], picture[2, 2, 0], picture[3, 3] = 255, 255, 7
    path = tif(picture, nodata=255)
    assert np.argwhere(~read_image(path)[1]).tolist() == [[1, 1]]
    assert np.argwhere(~read_image(path, Reading(bands=(1,)))[1]).tolist() == [[1, 1]]
    assert np.argwhere(~read_image(path, Reading(nodata=7))[1]).tolist() == [[1, 1], [3, 3]]


def test_nan_and_mask_bands_are_filled_from_around_them(tif):
    values = np.full((40, 40, 3), 0.5, np.float32)
    values[10:20, 10:20, 1] = np.nan
    path = tif(values)
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(np.indices((40, 40))[0] < 38)
    pixels, valid = read_image(path)
    assert (pixels == 128).all() and (~valid).sum() == 100 + 80


@pytest.mark.parametrize(
    ("name", "colours", "inverted"),
    [("a.png", [0, 0, 90, 255, 255, 0], False), ("a.png", [255, 255, 255, 0, 0, 0], True), ("a.jpg", None, False)],
)
def test_clouds_as_a_palette_or_a_jpeg(tmp_path, picture, name, colours, inverted):
    cloud = np.zeros((120, 160), bool)
    cloud[21:59, 43:99] = True
    image = Image.fromarray((cloud ^ inverted) * np.uint8(1 if colours else 255))
    if colours:
        image.putpalette(colours)
    image.save(tmp_path / name)
    assert (read_image(picture, Reading(mask=tmp_path / name))[1] == ~cloud).all()


def test_clouds_as_polygons_or_as_a_coarser_raster(tmp_path, tif, picture):
    path, cloud = tif(picture), np.zeros((120, 160), bool)
    cloud[20:60, 40:100] = True
    grid = Raster(path).grid
    write_vectors(tmp_path / "cloud.geojson", Features(np.array([shapely.box(40, 20, 100, 60)])), grid)
    coarse = tif(cloud[::2, ::2].astype(np.uint8), "cloud.tif", transform=grid.resized(80, 60).transform)
    on_nodata = tif(np.where(cloud, 1, -9999).astype(np.float32), "on-nodata.tif", nodata=-9999)
    as_nodata = tif(cloud * np.uint8(255), "as-nodata.tif", nodata=255)
    for mask in (tmp_path / "cloud.geojson", coarse, on_nodata, as_nodata):
        assert (read_image(path, Reading(mask=mask))[1] == ~cloud).all()
    with pytest.raises(OrsiError, match="80 x 60"):
        read_image(picture, Reading(mask=coarse))


@pytest.mark.parametrize("survey_side", [2048, 40])
def test_a_black_collar_is_nodata_and_black_inside_is_not(tif, picture, monkeypatch, survey_side):
    monkeypatch.setattr(collar, "SURVEY_SIDE", survey_side)
    picture[60:100, 80:120] = picture[50, 159] = 0
    values, inside = with_collar(picture)
    for source in (values, tif(values), tif(values.astype(np.uint16) * 8, "deep.tif")):
        assert (read_image(source)[1] == inside).all()


def test_a_collars_jpeg_fringe_is_nodata_in_any_window(tif, picture):
    values, inside = with_collar(cv2.blur(picture, (5, 5)))
    path = tif(values, compress="jpeg", photometric="ycbcr", jpeg_quality=80)
    valid = read_image(path)[1]
    assert not valid[:110][~inside[:110]].any()
    assert valid[cv2.erode(inside.view(np.uint8), np.ones((9, 9))) > 0].all()
    for window in tiles(160, 120, 37, 0):
        assert (read_image(path, Reading(window=window.flatten()))[1] == valid[window.toslices()]).all()


def test_dark_water_a_shadow_and_a_black_ground_are_not_nodata(picture):
    water, shadow, ground = picture.copy(), picture.copy(), np.zeros_like(picture)
    water[:, :60] = np.linspace(-8, 8, 60).clip(0)[:, None]
    shadow[:30, 20:60] = 0
    ground[50:60, 70:100] = 200
    for values in (water, shadow, ground):
        same(values, values)


def test_exif_rotation_is_applied(tmp_path, picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture).save(tmp_path / "turned.jpg", exif=exif)
    upright = np.rot90(np.asarray(Image.open(tmp_path / "turned.jpg")), -1)
    same(tmp_path / "turned.jpg", upright)
    (tmp_path / "turned.jpg.aux.xml").write_text("<PAMDataset/>", encoding="utf-8")  # as QGIS leaves it
    same(tmp_path / "turned.jpg", upright)


@pytest.mark.parametrize("placed", [False, True])
@pytest.mark.parametrize(
    ("name", "driver"), [("a.tif", "GTiff"), ("a.png", "PNG"), ("a.jpg", "JPEG"), ("a.dat", "ENVI")]
)
def test_a_truncated_file_is_an_error(tif, picture, name, driver, placed):
    path = tif(picture, name, driver=driver, **({} if placed else {"crs": None, "transform": None}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(OrsiError, match=f"{name}.*truncated"):
        read_image(path)


def test_what_is_no_usable_image_is_refused(tmp_path, tif, picture, monkeypatch):
    (tmp_path / "text.tif").write_text("no image", encoding="utf-8")
    Image.fromarray(picture).save(tmp_path / "large.png")
    monkeypatch.setattr(storage, "MAX_WHOLE_PIXELS", 10_000)
    for source, cause in [
        (tif(picture, "degrees.tif", crs="EPSG:4326"), "degrees"),
        (tmp_path / "text.tif", "not an image"),
        (tmp_path / "missing.tif", "no such file"),
        (tmp_path / "large.png", "limit of 10,000"),
        (picture.transpose(2, 0, 1), "bands first"),
    ]:
        with pytest.raises(OrsiError, match=cause):
            open_scene(source)
    with pytest.raises(OrsiError, match="--window lies outside"):
        open_scene(picture, Reading(window=(160, 0, 10, 10)))


def test_each_axis_is_resampled_into_the_models_range(tif, picture):
    def shape(source, **flags):
        with open_scene(source, Reading(**flags), INFO) as scene:
            assert scene.output_grid.shape == (120, 160)
            return scene.grid.shape

    assert shape(picture) == shape(picture, gsd=0.4) == shape(picture, gsd=30, resample="never") == (120, 160)
    assert shape(picture, gsd=0.125) == (30, 40)
    assert shape(picture, gsd=4) == (480, 640)
    assert shape(picture, gsd=5, resample="always") == (600, 800)
    for latitude, height in ((60, 240), (36, 148), (20, 120)):
        assert shape(tif(picture, crs="EPSG:4326", transform=Affine(1e-5, 0, 10, 0, -1e-5, latitude))) == (height, 160)
    with pytest.raises(OrsiError, match=r"5\.0 times.*--resample"):
        shape(picture, gsd=5)


def test_reading_on_another_grid_averages_and_reprojects(tif):
    rows, columns = np.indices((120, 160), np.float32) + 0.5
    raster = Raster(tif(np.dstack([columns, rows, (rows + columns) % 2])))
    coarse = raster.read_on(raster.grid.resized(40, 60))[0]
    np.testing.assert_allclose(coarse[7, 5], (22, 15, 0.5), atol=1e-4)
    mercator = CRS.from_epsg(3857)
    (left, top), *_ = raster.grid.to_map(np.array([[-10.0, -10.0]]), mercator)
    target = Grid(100, 100, Affine(0.7, 0, left, 0, -0.7, top), mercator)
    values, valid = raster.read_on(target)
    expected = raster.grid.to_pixels(target.to_map(np.array([[70.5, 40.5]])), mercator)
    np.testing.assert_allclose(values[40, 70, :2], expected[0], atol=0.1)
    assert not valid[:8].any() and valid[10:, 10:].all()


@pytest.mark.parametrize(
    ("name", "share", "gsd"),
    [("bridge", 0.187, 0.097), ("trees", 461 / 160_000, 0.1), ("cars-lonlat", 0, 0.243), ("alpha", 0.9845, 3.09)],
)
def test_real_scenes(real_data, name, share, gsd):
    raster = Raster(real_data / "geotiff" / f"{name}.tif")
    assert 1 - raster.read(raster.grid.window)[1].mean() == pytest.approx(share, rel=0.01)
    assert raster.grid.gsd[0] == pytest.approx(gsd, rel=0.01)
