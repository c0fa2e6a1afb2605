"""Tiles, grids and vector files."""

import csv
import json

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.windows import Window

from orsikit.errors import OrsiError
from orsikit.scene import Grid
from orsikit.tiling import tiles
from orsikit.vectors import Features, read_vectors, write_vectors

UTM = Grid(200, 100, Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000), CRS.from_epsg(32650))
SHAPES = np.array([shapely.box(10, 20, 30, 60), shapely.box(100, 0, 150, 50).difference(shapely.box(110, 10, 120, 20))])
FEATURES = Features(SHAPES, {"class": np.array(["船", "=1+1"]), "score": np.array([0.5, np.nan])})
sides = st.integers(1, 300)


@given(sides, sides, st.integers(8, 128), st.floats(0, 0.7))
def test_tiles_cover_a_scene_exactly(width, height, tile, fraction):
    overlap, cover = int(tile * fraction), np.zeros((height, width), int)
    windows = tiles(width, height, tile, overlap)
    for window in windows:
        assert cover[window.toslices()].shape == (window.height, window.width) == (min(tile, height), min(tile, width))
        cover[window.toslices()] += 1
    assert cover.min() >= 1
    assert len(set(windows)) == len(windows)
    assert (np.diff(sorted({window.col_off for window in windows})) <= tile - overlap).all()


def test_shrunk_tiles_are_as_many_and_a_multiple_of_the_stride():
    assert tiles(700, 300, 640, 128) == [Window(0, 0, 640, 300), Window(60, 0, 640, 300)]
    assert tiles(700, 300, 640, 128, shrink=32) == [Window(0, 0, 416, 300), Window(284, 0, 416, 300)]


def test_an_overlap_as_large_as_the_tile_is_refused():
    with pytest.raises(OrsiError, match="--overlap"):
        tiles(100, 100, 32, 32)


@given(
    st.floats(0.05, 30), st.floats(0.05, 30), st.floats(-180, 180), st.sampled_from([None, 4326, 3857]), sides, sides
)
def test_pixel_to_map_coordinates_invert(across, down, angle, epsg, x, y):
    transform = Affine.translation(500_000, 4_000_000) @ Affine.rotation(angle) @ Affine.scale(across, -down)
    grid, crs, point = Grid(300, 300, transform, UTM.crs), epsg and CRS.from_epsg(epsg), np.array([[x, y]], float)
    np.testing.assert_allclose(grid.to_pixels(grid.to_map(point, crs), crs), point, atol=1e-4)
    part = grid.crop(Window(7, 11, 100, 50)).resized(25, 25)
    np.testing.assert_allclose(part.to_pixels(grid.to_map(point)), (point - (7, 11)) / (4, 2), atol=1e-4)


@pytest.mark.parametrize(
    ("epsg", "transform", "metres"),
    [
        (32650, UTM.transform, (0.5, 0.5)),
        (4326, Affine(1e-5, 0, 10, 0, -1e-5, 60), (0.55800, 1.11412)),  # a degree there is 55.800 by 111.412 km
        (3857, Affine(1, 0, 0, 0, -1, 8_399_738), (0.50126, 0.50042)),  # 60 degrees north
        (2263, Affine(1, 0, 1e6, 0, -1, 2e5), (0.3048, 0.3048)),  # US feet
    ],
)
def test_ground_resolution_and_areas_are_true(epsg, transform, metres):
    grid = Grid(10, 10, transform, CRS.from_epsg(epsg))
    assert grid.gsd == pytest.approx(metres, rel=1e-4)
    assert grid.row_areas(grid.window) == pytest.approx(np.prod(metres), rel=1e-4)


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp"])
@pytest.mark.parametrize("grid", [UTM, Grid(200, 100)])
def test_features_survive_each_format(tmp_path, suffix, grid):
    path, nothing = tmp_path / f"结果 1{suffix}", Features(SHAPES[:0], {k: v[:0] for k, v in FEATURES.columns.items()})
    write_vectors(path, [nothing, FEATURES, nothing, FEATURES], grid)
    back = read_vectors(path, grid)
    assert shapely.hausdorff_distance(back.geometries, np.tile(SHAPES, 2)).max() < 1e-6
    assert list(back.rows()) == [{"class": "船", "score": 0.5}, {"class": "=1+1", "score": None}] * 2
    write_vectors(path, nothing, grid)
    assert pyogrio.read_info(path)["features"] == len(read_vectors(path, grid)) == 0


def test_geojson_follows_its_rfc(tmp_path):
    write_vectors(tmp_path / "a.geojson", FEATURES, UTM)
    collection = json.loads((tmp_path / "a.geojson").read_bytes())
    polygon = shapely.geometry.shape(collection["features"][1]["geometry"])
    assert "crs" not in collection
    assert polygon.centroid.coords[0] == pytest.approx((117.0007, 36.1446), abs=1e-4)
    assert polygon.exterior.is_ccw and not polygon.interiors[0].is_ccw


def test_csv_keeps_text_as_text(tmp_path):
    write_vectors(tmp_path / "a.csv", FEATURES, UTM)
    first, second = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (first["class"], first["x"], first["y"], second["class"]) == ("船", "500010.0", "3999980.0", "'=1+1")
    assert shapely.from_wkt(first["wkt"]).area == 200


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson"])
def test_reading_repairs_and_counts(tmp_path, name):
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    write_vectors(
        tmp_path / name, Features(np.array([shapely.box(5, 5, 5, 5), bow_tie, shapely.box(900, 0, 910, 10)])), UTM
    )
    found = read_vectors(tmp_path / name, UTM)
    assert (len(found), found.repaired, found.empty, found.outside) == (1, 1, 1, 1)
    assert found.geometries[0].area == pytest.approx(50)


def test_a_missing_crs_and_encoding_are_asked_for(tmp_path):
    path, shapes = tmp_path / "a.shp", shapely.to_wkb(shapely.transform(SHAPES[:1], UTM.to_map))
    names = [np.array(["耕地"], object)]
    pyogrio.raw.write(str(path), shapes, names, ["kind"], geometry_type="Polygon", crs="EPSG:32650", encoding="GBK")
    for suffix in (".prj", ".cpg"):
        path.with_suffix(suffix).unlink()
    with pytest.raises(OrsiError, match="GBK"):
        read_vectors(path, UTM, crs="EPSG:32650")
    with pytest.raises(OrsiError, match="names no CRS"):
        read_vectors(path, UTM, encoding="GBK")
    found = read_vectors(path, UTM, crs="EPSG:32650", encoding="GBK")
    assert found.columns["kind"].tolist() == ["耕地"] and found.geometries[0].equals(SHAPES[0])
