"""The cache of traced and compiled graphs, which keeps those that were used last."""

import os
import re
from contextlib import suppress
from pathlib import Path

from orsikit.files import cache_folder

KEPT_BYTES = 2 * 10**9
ENTRY = re.compile(r"[0-9a-f]{20}\.(onnx|blob)")  # `ORSIKIT_CACHE` may name a folder with a `compiled` of the user's


def cached_graph(name: str) -> Path:
    """Where a graph lies or is to be written. Before a new one, the least recently used go, down to `KEPT_BYTES`."""
    path, others = cache_folder("compiled") / name, []
    with suppress(OSError):
        os.utime(path)
        return path
    for file in path.parent.iterdir():
        with suppress(OSError):  # another run has just deleted it
            if ENTRY.fullmatch(file.name) and file != path:
                others.append((file.stat(), file))
    total = 0
    for status, file in sorted(others, key=lambda other: -other[0].st_mtime_ns):
        if (total := total + status.st_size) > KEPT_BYTES:
            with suppress(OSError):
                file.unlink()
    return path
