"""Reproduce the ESF-MNet paper's ablation and its table of AP by class."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from orsikit.cli import run
from orsikit.training import Budget
from yolo_ext.published import ABLATION, SMALL, comparators, published_figures

if TYPE_CHECKING:
    from orsikit.experiments.table import Table

ROWS = (*ABLATION, "yolov5s.yaml", "yolov8s.yaml", "yolo11n.yaml")


def reproduce(
    *, data: Path | str = "nwpu-vhr10", out: Path | str = "runs/detect/ablation", budget: Budget = Budget()
) -> "Table":
    """Train and score the paper's ablation, YOLOv5s, YOLOv8s and YOLO11n. Run it again to continue, or to add rows.

    The table goes to table.md, .csv and .tex, and AP by class to the same names in classes/. Further rows are model
    YAML files or checkpoints.

    Args:
        data: What yolo_ext.prepare takes (a folder, or a name from datasets/), or the data.yaml that it wrote.
        out: The folder for runs and tables.

    Returns:
        The table, with each row's scores in `rows`.
    """
    from orsikit.experiments.table import ExperimentRow, Table, run_experiment
    from yolo_ext.training.experiment import DetectorExperiment, measure_model, own_code

    experiment = DetectorExperiment(data, Path(out), budget)
    scores, title = functools.cache(experiment.scores), experiment.title
    named = budget.chosen(ROWS, ".yaml")
    models = list(
        dict.fromkeys(name if Path(name).suffix or name in budget.models else f"{name}.yaml" for name in named)
    )
    sizes = {model: measure_model(model, len(experiment.names)) for model in models}
    others = comparators(models, title) if budget.published else {}

    def table(out: Path, heading: str, by_class: bool) -> Table:
        def pick(figures: Mapping[str, float]) -> dict[str, float]:
            return {k: v for k, v in figures.items() if k.startswith("AP ") == by_class or k == f"AP {SMALL}"}

        def row(model: str) -> ExperimentRow:
            return ExperimentRow(
                model.removesuffix(".yaml"),
                lambda _, seed: pick(scores(model, seed)),
                {} if by_class else sizes[model],
                pick(published_figures(model, title)),
                None if by_class else functools.partial(experiment.speed, model),
                "" if by_class else own_code(model),
            )

        published = {name: pick(figures) for name, figures in others.items()}
        return run_experiment(out, heading, [*map(row, models)], budget.seeds, experiment.protocol, published)

    first = table(experiment.out, "ESF-MNet's ablation", by_class=False)
    second = table(experiment.out / "classes", "AP50 by class", by_class=True)
    rows = [totals | classes for totals, classes in zip(first.rows, second.rows, strict=True)]
    return Table(rows, f"{first}\nAP by class: {experiment.out / 'classes' / 'table.md'}, .csv and .tex")


if __name__ == "__main__":
    run(reproduce)
