"""The table and the page that list the changes, and the file of decisions that the page saves."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from changedet.filling.decide import Verdict
from changedet.filling.store import Change
from orsikit.errors import OrsiError
from orsikit.files import fingerprint
from orsikit.plots.page import write_page
from orsikit.tables import write_csv

TABLE, PAGE = "changes.csv", "review.html"
MOST_SHOWN = 60_000  # about 300 MB; a browser refuses a text of 512 MB
COLUMNS = ("id", "file", "kind", "class", "accepted", "reviewed", "probability", "doubt")
MEASURES = ("labelled", "added", "left", "top", "width", "height")


class Decisions(BaseModel):
    """The stored format of a review: the ids that the user accepted and rejected. The others stay as suggested."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    run: str
    accept: list[int] = []
    reject: list[int] = []


def run_id(inputs: str, changes: Mapping[int, Change]) -> str:
    """A digest that is the same only where each id means the same pixels."""
    return fingerprint(inputs, *((number, change.file, change.box, change.mask) for number, change in changes.items()))


def write_review(out: Path, run: str, verdicts: Sequence[Verdict], classes: Sequence[str]) -> None:
    """Write the table of changes and the review page.

    Args:
        out: The filled data set's folder.
        run: The run's id, which a saved file of decisions must match.
        verdicts: The changes, the most doubtful first.
        classes: The class names by id.
    """
    rows = [
        {
            "id": verdict.id,
            "file": verdict.change.file,
            "kind": verdict.change.kind,
            "class": classes[verdict.change.class_id],
            "accepted": verdict.accepted,
            "reviewed": verdict.decision is not None,
            "probability": round(verdict.probability, 3),
            "doubt": round(verdict.doubt, 3),
            **{name: getattr(verdict.change, name) for name in MEASURES},
        }
        for verdict in verdicts
    ]
    write_csv(out / TABLE, rows, COLUMNS + MEASURES)
    shown = (
        row
        | {
            "suggested": verdict.suggested,
            "photo": _text(verdict.change.photo),
            "overlay": _text(verdict.change.overlay),
        }
        for row, verdict in zip(rows[:MOST_SHOWN], verdicts, strict=False)
    )
    decided = {verdict.id: verdict.decision for verdict in verdicts if verdict.decision is not None}
    write_page(
        out / PAGE,
        Path(__file__).with_name(PAGE),
        name=out.resolve().name,
        run=run,
        changes=shown,
        decided=decided,
        unshown=len(rows[MOST_SHOWN:]),
    )


def read_decisions(path: Path, run: str, changes: Mapping[int, Change]) -> dict[int, bool]:
    """Whether each change named in a file is accepted. Another run's file is refused."""
    try:
        decisions = Decisions.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise OrsiError(f"{path}: not UTF-8 text; save the decisions again from {PAGE}") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise OrsiError(f"{path}: not decisions that this release reads ({cause}); save them from {PAGE}") from None
    if decisions.run != run:
        raise OrsiError(f"{path}: these decisions belong to another run; give the --out whose {PAGE} saved them")
    if unknown := {*decisions.accept, *decisions.reject} - changes.keys():
        raise OrsiError(f"{path}: this run has no change {min(unknown)}; the ids are in {TABLE}")
    if both := {*decisions.accept} & {*decisions.reject}:
        raise OrsiError(f"{path}: change {min(both)} is both accepted and rejected; keep it in one list")
    return dict.fromkeys(decisions.accept, True) | dict.fromkeys(decisions.reject, False)


def _text(picture: bytes) -> str:
    return base64.b64encode(picture).decode()
