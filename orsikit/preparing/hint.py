"""The line that ends `prepare`'s report: how to go on."""

import os
import shlex
from pathlib import Path


def training_hint(start: str, data: Path, *, has_val: bool) -> str:
    """The command that is `start` followed by `data`, quoted for this system's shell; or why none would run."""
    if not has_val:
        return "Training needs a val split: prepare again with a --val-share above 0"
    path = data.as_posix()
    return f"Train with: {start}" + (f'"{path}"' if os.name == "nt" else shlex.quote(path))
