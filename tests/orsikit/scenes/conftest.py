from dataclasses import replace

import numpy as np
import onnx
import pytest
from affine import Affine

from orsikit.scene.storage import open_gdal
from orsikit.weights.model_info import METADATA_KEY, ModelInfo

UTM = Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)


@pytest.fixture
def tif(tmp_path):
    """Writes an H x W (x C) array as a raster, by default a GeoTIFF of half-metre pixels in UTM."""

    def write(values, name="scene.tif", **profile):
        bands = np.atleast_3d(values).transpose(2, 0, 1)
        count, height, width = bands.shape
        profile = {"driver": "GTiff", "crs": "EPSG:32650", "transform": UTM, **profile}
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with open_gdal(path, "w", width=width, height=height, count=count, dtype=bands.dtype, **profile) as dataset:
            dataset.write(bands)
        return path

    return write


@pytest.fixture
def picture():
    """Noise in 40..255: no pixel of it is dark."""
    return np.random.default_rng(0).integers(40, 256, (120, 160, 3), dtype=np.uint8)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Writes a stand-in network as ONNX, which gives the image's first bands over 255, averaged over `blur` px."""

    def write(outputs=1, blur=1, **settings):
        info = replace(ModelInfo("sod", "stand-in", ("background", "object"), size=64), **settings)
        graph = onnx.parser.parse_model(f"""
            <ir_version: 9, opset_import: ["": 17]>
            stand_in (uint8[N, H, W, 3] pixels) => (float[N, {outputs}, H, W] probabilities)
            <float full = {{255}}, int64[1] start = {{0}}, int64[1] stop = {{{outputs}}}, int64[1] axis = {{1}}>
            {{
                floats = Cast<to = 1>(pixels)
                bands = Transpose<perm = [0, 3, 1, 2]>(floats)
                kept = Slice(bands, start, stop, axis)
                mean = AveragePool<
                    kernel_shape = [{blur}, {blur}], pads = {[blur // 2] * 4}, count_include_pad = 1
                >(kept)
                probabilities = Div(mean, full)
            }}""")
        onnx.helper.set_model_props(graph, {METADATA_KEY: info.to_json()})
        path = tmp_path_factory.mktemp("model") / "stand-in.onnx"
        onnx.save(graph, path)
        return path

    return write
