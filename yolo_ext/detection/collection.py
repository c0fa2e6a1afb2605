"""Many scenes' boxes in one COCO file or DOTA submission."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orsikit.errors import raise_all
from orsikit.files import guard_output
from orsikit.predicting import Output
from orsikit.predicting.results import Prediction, Predictions
from yolo_ext.detection.writers import write_collection
from yolo_ext.labels.coco import read_coco
from yolo_ext.labels.records import Findings


def predict_into_one(predict: Callable[..., Any], out: Path, output: Output, classes: Sequence[str]) -> Predictions:
    """Predict into a hidden folder of COCO files, where a stopped run can continue, then join them."""
    guard_output(out, overwrite=output.overwrite)
    parts = out.with_name(f".{out.name}.parts")
    if not output.resume:
        shutil.rmtree(parts, ignore_errors=True)
    predictions: Predictions = predict(parts, output=replace(output, format="json"))
    scenes, findings = [], Findings()
    for result in predictions:
        file = Path(result.summary.files[0])
        (labels,), _ = read_coco(file, file.read_text(encoding="utf-8"), (), findings, oriented=True)
        scenes.append(replace(labels, name=file.stem, image=Path(result.summary.name)))
    raise_all(findings.problems)
    write_collection(out, scenes, classes)
    for table in parts.glob("*.csv"):  # the zones' tables
        table.replace(out.with_name(f"{out.stem}.{table.name}"))
    shutil.rmtree(parts)
    results = [Prediction(replace(result.summary, files=[str(out)])) for result in predictions]
    return Predictions(results, predictions.failures, out)
