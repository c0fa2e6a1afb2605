"""A run's stored state: its settings, the windows that are done, the changes found and the user's decisions.

One SQLite file, so that a window is kept whole or not at all whenever the run is killed.
"""

import io
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from orsikit.errors import OrsiError

FORMAT_VERSION = 1
FILE_NAME = ".filling.sqlite"


@dataclass(frozen=True)
class Change:
    """Pixels that could be added to one label, within a box of it.

    Attributes:
        file: The label's path in the output folder.
        kind: Whether they would complete a labelled region, or are an object that nobody labelled.
        labelled: Pixels of the region.
        added: Pixels to add. A region with none is kept as evidence about the others.
        odds: The logit that the region is incomplete or the object real, on its own evidence. Stores hold this name.
        certainty: How sure the added pixels are, given that.
        mask: The added pixels in the box, as PNG.
        photo: Both dates side by side, as WebP.
        overlay: The old label and the new one side by side, as PNG.
    """

    file: str
    kind: Literal["grown", "proposed"]
    class_id: int
    left: int
    top: int
    width: int
    height: int
    labelled: int
    added: int
    odds: float
    certainty: float
    mask: bytes
    photo: bytes = b""
    overlay: bytes = b""

    @property
    def box(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.top + self.height, self.left : self.left + self.width]

    def pixels(self) -> np.ndarray:
        """The mask as booleans."""
        return np.asarray(Image.open(io.BytesIO(self.mask))) > 0


@dataclass(frozen=True)
class Settings:
    """What the labels can be written again from.

    Attributes:
        inputs: A fingerprint of the files and options that the changes come from.
        classes: Names by id.
        values: The value written for each class id, and last the one for ignored pixels.
        files: The label files that the run writes.
        threshold: The probability above which a region is grown.
        finished: Whether the data set has been written.
    """

    inputs: str
    classes: list[str]
    values: list[int]
    files: list[str]
    threshold: float
    finished: bool = False


class Store:
    """See `open_store`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @property
    def settings(self) -> Settings | None:
        row = self._database.execute("SELECT json FROM settings").fetchone()
        return row and Settings(**json.loads(row[0]))

    def keep_settings(self, settings: Settings) -> None:
        self._replace("settings", [(json.dumps(vars(settings)),)])

    @property
    def sidecars(self) -> str | None:
        """A fingerprint of the inputs with all the files that are read with them, where the run has kept one."""
        row = self._database.execute("SELECT fingerprint FROM sidecars").fetchone()
        return row and row[0]

    def keep_sidecars(self, fingerprint: str) -> None:
        self._replace("sidecars", [(fingerprint,)])

    def done(self) -> set[str]:
        """The keys of the windows that need no more work."""
        return {key for (key,) in self._database.execute("SELECT key FROM windows")}

    def keep_window(self, key: str, changes: Iterable[Change]) -> None:
        with self._database:
            self._database.execute("INSERT INTO windows VALUES (?)", (key,))
            self._insert("changes", list(map(astuple, changes)))

    def changes(self) -> dict[int, Change]:
        """Every change by its id."""
        rows = self._database.execute("SELECT rowid, * FROM changes ORDER BY rowid")
        return {number: Change(*values) for number, *values in rows}

    def decisions(self) -> dict[int, bool]:
        """Whether the user accepted a change, for those decided."""
        return {number: bool(accepted) for number, accepted in self._database.execute("SELECT * FROM decisions")}

    def keep_decisions(self, decisions: Mapping[int, bool]) -> None:
        self._replace("decisions", list(decisions.items()))

    def clear(self) -> None:
        """Forget the run."""
        with self._database:
            for table in ("settings", "windows", "changes", "decisions"):
                self._database.execute(f"DELETE FROM {table}")

    def _replace(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        with self._database:
            self._database.execute(f"DELETE FROM {table}")
            self._insert(table, rows)

    def _insert(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            self._database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)


@contextmanager
def open_store(out: Path) -> Iterator[Store]:
    """The state in an output folder, empty where there is none. No other run can use it meanwhile."""
    path = out / FILE_NAME
    out.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise OrsiError(f"{path} has format {version}, this release reads {FORMAT_VERSION}; upgrade orsikit")
            database.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA user_version = {FORMAT_VERSION};
                CREATE TABLE IF NOT EXISTS settings (json);
                CREATE TABLE IF NOT EXISTS sidecars (fingerprint);
                CREATE TABLE IF NOT EXISTS windows (key PRIMARY KEY);
                CREATE TABLE IF NOT EXISTS changes ({", ".join(f'"{field.name}"' for field in fields(Change))});
                CREATE TABLE IF NOT EXISTS decisions (id, accepted);
            """)
            yield Store(database)
    except sqlite3.DatabaseError as error:
        remedy = "wait for the other run" if "locked" in str(error) else "check the disk, or choose another --out"
        raise OrsiError(f"{path}: {error}; {remedy}") from None


def as_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png")
    return buffer.getvalue()
