"""Run an experiment's rows over several seeds, resumably, and table the results beside the published ones."""

import json
import logging
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orsikit import files
from orsikit.errors import OrsiError
from orsikit.experiments.folder import TABLES, take_turn, write_json
from orsikit.files import atomic, fingerprint
from orsikit.tables import format_latex, format_table, write_csv

log = logging.getLogger(__name__)

Cells = dict[str, object]


@dataclass(frozen=True)
class ExperimentRow:
    """One line of a table.

    Attributes:
        name: Its label.
        run: Given a folder of its own and a seed, trains (continuing what the folder holds) and returns the scores.
        facts: Columns that need no training, such as parameters.
        published: The paper's figures, under the names of the columns that they belong beside.
        speed: Measures its frames per second.
        code: A digest of the user's own files that it runs, if any.
    """

    name: str
    run: Callable[[Path, int], Mapping[str, float]]
    facts: Mapping[str, object] = field(default_factory=dict)
    published: Mapping[str, float] = field(default_factory=dict)
    speed: Callable[[], float] | None = None
    code: str = ""


@dataclass(frozen=True)
class Table:
    """An experiment's outcome: a mapping for each row, with each score's mean and its `_std` over the seeds."""

    rows: list[dict[str, object]]
    text: str

    def __str__(self) -> str:
        return self.text


def protocol_notes(differences: Sequence[str]) -> list[str]:
    """The line that lists a run's differences from the paper, where there are any."""
    if not differences:
        return []
    return [f"Not the paper's protocol, so not comparable with its figures: {'; '.join(differences)}."]


def run_experiment(
    out: Path,
    title: str,
    rows: Sequence[ExperimentRow],
    seeds: Sequence[int],
    protocol: Sequence[str],
    comparators: Mapping[str, Mapping[str, float]] | None = None,
) -> Table:
    """Run what `out` does not hold yet, then write the table there. Other processes may run other rows meanwhile.

    Args:
        out: A folder that `claim_experiment` has accepted.
        title: The table's heading.
        rows: What to train.
        seeds: Each row is trained once for each.
        protocol: A sentence for each thing that a reader must know, above all each difference from the paper.
        comparators: Published figures of methods that are not run, by name and column.

    Returns:
        The table.
    """
    seeds, tables = list(dict.fromkeys(seeds)), [out / name for name in TABLES]
    with take_turn(out) as folder:
        folder.check(tables)
        for row in rows:
            _refuse_edited(out, row)
    runs = [[_scores(out, row, seed) for seed in seeds] for row in rows]
    with take_turn(out) as folder:
        folder.check(tables)
        speeds = _speeds(out, rows, protocol)
        lines = [_line(row, scores, speeds.get(row.name)) for row, scores in zip(rows, runs, strict=True)]
        for name, figures in (comparators or {}).items():
            label: Cells = {"row": f"{name} (published)"}
            lines.append((label | _published(figures), label | _as_printed(figures)))
        numbers, shown = ([line[side] for line in lines] for side in (0, 1))
        over = f"Mean and standard deviation over seeds {', '.join(map(str, seeds))}." if seeds[1:] else "One seed."
        notes = [over, *protocol]
        if comparators:
            notes.append("Rows marked as published are the paper's figures under its protocol, and were not run.")
        listed = "".join(f"- {line}\n" for line in notes)
        write_csv(out / "table.csv", numbers)
        for name, text in (
            ("table.md", f"# {title}\n\n{format_table(shown, markdown=True, digits=2)}\n\n{listed}"),
            ("table.tex", format_latex(shown, f"{title}. {' '.join(notes)}", digits=2)),
        ):
            with atomic(out / name) as scratch:
                scratch.write_text(text, encoding="utf-8")
    written = f"Written to {out / 'table.md'}, .csv and .tex"
    return Table(numbers, f"{title}\n{format_table(shown, digits=2)}\n{listed}{written}")


def _line(row: ExperimentRow, runs: list[dict[str, float]], speed: float | None) -> tuple[Cells, Cells]:
    """A row's cells as exact numbers, and as they are shown."""
    brief = {"row": row.name, **row.facts} | ({"FPS": speed} if speed else {})
    exact = brief | {"seeds": len(runs)}
    for key in runs[0]:
        values = [scores[key] for scores in runs if key in scores]
        mean, std = statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None
        exact |= {key: mean, f"{key}_std": std}
        brief[key] = f"{mean:.4f}" + ("" if std is None else f" ± {std:.4f}")
    return exact | _published(row.published), brief | _as_printed(_published(row.published))


def _published(figures: Mapping[str, float]) -> dict[str, float]:
    return {f"published {key}": value for key, value in figures.items()}


def _as_printed(figures: Mapping[str, float]) -> dict[str, str]:
    return {key: f"{value:g}" for key, value in figures.items()}


def _speeds(out: Path, rows: Sequence[ExperimentRow], protocol: Sequence[str]) -> dict[str, float]:
    """Speeds compare only when measured together, so all are measured anew for other rows or on another device."""
    timers = {row.name: row.speed for row in rows if row.speed}
    record, key = out / "speed.json", fingerprint(*timers, *protocol)
    stored = json.loads(record.read_bytes()) if record.exists() else {}
    if timers and key not in stored:
        stored = {key: {name: timer() for name, timer in timers.items()}}
        write_json(record, stored)
    return stored.get(key, {})


def _folder(out: Path, row: ExperimentRow) -> Path:
    readable = "".join(letter if letter.isalnum() else "-" for letter in row.name.lower())[-40:].strip("-")
    return out / f"{readable}-{fingerprint(row.name)[:4]}"


def _code_record(out: Path, row: ExperimentRow) -> Path:
    return _folder(out, row).with_suffix(".code")


def _refuse_edited(out: Path, row: ExperimentRow) -> None:
    """Only the user knows whether an edit was to this row's network, or to another in the same file."""
    record = _code_record(out, row)
    if record.exists() and json.loads(record.read_bytes()) != row.code:
        raise OrsiError(
            f"{row.name}: its files were edited after this row began. Give the edited model another file name, or"
            f" choose another --out. If the edit leaves this row as it was, delete {record}"
        )


def _scores(out: Path, row: ExperimentRow, seed: int) -> dict[str, float]:
    folder = _folder(out, row) / f"seed-{seed}"
    record = folder.with_suffix(".json")
    with files.claim_file(record, overwrite=True):
        if not record.exists():
            log.info("== %s, seed %d", row.name, seed)
            if row.code:
                write_json(_code_record(out, row), row.code)
            write_json(record, {key: float(value) for key, value in row.run(folder, seed).items()})
    return json.loads(record.read_bytes())
