"""Label images in any usual encoding, read as uint8 class ids with 0 for background and `IGNORE` for unlabelled."""

from importlib import import_module
from typing import TYPE_CHECKING

from orsikit.masks.options import IGNORE, MaskOptions

if TYPE_CHECKING:
    from orsikit.masks.decide import decide_encoding
    from orsikit.masks.encoding import Encoding, read_mask

__all__ = ["IGNORE", "Encoding", "MaskOptions", "decide_encoding", "read_mask"]


def __getattr__(name: str) -> object:
    """Load the readers on first use, so that a command's `--help` waits for no imaging library."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(
        import_module("orsikit.masks.decide" if name == "decide_encoding" else "orsikit.masks.encoding"), name
    )
