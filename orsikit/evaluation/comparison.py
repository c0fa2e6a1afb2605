"""A comparison of methods, of maps or of boxes, and its files: tables in every form, and the names of its pictures."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from orsikit.errors import OrsiError
from orsikit.files import Contents, OutputFolder, atomic, claim_file, claim_folder, protect_inputs
from orsikit.tables import Row, format_table, write_csv

Item = TypeVar("Item")

PICTURE_ROWS = 8  # cases in a picture
TABLES = ("comparison", "classes", "angles")
WORST_CASES = "worst-[0-9]*-*.png"
CONTENTS = Contents(
    (
        *(name + suffix for name in TABLES for suffix in (".csv", ".md")),
        "images.csv",
        "curves.png",
        "grid.png",
        WORST_CASES,
    ),
    signature=("comparison.csv", "method,"),
    last=(WORST_CASES,),
)


@dataclass
class Outcome:
    """One method's result: its `scores` over all images, and those of its `classes` by name."""

    scores: dict[str, Any]
    classes: dict[str, dict[str, Any]] = field(default_factory=dict, kw_only=True)

    def flat(self) -> dict[str, Any]:
        """The scores as `--json` writes them."""
        return self.scores

    def rows(self) -> dict[str, list[Row]]:
        """Its rows in each of the `TABLES`."""
        return {"comparison": [self.scores], "classes": [{"class": name, **own} for name, own in self.classes.items()]}


AnyOutcome = TypeVar("AnyOutcome", bound=Outcome, covariant=True)


@dataclass(frozen=True)
class Comparison(Generic[AnyOutcome]):
    """Each method's outcome by its name. `str()` is the tables and the notes."""

    methods: Mapping[str, AnyOutcome]
    notes: list[str]

    @property
    def scores(self) -> dict[str, Any]:
        """The first method's scores, as `--json` writes them."""
        return next(iter(self.methods.values())).flat()

    def tables(self) -> dict[str, list[Row]]:
        """The rows of each of the `TABLES` that has any."""
        tables: dict[str, list[Row]] = {name: [] for name in TABLES}
        for method, outcome in self.methods.items():
            for name, rows in outcome.rows().items():
                tables[name] += [{"method": method, **row} for row in rows]
        return {name: rows for name, rows in tables.items() if rows}

    def __str__(self) -> str:
        return "\n\n".join([*map(format_table, self.tables().values()), "\n".join(self.notes)])


@dataclass(frozen=True)
class Report:
    """The claimed outputs of an `evaluate` command. Either may be absent."""

    folder: OutputFolder | None
    json: Path | None

    def protect(self, inputs: Collection[Path]) -> None:
        """Refuse outputs that would replace one of the files that turn out to be read."""
        for out in filter(None, (self.folder.path if self.folder else None, self.json)):
            protect_inputs(out, inputs)

    def write(self, comparison: Comparison[Outcome], draw: Callable[[Path], None], **settings: object) -> None:
        """Write the JSON file and the folder, as was asked.

        Args:
            comparison: Gives the scores and the tables, and gets a note on where they are.
            draw: Adds the pictures to the folder that it is given.
            settings: Further keys for each method in the JSON file.
        """
        if self.json:
            methods = {name: settings | outcome.flat() for name, outcome in comparison.methods.items()}
            scores = methods if len(methods) > 1 else settings | comparison.scores
            with atomic(self.json) as scratch:
                scratch.write_text(json.dumps(scores, indent=2, ensure_ascii=False) + "\n", "utf-8", "backslashreplace")
        if self.folder:
            with self.folder.replacing() as scratch:
                for name, rows in comparison.tables().items():
                    write_csv(scratch / f"{name}.csv", rows)
                    text = format_table(rows, markdown=True) + "\n"
                    (scratch / f"{name}.md").write_text(text, "utf-8", "backslashreplace")
                draw(scratch)
            comparison.notes.append(f"Tables and pictures are in {self.folder.path}")


@contextmanager
def claim_report(
    out: Path | str | None, scores: Path | str | None, *, inputs: Collection[Path], overwrite: bool
) -> Iterator[Report]:
    """Hold the folder of `--out` and the file of `--json` during the scoring.

    Args:
        out: The folder for tables and pictures, if any.
        scores: The JSON file, if any.
        inputs: Files and folders that the run reads.
        overwrite: Whether an earlier report may be replaced.

    Yields:
        The report, through which both are written.
    """
    folder, file = Path(out) if out else None, Path(scores) if scores else None
    if folder and file:
        inside = file.resolve().parent == folder.resolve() and any(map(file.match, CONTENTS.patterns))
        if inside or folder.resolve().is_relative_to(file.resolve()):
            raise OrsiError(f"{file} is taken by the report of --out; give --json another name")
    with ExitStack() as stack:
        claimed = None
        if folder:
            claimed = stack.enter_context(claim_folder(folder, CONTENTS, inputs=inputs, overwrite=overwrite))
        if file:
            stack.enter_context(claim_file(file, inputs=inputs, overwrite=overwrite))
        yield Report(claimed, file)


def worst_cases_file(folder: Path, number: int, method: str) -> Path:
    """Where the picture of a method's worst cases goes."""
    plain = re.sub(r"\W+", "-", method)[-60:]
    return folder / f"worst-{number}-{plain}.png"


def evenly(cases: Sequence[Item]) -> Sequence[Item]:
    """As many cases as a picture shows, from all over the list."""
    return cases[:: max(len(cases) // PICTURE_ROWS, 1)][:PICTURE_ROWS]


def method_names(places: Sequence[Path]) -> list[str]:
    """The end of each path, as short as still tells them apart."""
    parts = [place.resolve().parts for place in places]
    for length in range(1, max(map(len, parts), default=0) + 1):
        if len(set(names := ["/".join(path[-length:]) for path in parts])) == len(parts):
            return names
    raise OrsiError("--pred needs one or more different folders or files")
