"""One table of scores, written in every form that a comparison needs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from orsikit.files import atomic
from orsikit.tables import Row, format_table, write_csv


def write_table(folder: Path, name: str, rows: Sequence[Row]) -> None:
    """Write `name.csv` with every digit, and `name.md` to paste."""
    write_csv(folder / f"{name}.csv", rows, list(dict.fromkeys(key for row in rows for key in row)))
    with atomic(folder / f"{name}.md") as scratch:
        scratch.write_text(format_table(rows, markdown=True) + "\n", encoding="utf-8")


def write_json(path: Path, scores: Mapping[str, object]) -> None:
    """Write the object that `--json` asks for."""
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(scores, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
