"""The commands against other tools: `python benchmarks/speed.py`. It needs ORSIKIT_DATA, and SAHI for `detection`."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, get_args

import cv2
import numpy as np
import psutil

from orsikit.cli import run
from orsikit.dataset import Dataset, open_dataset
from orsikit.errors import OrsiError
from orsikit.scene import Grid, read_image
from orsikit.scene.geotiff import write_tile
from orsikit.tables import format_table

Part = Literal["saliency", "change", "detection", "network", "start", "training", "filling"]
HERE = Path(__file__).parent
Command = Sequence[object]


def speed(*, parts: tuple[Part, ...] = get_args(Part), repeats: int = 3) -> None:
    """Run the contenders of each part in turn, and print medians, ratios and peak memory.

    Args:
        parts: Which to run.
        repeats: How often each contender runs.
    """
    measures: dict[str, Callable[[Path, int], str]] = {
        "saliency": _saliency,
        "change": _change,
        "detection": lambda *_: measure_process([HERE / "detection.py"])[2],
        "network": lambda *_: measure_process([HERE / "detector_network.py"])[2],
        "start": _start,
        "training": _training,
        "filling": lambda *_: measure_process([HERE / "filling_speed.py", _levir().root / "val"])[2],
    }
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"\n## {part}\n{measures[part](Path(scratch), repeats)}", flush=True)


def measure_process(arguments: Command) -> tuple[float, float, str]:
    """Seconds, peak resident megabytes (sampled every 10 ms) and the output of a Python process."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        with psutil.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=subprocess.DEVNULL) as child:
            while child.poll() is None:
                peak = max(peak, child.memory_info().rss)
                time.sleep(0.01)
        seconds = time.perf_counter() - start
        if child.returncode:
            raise OrsiError(f"python {' '.join(map(str, arguments))} ended with status {child.returncode}")
        output.seek(0)
        return seconds, peak / 1e6, output.read()


def _race(contenders: Mapping[str, Command], repeats: int, *, ratio: bool = True) -> str:
    """Whole commands, from start to exit. The first contender is the one that the others are held against."""
    runs: dict[str, list[tuple[float, float, str]]] = {name: [] for name in contenders}
    for _, (name, command) in itertools.product(range(repeats), contenders.items()):
        runs[name].append(measure_process(command))
    medians = {name: statistics.median(seconds for seconds, _, _ in found) for name, found in runs.items()}
    rows = [
        {"": name, "seconds": medians[name], "peak MB": round(max(peak for _, peak, _ in found))}
        | ({"speed": next(iter(medians.values())) / medians[name]} if ratio else {})
        | {"note": next((line for line in found[-1][2].splitlines() if "in the network" in line), "")}
        for name, found in runs.items()
    ]
    return format_table(rows, digits=2)


def _levir() -> Dataset:
    return open_dataset("levir-cd", "changedet")


def _predict(task: str, inputs: Sequence[Path] | None, out: Path) -> Command:
    """A predict command, on a 512 px image without `inputs`. That image is run now, so that the model is compiled."""
    small = [out.with_name("small.png")] * (2 if task == "changedet" else 1)
    cv2.imwrite(str(small[0]), read_image(_levir().val[0].images[1])[0][:512, :512, ::-1])
    command = ["-m", f"{task}.predict", "--device", "cpu", "--overwrite", "--out"]
    measure_process([*command, out.with_name("first.csv"), *small])
    return [*command, out, *(inputs or small)]


def _saliency(scratch: Path, repeats: int) -> str:
    folder = open_dataset("eorssd", "sod").test[0].images[0].parent
    plain = [HERE / "plain_loops.py", "saliency", folder, scratch / "plain"]
    return _race({"EGLANet, eager": plain, "sod.predict": _predict("sod", [folder], scratch / "maps")}, repeats)


def _change(scratch: Path, repeats: int) -> str:
    pair, samples = [scratch / "before.tif", scratch / "after.tif"], _levir().train[:16]
    for date, path in enumerate(pair):
        tiles = [read_image(sample.images[date])[0] for sample in samples]
        write_tile(path, np.vstack([np.hstack(tiles[row : row + 4]) for row in range(0, 16, 4)]), Grid(4096, 4096))
    plain = [HERE / "plain_loops.py", "change", *pair, scratch / "plain.png"]
    return _race(
        {"eager tile loop": plain, "changedet.predict": _predict("changedet", pair, scratch / "change.tif")}, repeats
    )


def _start(scratch: Path, repeats: int) -> str:
    outputs = {"yolo_ext": "boxes.geojson", "sod": "map.png", "changedet": "change.png"}
    return _race({task: _predict(task, None, scratch / name) for task, name in outputs.items()}, repeats, ratio=False)


def _training(scratch: Path, _: int) -> str:
    lines = []
    for task, data in (("sod", "eorssd"), ("changedet", "levir-cd")):
        flags = ["--data", data, "--out", scratch / task, "--epochs", 0.1, "--batch", 8]
        _, peak, output = measure_process(["-m", f"{task}.train", *flags])
        lines += [f"{task}: {line}; peak {peak:.0f} MB" for line in output.splitlines() if "aiting" in line]
    return "\n".join(lines)


if __name__ == "__main__":
    run(speed)
