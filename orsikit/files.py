"""Writing files without losing any: atomic writes, overwrite guards, fingerprints and the cache folder."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from orsikit.errors import OrsiError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path of the same name; on success what was written there moves to `path`.

    Files written beside the scratch path (a Shapefile's parts) move too, the named one last. The scratch path may be
    made a folder where `path` does not exist yet. After an error nothing is left and an older `path` is untouched.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        yield scratch / path.name
        for written in sorted(scratch.iterdir(), key=lambda written: written.name == path.name):
            written.replace(path.with_name(written.name))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def guard_output(out: Path, *, inputs: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Refuse an output that is or holds an input, and one that holds earlier results unless `overwrite` is set."""
    if not out.exists():
        return
    for source in inputs:
        if source.exists() and any(out.samefile(place) for place in (source, *source.resolve().parents)):
            raise OrsiError(f"{out}: the output would replace the input {source}; choose another --out")
    if not overwrite and (not out.is_dir() or any(out.iterdir())):
        raise OrsiError(f"{out} already exists; choose another --out, or pass --overwrite to replace it")


def free_path(path: Path) -> Path:
    """`path`, or `path-2`, `path-3`, ... where it is taken: for default outputs, which never replace earlier ones."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.name}-{number}")
    return candidate


def fingerprint(*parts: object) -> str:
    """A short digest that changes with any part: a file by its place, size and time, anything else by its `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path) and part.is_file():
            status = part.stat()
            part = (str(part.resolve()), status.st_size, status.st_mtime_ns)
        digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()[:20]


def cache_folder(name: str) -> Path:
    """A folder for what can be made again, under `ORSIKIT_CACHE` or the platform's cache folder."""
    folder = Path(os.environ.get("ORSIKIT_CACHE") or user_cache_path("orsikit")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
