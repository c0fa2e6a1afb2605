"""Many scenes' boxes in one COCO file or DOTA submission."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orsikit.errors import raise_all
from orsikit.files import atomic, guard_output
from orsikit.predicting import Output
from orsikit.predicting.results import Prediction, Predictions
from orsikit.scene import Reading
from yolo_ext.detection.writers import write_collection
from yolo_ext.labels.coco import read_coco
from yolo_ext.labels.records import Findings


def predict_into_one(
    predict: Callable[..., Any], out: Path, reading: Reading, output: Output, classes: Sequence[str]
) -> Predictions:
    """Predict into a hidden folder of COCO files, where a stopped run can continue, then join them."""
    parts = out.with_name(f".{out.name}.parts")
    inputs = [*reading.files, *([Path(output.zones)] if output.zones else [])]
    guard_output(out, inputs=inputs, overwrite=output.overwrite or (output.resume and parts.is_dir()))
    if not output.resume:
        shutil.rmtree(parts, ignore_errors=True)
    predictions: Predictions = predict(parts, output=replace(output, format="json"))
    if predictions.failures and not predictions.results:  # an empty file would say that nothing was found
        return predictions
    scenes, findings = [], Findings()
    for result in predictions:
        file = Path(result.summary.files[0])
        (labels,), _ = read_coco(file, file.read_text(encoding="utf-8"), (), findings, oriented=True)
        scenes.append(replace(labels, name=file.stem, image=Path(result.summary.name)))
    raise_all(findings.problems)
    write_collection(out, scenes, classes)
    for table in parts.glob("*.csv"):  # the zones' tables
        with atomic(out.with_name(f"{out.stem}.{table.name}")) as scratch:
            shutil.copyfile(table, scratch)
    if not predictions.failures:
        shutil.rmtree(parts)
    results = [Prediction(replace(result.summary, files=[str(out)])) for result in predictions]
    return Predictions(results, predictions.failures, out)
