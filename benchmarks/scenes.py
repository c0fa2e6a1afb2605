"""Peak memory and time of `changedet.predict` on generated pairs of WHU-CD's size and of a tenth of its area.

Run: python benchmarks/scenes.py [--scale 0.1] [--stand-in] [--striped] [--suffix .gpkg]
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from affine import Affine
from rasterio.windows import Window, subdivide
from speed import measure_process

from orsikit.cli import run
from orsikit.sample import sample_folder
from orsikit.scene import read_image
from orsikit.scene.storage import open_gdal
from orsikit.tables import format_table
from orsikit.weights.model_info import METADATA_KEY, ModelInfo

WHU_CD = 32_507, 15_354


def measure_scenes(
    *,
    scale: float = 1.0,
    weights: Path | None = None,
    stand_in: bool = False,
    striped: bool = False,
    suffix: str = ".tif",
    folder: Path | None = None,
) -> str:
    """Predict each pair in a process of its own, and print its time and peak memory.

    Args:
        scale: Of the large pair's sides, for a quick trial.
        weights: A change model (default: the bundled one).
        stand_in: Use the difference of the dates as the network, to measure all that is around it.
        striped: Store the pairs in rows, not in tiles.
        suffix: The result's format.
        folder: Where the pairs are written, about 2 GB at full size (default: the temporary folder).
    """
    rows = []
    with tempfile.TemporaryDirectory(dir=folder) as name:
        work = Path(name)
        weights = write_stand_in(work / "stand-in.onnx") if stand_in else weights
        flags = [f"--out={work / 'change'}{suffix}", "--overwrite", *([f"--weights={weights}"] if weights else [])]
        samples = [sample_folder() / f"scene-{date}.tif" for date in ("before", "after")]
        measure_process(
            ["-m", "changedet.predict", *samples, *flags]
        )  # compiles the model, which is no part of a scene's cost
        for share in (0.1, 1.0):
            width, height = (round(side * scale * share**0.5) for side in WHU_CD)
            pair = [write_repeated(sample, work / sample.name, width, height, striped) for sample in samples]
            seconds, peak, summary = measure_process(["-m", "changedet.predict", *pair, *flags])
            network = next(line for line in summary.splitlines() if "in the network" in line).split()[2]
            rate = width * height / 1e6 / seconds
            rows.append(
                {"pair": f"{width} x {height}", "seconds": seconds, "Mpx/s": rate, "network": network, "peak MB": peak}
            )
    small, large = rows
    memory, duration = (large[key] / small[key] for key in ("peak MB", "seconds"))
    growth = f"Ten times the area: {memory:.2f} times the memory, {duration:.1f} times the time"
    return f"{format_table(rows, digits=1)}\n{growth}"


def write_repeated(sample: Path, path: Path, width: int, height: int, striped: bool) -> Path:
    pixels = read_image(sample)[0].transpose(2, 0, 1)
    place = {"crs": "EPSG:32650", "transform": Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)}
    layout = {"tiled": not striped, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    row = pixels.take(np.arange(width), axis=2, mode="wrap")
    with open_gdal(path, "w", width=width, height=height, count=3, dtype="uint8", **place, **layout) as dataset:
        for window in subdivide(Window(0, 0, width, height), 256, width):
            dataset.write(row.take(np.arange(*window.toranges()[0]), axis=1, mode="wrap"), window=window)
    return path


def write_stand_in(path: Path) -> Path:
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        difference (uint8[N, H, W, 6] pixels) => (float[N, 1, H, W] change)
        <float[1, 6, 1, 1] signs = {0.0025, 0.0025, 0.0025, -0.0025, -0.0025, -0.0025}, float one = {1}>
        {
            floats = Cast<to = 1>(pixels)
            bands = Transpose<perm = [0, 3, 1, 2]>(floats)
            difference = Conv(bands, signs)
            size = Abs(difference)
            change = Min(size, one)
        }""")
    info = ModelInfo("changedet", "stand-in", ("unchanged", "change"), size=256)
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    onnx.save(model, path)
    return path


if __name__ == "__main__":
    run(measure_scenes)
