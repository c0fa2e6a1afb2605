"""The flags of a map's prediction."""

from dataclasses import dataclass

from orsikit.errors import OrsiError


@dataclass(frozen=True)
class MapOptions:
    """How a map is made.

    Args:
        tile: The largest side of a tile, in pixels (default: what suits the model).
        overlap: Pixels that neighbouring tiles share (default: an eighth of a tile; for bundled change models, 32).
        threshold: The probability from which a pixel counts (default: the model's best on validation data), or for
            an index the size of its difference.
        min_area: Drop regions below this many square metres, or pixels where the GSD is unknown.
        regularise: Square and simplify the polygons of a vector file, for buildings.
        tta: Test-time augmentation: average over four flips of each tile, in four times the network's time.
    """

    tile: int | None = None
    overlap: int | None = None
    threshold: float | None = None
    min_area: float = 0.0
    regularise: bool = False
    tta: bool = False

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise OrsiError(f"--threshold is a probability above 0 and up to 1, but got {self.threshold}")
        if self.tile is not None and self.tile < 32:
            raise OrsiError(f"--tile must be at least 32 pixels, but got {self.tile}")
        if self.overlap is not None and self.overlap < 0:
            raise OrsiError(f"--overlap cannot be {self.overlap}; give 0 or more pixels")
        if not self.min_area >= 0:
            raise OrsiError(f"--min-area cannot be {self.min_area}; give an area of 0 or more")
