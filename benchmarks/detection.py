"""Detection on 4,096 px scenes against SAHI, with the same PyTorch weights, tile, overlap and threshold.

Run: python benchmarks/detection.py [--weights best.pt]
SAHI is not a dependency: docs/speed.md says how to install it.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from orsikit.cli import run
from orsikit.masks import MaskOptions
from orsikit.runtime import Compute
from orsikit.scene import Grid, read_image
from orsikit.scene.geotiff import write_tile
from orsikit.tables import format_table
from yolo_ext.boxes import Boxes, corners_of
from yolo_ext.labels.collect import collect
from yolo_ext.labels.options import LabelOptions
from yolo_ext.labels.records import Findings
from yolo_ext.predict import predict
from yolo_ext.scoring.comparison import compare_boxes
from yolo_ext.weights import find_weights

SIDE, ROWS = 4096, 7
TILE, OVERLAP = 640, 128


def make_scenes(folder: Path, data: Path | str = "nwpu-vhr10") -> dict[Path, Boxes]:
    """Lay NWPU's validation images side by side in as many scenes as they fill. Objects cut thereby are `difficult`."""
    labels = collect(Path(data), None, LabelOptions(), MaskOptions(), Findings(), oriented=False).labels
    waiting = [entry for entry in labels if entry.split == "val"]
    random.Random(0).shuffle(waiting)
    scenes: dict[Path, Boxes] = {}
    while True:
        scene, parts = np.full((SIDE, SIDE, 3), 114, np.uint8), []
        for row in range(ROWS):
            left, top = 0, row * SIDE // ROWS
            while left < SIDE:
                if not waiting:
                    return scenes
                entry = waiting.pop()
                pixels = read_image(entry.image)[0][: SIDE // ROWS, : SIDE - left]
                height, width = pixels.shape[:2]
                scene[top : top + height, left : left + width] = pixels
                shown = entry.boxes.clipped((0, 0, width, height), oriented=False)
                shown = replace(shown, difficult=shown.areas < 0.95 * entry.boxes.areas)
                parts.append(shown[shown.areas > 0].moved(offset=(left, top)))
                left += width
        path = folder / f"scene-{len(scenes)}.tif"
        write_tile(path, scene, Grid(SIDE, SIDE))
        scenes[path] = Boxes.join(parts)


def contenders(weights: Path | None = None, threshold: float = 0.25) -> dict[str, Callable[[Path], Boxes]]:
    """Functions from a scene's file to its boxes, on the CPU. The first call of each loads its model."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    weights = find_weights(weights or "esf-mnet-lite.pt")
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=str(weights), confidence_threshold=threshold, device="cpu", image_size=TILE
    )

    def sahi(scene: Path) -> Boxes:
        share = OVERLAP / TILE
        found = get_sliced_prediction(str(scene), model, TILE, TILE, share, share, verbose=0).object_prediction_list
        corners = corners_of([one.bbox.to_xyxy() for one in found])
        return Boxes.of(corners, [one.category.name for one in found], [one.score.value for one in found])

    def ours(scene: Path) -> Boxes:
        compute = Compute(device="cpu")
        return predict(scene, weights=weights, tile=TILE, overlap=OVERLAP, threshold=threshold, compute=compute).data

    return {"orsikit": ours, "SAHI": sahi}


def measure(
    *, data: Path | str = "nwpu-vhr10", weights: Path | None = None, threshold: float = 0.25, scenes: int | None = None
) -> str:
    """Run the contenders in turn on each scene, and print their median time and their scores over all scenes.

    Args:
        data: NWPU VHR-10 with its val.txt.
        weights: A .pt file trained on its training images (default: esf-mnet-lite.pt).
        threshold: The score from which a box counts.
        scenes: Use no more than this many.
    """
    methods = contenders(weights, threshold)
    found: dict[str, list[Boxes]] = {name: [] for name in methods}
    seconds: dict[str, list[float]] = {name: [] for name in methods}
    with tempfile.TemporaryDirectory() as folder:
        truth = dict(list(make_scenes(Path(folder), data).items())[:scenes])
        write_tile(small := Path(folder) / "small.tif", np.full((TILE, TILE, 3), 114, np.uint8), Grid(TILE, TILE))
        for method in methods.values():
            method(small)
        for scene in truth:
            for name, method in methods.items():
                start = time.perf_counter()
                found[name].append(method(scene))
                seconds[name].append(time.perf_counter() - start)
    outcomes = compare_boxes(found, list(truth.values()), "coco").methods
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    keys = ("map50", "map50_95", "precision", "recall")
    rows = [
        {"method": name, "seconds": median, "speed": medians["SAHI"] / median}
        | {key: outcomes[name].scores[key] for key in keys}
        for name, median in medians.items()
    ]
    objects = sum(np.count_nonzero(~boxes.difficult) for boxes in truth.values())
    return f"{format_table(rows, digits=3)}\n{len(truth)} scenes of {SIDE} px, {objects} objects"


if __name__ == "__main__":
    run(measure)
