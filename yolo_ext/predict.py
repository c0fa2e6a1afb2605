"""Find the objects in a photo, a scene or a folder."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from orsikit.cli import run
from orsikit.errors import OrsiError
from orsikit.predicting import Output
from orsikit.runtime import Compute
from orsikit.scene import Reading

if TYPE_CHECKING:
    from orsikit.predicting.jobs import Images
    from orsikit.predicting.results import Prediction, Predictions


def predict(
    source: "Path | Images",
    *,
    out: Path | str | None = None,
    weights: Path | str | None = None,
    tile: int | None = None,
    overlap: int | None = None,
    threshold: float | None = None,
    reading: Reading = Reading(),
    output: Output = Output(),
    compute: Compute = Compute(),
) -> "Prediction | Predictions":
    """Find the objects in a photo, a scene of any size or a folder, each once and whole.

    From Python, a result's `data` holds the `Boxes` in the image's pixels.

    Args:
        source: An image or a folder of images. From Python also an H x W x C array in RGB order, or a list.
        out: A .gpkg, .geojson, .shp or .csv; a .json for COCO or a .zip for a DOTA submission.
            For several inputs a folder, or one .json or .zip for all.
        weights: A checkpoint, a run folder or an exported model (default: the bundled one).
        tile: The largest side of a tile, in pixels (default: the model's training size, at least 640).
        overlap: Pixels that neighbouring tiles share (default: a fifth of a tile).
        threshold: The score from which a box counts (default: the model's best on validation data).
    """
    from orsikit.predicting.driver import predict_scenes
    from orsikit.predicting.jobs import is_single
    from yolo_ext.detection.collection import predict_into_one
    from yolo_ext.detection.scene import detect
    from yolo_ext.detection.writers import COLLECTIONS, FORMATS
    from yolo_ext.weights import load_predictor

    if threshold is not None and not 0 < threshold <= 1:
        raise OrsiError(f"--threshold is a score above 0 and up to 1, but got {threshold}")
    if tile is not None and tile < 32:
        raise OrsiError(f"--tile must be at least 32 pixels, but got {tile}")
    predictor, options = load_predictor(weights, compute), (tile, overlap, threshold)
    work = partial(detect, predictor, reading, *options)
    into = partial(
        predict_scenes, work, [source], predictor=predictor, reading=reading, options=options, formats=FORMATS
    )
    if out and Path(out).suffix.lower() in COLLECTIONS and not is_single(source):
        return predict_into_one(into, Path(out), reading, output, predictor.info.classes)
    return into(out, output=output)


if __name__ == "__main__":
    run(predict)
