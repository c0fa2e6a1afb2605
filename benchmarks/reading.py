"""Whether a prediction's CPU time follows the imagery in a file, and not the file's width or its empty area.

Run: python benchmarks/reading.py [--cases striped sparse] [--commands sod changedet yolo_ext] [--scale 0.5]
"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from affine import Affine
from rasterio.windows import Window
from scenes import write_repeated, write_stand_in

from orsikit.cli import run
from orsikit.sample import sample_folder
from orsikit.scene import read_image
from orsikit.scene.storage import open_gdal
from orsikit.tables import format_table

STRIPED_WIDTH, STRIPED_HEIGHT = 16_000, 512
SPARSE_SIDE, IMAGERY_SIDE = 10_000, 1024


def measure_reading(
    *,
    cases: Sequence[Literal["striped", "sparse"]] = ("striped", "sparse"),
    commands: Sequence[Literal["sod", "changedet", "yolo_ext"]] = ("sod", "changedet", "yolo_ext"),
    scale: float = 1.0,
) -> str:
    """Run each command on a file and on one of ten times its size, and print the CPU seconds of each process.

    The striped pair, of deflated rows, goes through change detection with the difference of the dates as its network,
    so that reading shows. The sparse files hold the same megapixel, and go through the bundled models.

    Args:
        cases: Which files.
        commands: Those that the sparse files go through.
        scale: Of the files' widths, for a quick trial.
    """
    rows = []
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        samples = [sample_folder() / f"scene-{date}.tif" for date in ("before", "after")]
        if "striped" in cases:
            flag, seconds = f"--weights={write_stand_in(work / 'stand-in.onnx')}", []
            _seconds("changedet", samples, work, flag)  # compiles the model, which is no part of a scene's cost
            for width in (round(STRIPED_WIDTH * scale * factor) for factor in (1, 10)):
                pair = [write_repeated(one, work / one.name, width, STRIPED_HEIGHT, striped=True) for one in samples]
                seconds.append(_seconds("changedet", pair, work, flag))
            rows.append(_row("striped", "changedet", *seconds))
        if "sparse" in cases:
            sides = [round(SPARSE_SIDE * scale * factor**0.5) for factor in (1, 10)]
            pairs = [[_write_sparse(one, work / f"{side}-{one.name}", side) for one in samples] for side in sides]
            for command in commands:
                dates = 2 if command == "changedet" else 1
                seconds = [_seconds(command, pair[:dates], work) for pair in (pairs[0], *pairs)]
                rows.append(_row("sparse", command, *seconds[1:]))
    return format_table(rows, digits=2)


def _row(case: str, command: str, small: float, large: float) -> dict[str, object]:
    return {"file": case, "command": command, "CPU s": small, "ten times the size": large, "ratio": large / small}


def _seconds(command: str, images: Sequence[Path], work: Path, *flags: str) -> float:
    out = work / ("boxes.geojson" if command == "yolo_ext" else "map.tif")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    arguments = [sys.executable, "-m", f"{command}.predict", *map(str, images), f"--out={out}", "--overwrite", *flags]
    subprocess.run(arguments, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _write_sparse(sample: Path, path: Path, side: int) -> Path:
    places = np.arange(IMAGERY_SIDE)
    pixels = read_image(sample)[0].take(places, axis=0, mode="wrap").take(places, axis=1, mode="wrap")
    place = {"crs": "EPSG:32650", "transform": Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)}
    layout = {"tiled": True, "compress": "deflate", "sparse_ok": True, "nodata": 0}
    with open_gdal(path, "w", width=side, height=side, count=3, dtype="uint8", **place, **layout) as dataset:
        dataset.write(pixels.transpose(2, 0, 1), window=Window(side // 3, side // 3, IMAGERY_SIDE, IMAGERY_SIDE))
    return path


if __name__ == "__main__":
    run(measure_reading)
