"""Imagery as it is delivered: band files, RPCs and control points, addresses, wide strips and sparse files."""

import copy
import logging
import re
import subprocess
import sys
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.windows import Window, subdivide

from changedet.pair import open_pair
from orsikit.band_names import band_of
from orsikit.cli import run as run_command
from orsikit.errors import OrsiError
from orsikit.files import input_fingerprint
from orsikit.listing import list_images
from orsikit.maps import MapOptions
from orsikit.predicting import Output
from orsikit.runtime import Compute
from orsikit.scene import Raster, Reading, gdal, open_scene, read_image, strips
from orsikit.scene.band_files import band_folder, with_band_sets
from orsikit.scene.storage import grid_of, open_gdal, open_storage
from orsikit.vectors import Features, write_vectors
from sod.predict import predict


def at(metres, left=500_000):
    return Affine(metres, 0, left, 0, -metres, 4_000_000)


def whole(source, **flags):
    with closing(Raster(source, Reading(**flags))) as raster:
        return raster.read(raster.grid.window)


@pytest.fixture
def counts():
    return np.random.default_rng(0).integers(1100, 4000, (60, 90, 6), dtype=np.uint16)


@pytest.fixture
def sentinel(tif, counts):
    """Writes bands of 10, 20 and 60 m under names with a place for the band and one for the metres."""

    def write(pattern):
        for index, (band, step) in enumerate({"B01": 6, "B02": 1, "B03": 1, "B04": 1, "B8A": 2, "B11": 2}.items()):
            path = tif(counts[::step, ::step, index], pattern.format(band, 10 * step), transform=at(10 * step))
        return path

    return write


def test_band_files_are_one_image_on_the_finest_grid(sentinel, tif, picture, counts):
    folder = sentinel("date/T50SMF_20240101T030000_{}.tif").parent
    tif(picture, "date/T50SMF_20240101T030000_TCI.tif")
    assert grid_of(folder).transform == at(10) and (whole(folder)[0] == counts[..., [3, 2, 1]]).all()
    values = whole(folder, bands=(5, 6, 1))[0]
    assert (values[..., :2] == counts[::2, ::2, 4:].repeat(2, 0).repeat(2, 1)).all()
    assert (values[..., 2] == counts[::6, ::6, 0].repeat(6, 0).repeat(6, 1)).all()
    with open_scene(folder) as scene:
        assert "Band files: 1 B01, 2 B02, 3 B03, 4 B04, 5 B8A, 6 B11" in scene.notes
        assert (copy.deepcopy(scene).read(scene.grid.window)[0] == scene.read(scene.grid.window)[0]).all()
    before = input_fingerprint(folder)
    tif(counts[:30, :45, 0], "date/T50SMF_20240101T030000_B12.tif", transform=at(20))
    assert input_fingerprint(folder) != before


def test_a_sentinel_product_gives_reflectance_and_each_bands_gaps(tmp_path, sentinel, tif, counts):
    for metres in (10, 20, 60):
        (tmp_path / f"S2A.SAFE/GRANULE/L2A/IMG_DATA/R{metres}m").mkdir(parents=True)
    counts[10:20, 10:20, 5] = 0
    pattern = "S2A.SAFE/GRANULE/L2A/IMG_DATA/R{1}m/T50SMF_20240101T030000_{0}_{1}m.tif"
    sentinel(pattern)
    tif(counts[::2, ::2, 0], pattern.format("B04", 20), transform=at(20))
    (tmp_path / "S2A.SAFE/MTD_MSIL2A.xml").write_bytes(b'<BOA_ADD_OFFSET band_id="0">-1000</BOA_ADD_OFFSET>')
    values, valid = whole(tmp_path / "S2A.SAFE")
    assert valid.all() and values == pytest.approx((counts[..., [3, 2, 1]] - 1000) / 1e4, abs=1e-6)
    assert (whole(tmp_path / "S2A.SAFE", bands=(5, 6))[1] == (counts[..., 5] > 0)).all()


def test_landsats_pan_band_sets_no_grid_and_its_metadata_scales(tmp_path, tif, counts):
    name = "date/LC08_L1TP_120038_20240101_20240102_02_T1_"
    for band in range(1, 5):
        tif(counts[..., band], f"{name}B{band}.TIF", transform=at(30))
    tif(np.ones((119, 179), np.uint16), f"{name}B8.TIF", transform=at(15, 500_007.5))
    lines = (f"REFLECTANCE_MULT_BAND_{band} = 2.0E-05\nREFLECTANCE_ADD_BAND_{band} = -0.1\n" for band in range(1, 9))
    (tmp_path / f"{name}MTL.txt").write_text("".join(lines), encoding="utf-8")
    assert whole(tmp_path / "date")[0] == pytest.approx(counts[..., [4, 3, 2]] * 2e-5 - 0.1, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "band", "acquisition"),
    [
        ("B8A.jp2", "B8A", ""),
        ("T32TPP_20180211T102141_B02_10m.jp2", "B02", "T32TPP_20180211T102141"),
        ("LC08_L2SP_02_T1_ST_B10.TIF", "B10", "LC08_L2SP_02_T1"),
        ("LE07_T1_sr_band3.tif", "band3", "LE07_T1"),
        ("HLS.S30.T10TEK.v2.0.B04.tif", "B04", "HLS.S30.T10TEK.v2.0"),
        ("red_river_B4_red.tif", "B4", "red_river"),
        ("nir08.tif", "nir08", ""),
        ("field_red edge.tif", "red edge", "field"),
        ("field_B5_red_edge.tif", "B5", "field"),
        ("S2B_scene.tif", None, None),
        ("B2.png", None, None),
    ],
)
def test_a_band_is_known_by_its_files_name(tmp_path, name, band, acquisition):
    found = band_of(tmp_path / name)
    assert (found and found.name, found and found.acquisition) == (band, acquisition)


@pytest.mark.parametrize(
    ("pattern", "bands"),
    [
        ("Green_Bay_{}", ("red", "green", "blue")),
        ("yellow_river_{}", ("red", "green", "blue")),
        ("S2B_33UUP_{}", ("red", "green", "blue", "swir16", "red_edge")),
        ("field_B2_{}", ("B04", "B03", "B02")),
    ],
)
def test_the_rest_of_a_name_does_not_change_the_colours(tmp_path, tif, counts, pattern, bands):
    for index, band in enumerate(bands):
        tif(counts[..., index], f"date/{pattern.format(band)}.tif")
    assert (whole(tmp_path / "date")[0] == counts[..., :3]).all()


def test_an_image_that_begins_like_a_products_extra_is_kept(sentinel, tif, picture):
    folder = sentinel("in/{}.tif").parent
    tif(picture, "in/SCL.tif")
    tif(picture, "in/stadium.tif")
    assert [image.stem for image in with_band_sets(folder, list_images(folder))] == ["in", "stadium"]


def test_tiles_and_pictures_called_b1_and_b2_are_no_bands(tmp_path, tif, picture):
    for number in (1, 2, 3):
        tif(picture[..., 0], f"tiles/B{number}.tif", transform=at(1, 500_000 + 160 * number))
        tif(picture, f"pictures/B{number}.tif")
    assert band_folder(tmp_path / "tiles") is None and band_folder(tmp_path / "pictures") is None
    plain = [tif(picture[..., 0], f"plain/{row}{n}.tif", crs=None, transform=None) for row in "AB" for n in (1, 2, 3)]
    assert with_band_sets(tmp_path / "plain", plain) == plain


def test_two_acquisitions_and_another_image_in_one_folder(sentinel, tif, picture):
    folder = tif(picture, "in/T50SMF_2024_town.tif").parent
    tif(picture, "in/T50SMF_2024_TCI.tif")
    for year in (2023, 2024):
        sentinel(f"in/T50SMF_{year}_{{}}.tif")
    found = with_band_sets(folder, list_images(folder))
    assert [image.stem for image in found] == ["T50SMF_2023", "T50SMF_2024", "T50SMF_2024_town"]


def test_a_damaged_band_file_is_named(sentinel):
    path = sentinel("date/{}.tif")
    path.write_bytes(b"II*")
    with pytest.raises(OrsiError, match=r"B11\.tif: not an image"):
        read_image(path.parent)


@pytest.fixture
def ramps():
    """Each pixel's own x and y."""
    rows, columns = np.indices((120, 160), np.float32) + 0.5
    return np.dstack([columns, rows, rows])


def source_pixels(path, crs):
    """For the valid pixels of a warped image of `ramps`, away from its edge: their x and y in the file and on a map."""
    values, valid = whole(path)
    rows, columns = np.nonzero(valid & (abs(values[..., 0] - 80) < 76) & (abs(values[..., 1] - 60) < 56))
    assert valid.sum() == pytest.approx(120 * 160, rel=0.02) and not valid.all()
    return values[rows, columns, :2], grid_of(path).to_map(np.column_stack([columns, rows]) + 0.5, crs)


def test_control_points_are_warped(tif, ramps):
    true = at(2) @ Affine.rotation(25)
    points = [GroundControlPoint(y, x, *(true @ (x, y))) for x in (0, 160) for y in (0, 120)]
    path = tif(ramps, transform=None, gcps=points)
    pixels, places = source_pixels(path, None)
    assert grid_of(path).gsd == (2, 2) and abs(np.column_stack(~true @ places.T) - pixels).max() < 0.1
    for index, band in enumerate(("red", "green", "blue")):
        folder = tif(ramps[..., index], f"bands/{band}.tif", transform=None, gcps=points).parent
    assert grid_of(folder) == grid_of(path) and (whole(folder)[0] == whole(path)[0]).all()
    with pytest.raises(OrsiError, match="labels or masks by pixel would not fit"):
        open_storage(path)
    for few in (points[:2], [GroundControlPoint(n, n, 500_000 + n, n) for n in range(3)]):
        with pytest.raises(OrsiError, match="three or more that are not in a line"):
            read_image(tif(ramps, transform=None, gcps=few))


def test_rpcs_are_warped_at_their_mean_height(tif, ramps):
    def terms(*first):
        return [*first, *[0] * (20 - len(first))]

    # The terms are 1, longitude, latitude and height; samples and lines count from the first pixel's centre.
    rpcs = RPC(
        900, 500, 36, 0.001, terms(1), terms(0, 0.3, -1), 60, 80, 117, 0.00125, terms(1), terms(0, 1, 0.3, 0.2), 80, 80
    )
    path = tif(ramps, transform=None, crs=None, rpcs=rpcs)
    pixels, places = source_pixels(path, "EPSG:4326")
    east, north = ((places - (117, 36)) / (0.00125, 0.001)).T
    expected = np.column_stack([80.5 + 80 * (east + 0.3 * north), 60.5 + 80 * (0.3 * east - north)])
    assert grid_of(path).crs == "EPSG:32650" and abs(expected - pixels).max() < 0.1
    with open_scene(path) as scene:
        assert (copy.deepcopy(scene).read(scene.grid.window)[0] == scene.read(scene.grid.window)[0]).all()


SERVER = """
import http.server, pathlib, re, sys

class Ranges(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, query = self.path.partition("?")
        file = pathlib.Path(sys.argv[1], name.rpartition("/")[2])
        if "expired" in query or not file.is_file():
            return self.send_error(403 if query else 404)
        data = file.read_bytes()
        if self.command == "HEAD":
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            return self.end_headers()
        first, last = map(int, re.findall(r"\\d+", self.headers["Range"]))
        part = data[first : last + 1]
        with open(f"{sys.argv[1]}/served", "a") as served:
            print(len(part), file=served)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)

    do_HEAD = do_GET

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Serves `tmp_path` on loopback, also as S3. It is a process, as GDAL may hold the GIL."""
    command = [sys.executable, "-I", "-S", "-c", SERVER, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            host = f"127.0.0.1:{int(server.stdout.readline())}"
            settings = {"NO_SIGN_REQUEST": "YES", "EC2_METADATA_DISABLED": "true", "S3_ENDPOINT": host}
            for name, value in {**settings, "HTTPS": "NO", "VIRTUAL_HOSTING": "FALSE"}.items():
                monkeypatch.setenv(f"AWS_{name}", value)
            for name in ("no_proxy", "NO_PROXY"):
                monkeypatch.setenv(name, "127.0.0.1")
            yield host
        finally:
            server.kill()


@pytest.mark.parametrize("address", ["http://{}/scene.tif", "s3://bucket/scene.tif"])
def test_an_address_is_read_by_window(tmp_path, tif, host, address):
    pixels = np.random.default_rng(0).integers(40, 256, (2100, 2100, 3), dtype=np.uint8)
    path = tif(pixels, driver="COG", compress="none", blocksize=128)
    with open_scene(address.format(host), Reading(window=(900, 800, 200, 100))) as scene:
        assert (scene.read(scene.grid.window)[0] == pixels[800:900, 900:1100]).all()
        assert scene.raster.grid == grid_of(path)
    assert sum(map(int, (tmp_path / "served").read_bytes().split())) < path.stat().st_size / 4


def test_a_signed_address_leaves_no_secret(tmp_path, tif, host, model, picture, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    path, weights, out = tif(np.tile(picture, (3, 3, 1)), tiled=True), model(), tmp_path / "out"
    (tmp_path / "cut.tif").write_bytes(path.read_bytes()[:200_000])
    signed = f"http://user:hush1@{host}/{{}}?key=hush2&sig=hush3//hush4{{}}".format
    flags = [f"--weights={weights}", "--runtime=onnx", f"--out={out / 'map.tif'}", f"--preview={out / 'map.png'}"]
    run_command(predict, [signed("scene.tif", ""), *flags])
    addresses = [signed("scene.tif", ""), signed("scene.tif", "expired"), signed("cut.tif", ""), signed("none.tif", "")]
    results = predict(addresses, out=out / "list", weights=weights, compute=Compute(runtime="onnx"))
    assert len(results.failures) == 3 and "403" in results.failures[0] and (out / "list" / "scene.tif").exists()
    with rasterio.open(out / "map.tif") as result:
        assert (result.read(1) == predict(path, weights=weights, compute=Compute(runtime="onnx")).data.values).all()
    said = "".join([*capfd.readouterr(), caplog.text, repr(results)])
    assert f"http://{host}/scene.tif" in said and not re.findall(r".{0,80}hush.{0,20}", said)
    assert not [file for file in out.rglob("*") if file.is_file() and b"hush" in bytes(file) + file.read_bytes()]


def test_an_address_must_hold_a_geotiff(tmp_path, tif, host, picture):
    rasterio.shutil.copy(tif(picture), tmp_path / "local.vrt", driver="VRT")
    with pytest.raises(OrsiError, match="that of a GeoTIFF"):
        read_image(f"http://{host}/local.vrt")


def test_each_row_of_a_wide_striped_file_is_decoded_once(tif, picture, monkeypatch):
    path, mask = tif(picture, compress="deflate"), picture[..., 0] > 60
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), open_gdal(path, "r+") as dataset:
        dataset.write_mask(mask)
    monkeypatch.setattr(strips, "WIDE_ROW", 100)
    monkeypatch.setattr(strips, "ROWS", 50)
    decoded = []

    def counted(self, *bands, read=rasterio.io.DatasetReader.read, **flags):
        decoded.append((pixels := read(self, *bands, **flags)).shape[-2])
        return pixels

    monkeypatch.setattr(rasterio.io.DatasetReader, "read", counted)
    with closing(open_storage(path)) as file:
        for window in subdivide(file.grid.window, 40, 32):
            assert (file.read([3, 1], window) == picture[window.toslices()][..., [2, 0]]).all()
            assert (file.read_mask(window) == mask[window.toslices()]).all()
        assert sum(decoded) == 120
        assert (file.read([3, 1], Window(5, 0, 9, 120)) == picture[:, 5:14, [2, 0]]).all()


@pytest.fixture
def sparse(tmp_path, picture):
    """Writes `picture` into an otherwise empty file of 2,600 pixels a side."""

    def write(name="sparse.tif", count=3, **profile):
        profile = {"crs": "EPSG:32650", "transform": at(1), "tiled": True, "compress": "deflate", **profile}
        with open_gdal(tmp_path / name, "w", width=2600, height=2600, count=count, dtype="uint8", **profile) as file:
            bands = np.dstack([picture, np.full((120, 160), 255, np.uint8)]).transpose(2, 0, 1)
            file.write(bands[:count], window=Window(1200, 800, 160, 120))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "profile",
    [
        {"sparse_ok": True, "nodata": 0},
        {"sparse_ok": True},
        {"nodata": 1},
        {"nodata": 0, "interleave": "band"},
        {"count": 4, "photometric": "RGB", "alpha": "YES"},
    ],
)
def test_empty_blocks_are_known_without_reading(sparse, picture, profile):
    with open_scene(sparse(**profile)) as scene:
        windows = scene.with_data(subdivide(scene.grid.window, 200, 200), scene.grid)
        assert sum(scene.read(window)[1].sum() for window in windows) == 120 * 160 and len(windows) <= 9
        assert (scene.read(Window(1200, 800, 160, 120))[0] == picture).all()


def test_even_ground_and_what_lies_between_a_vrts_sources(tmp_path, tif, picture):
    pixels = np.tile(picture, (18, 14, 1))
    pixels[500:1500, 500:1500] = 0
    with open_scene(tif(pixels, tiled=True, compress="deflate")) as scene:
        assert scene.read(Window(800, 800, 100, 100))[1].all() and scene.footprint_on(scene.grid) is None
    source = f"""<SimpleSource><SourceFilename>{tif(picture, "part.tif")}</SourceFilename>
        <SrcRect xOff="0" yOff="0" xSize="160" ySize="120"/><DstRect xOff="3000" yOff="600" xSize="160" ySize="120"/>
        </SimpleSource>"""
    band = f'<VRTRasterBand dataType="Byte"><NoDataValue>0</NoDataValue>{source}</VRTRasterBand>'
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="4000" rasterYSize="3000">{band}</VRTDataset>', "utf-8")
    with open_scene(tmp_path / "a.vrt") as scene:
        assert scene.footprint_on(scene.grid).bounds == (2816, 512, 3328, 768)


def test_a_sparse_pair_is_aligned_on_its_imagery(sparse):
    with open_pair(sparse(nodata=0), sparse("later.tif", nodata=0, transform=at(1, 500_009)), shift="auto") as pair:
        windows = pair.with_data(subdivide(pair.grid.window, 200, 200), pair.grid)
        assert sum(pair.read(window)[1].sum() for window in windows) >= 120 * 151 and len(windows) <= 9


def test_a_sparse_file_gives_the_same_result_with_its_empty_blocks_skipped(tmp_path, sparse, model, monkeypatch):
    path, zones = sparse(nodata=0, sparse_ok=True), tmp_path / "zones.geojson"
    shapes = shapely.box([1250, 100], [850, 1800], [2500, 900], [2000, 2300])
    write_vectors(zones, Features(shapes, {"name": np.array(["across", "empty"], object)}), grid_of(path))
    run = partial(predict, path, weights=model(), options=MapOptions(tile=256), compute=Compute(runtime="onnx"))
    skipped = run(out=tmp_path / "skipped.tif", output=Output(zones=zones)).summary
    monkeypatch.setattr(gdal, "find_even_blocks", lambda *_: None)
    read = run(out=tmp_path / "read.tif", output=Output(zones=zones)).summary
    assert (skipped.observed, skipped.unobserved) == (120 * 160, 2600**2 - 120 * 160)
    assert (skipped.counts, skipped.areas, skipped.zones) == (read.counts, read.areas, read.zones)
    for one, other in zip(whole(tmp_path / "skipped.tif"), whole(tmp_path / "read.tif"), strict=True):
        assert (one == other).all() and one.any()
