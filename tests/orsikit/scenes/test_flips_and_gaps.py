"""Test-time augmentation of maps, and tiles that are left out."""

import numpy as np
import pytest
from rasterio.windows import Window

from orsikit.maps import MapOptions
from orsikit.runtime import Compute, Predictor
from orsikit.scene import Source
from orsikit.scene.storage import open_gdal
from orsikit.tiling import group_in_blocks, tiles
from sod.predict import predict

ONNX = Compute(runtime="onnx")


@pytest.fixture
def lopsided(monkeypatch):
    """A network that gives the red band in its input's top left quarter, and nothing elsewhere."""

    def call(self, pixels):
        result = np.zeros((len(pixels), 1, 64, 64), np.float32)
        result[:, 0, :32, :32] = pixels[:, :32, :32, 0] / 255
        return result

    monkeypatch.setattr(Predictor, "__call__", call)


def test_each_flip_is_undone_and_counts_a_quarter(model, picture, lopsided):
    image = picture[:64, :128] // 4 * 4
    result = predict(image, weights=model(), options=MapOptions(tile=64, overlap=0, tta=True), compute=ONNX)
    np.testing.assert_array_equal(result.data.values, image[..., 0] // 4)


def test_a_view_of_the_whole_is_flipped_too(model, lopsided):
    image, weights = np.full((202, 202, 3), 200, np.uint8), model(tile=100, largest_tile=200)
    result = predict(image, weights=weights, options=MapOptions(tta=True), compute=ONNX)
    assert "one view of the whole" in str(result) and (result.data.values == 50).all()


def test_a_block_spans_no_gap():
    row = tiles(1000, 100, 100, 0)
    assert group_in_blocks([*row[:2], *row[7:]]) == [row[:2], row[7:]]
    assert group_in_blocks([]) == []


def test_a_sparse_files_empty_blocks_are_not_read(tmp_path, model, picture, monkeypatch):
    profile = {"width": 4200, "height": 1024, "count": 3, "dtype": "uint8", "nodata": 0, "tiled": True}
    with open_gdal(tmp_path / "sparse.tif", "w", driver="GTiff", sparse_ok=True, **profile) as dataset:
        dataset.write(picture.transpose(2, 0, 1), window=Window(800, 300, 160, 120))
    read, read_tiles = [], Source.read_tiles
    monkeypatch.setattr(Source, "read_tiles", lambda *given: read.extend(given[1]) or read_tiles(*given))
    result = predict(tmp_path / "sparse.tif", weights=model(), options=MapOptions(tile=64, overlap=0), compute=ONNX)
    np.testing.assert_array_equal(result.data.values[300:420, 800:960], picture[..., 0])
    assert result.data.valid.sum() == 120 * 160 and 0 < len(read) <= 36
