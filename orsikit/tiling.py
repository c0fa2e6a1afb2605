"""The one tiler, for prediction, training sets and label filling."""

import math
from collections.abc import Sequence

import shapely
from rasterio.windows import Window

from orsikit.errors import OrsiError

STRIDE = 32
BLOCK_PIXELS = 1 << 20
MANY_PIXELS = 1 << 23
PATCHES, PATCH = 24, 64  # a large image is sampled in about 24 x 24 patches of 64 pixels a side


def tiles(width: int, height: int, tile: int, overlap: int, *, shrink: int = 0) -> list[Window]:
    """Cover an image with tiles of one size. The last of a row or column is moved back to end with the image.

    Args:
        width: The image's columns.
        height: Its rows.
        tile: A tile's side, or the image's side where that is shorter.
        overlap: The fewest pixels that neighbours share.
        shrink: Take the smallest multiple of this many pixels at which as many tiles still cover the image, so that
            little is computed twice.

    Returns:
        The tiles, row by row. None reaches outside the image.
    """
    if not 0 <= overlap < tile:
        raise OrsiError(f"--overlap ({overlap}) must be at least 0 and less than --tile ({tile})")
    rows, columns = (
        _spans(side, _shrunk(side, tile, overlap, shrink) if shrink else tile, overlap) for side in (height, width)
    )
    return _windows(rows, columns)


def group_in_blocks(windows: Sequence[Window], batch: int = 1, pixels: int = BLOCK_PIXELS) -> list[list[Window]]:
    """Split each row of `tiles` into blocks: one read, one task and one step of a resumed run.

    A block has up to `batch` tiles, or about `pixels` where that is more. It spans no gap where tiles were left out.
    """
    rows: list[list[Window]] = []
    for last, tile in zip([None, *windows], windows, strict=False):
        if last is None or tile.row_off != last.row_off or tile.col_off > last.col_off + last.width:
            rows.append([])
        rows[-1].append(tile)
    blocks = []
    for row in rows:
        count = math.ceil(len(row) / max(batch, pixels / (row[0].width * row[0].height)))
        blocks += [row[len(row) * i // count : len(row) * (i + 1) // count] for i in range(count)]
    return blocks


def shape_recurs(windows: Sequence[Window]) -> bool:
    """Whether the shape of an image's tiles will come often: they are many, or squares such as data sets are cut in."""
    width, height = windows[0].width, windows[0].height
    return len(windows) * width * height >= MANY_PIXELS or (width == height and width % 128 == 0)


def sample_windows(height: int, width: int) -> list[Window]:
    """Patches from all over an image, or all of a small one."""
    rows, columns = (
        [range(side)] if side <= PATCHES * PATCH else _spans(side, PATCH, 0)[:: side // (PATCHES * PATCH)]
        for side in (height, width)
    )
    return _windows(rows, columns)


def around(left: float, top: float, right: float, bottom: float) -> Window:
    """The smallest window of whole pixels that holds these bounds."""
    column, row = math.floor(left + 1e-6), math.floor(top + 1e-6)
    return Window(column, row, max(1, math.ceil(right - 1e-6) - column), max(1, math.ceil(bottom - 1e-6) - row))


def bounds_of(window: Window) -> tuple[int, int, int, int]:
    """A window's left, top, right and bottom."""
    return window.col_off, window.row_off, window.col_off + window.width, window.row_off + window.height


def centre_of(window: Window) -> tuple[float, float]:
    """The x and y of a window's centre."""
    return window.col_off + window.width / 2, window.row_off + window.height / 2


def outline(window: Window) -> shapely.Polygon:
    """A window as a rectangle in pixel coordinates."""
    return shapely.box(*bounds_of(window))


def grown(window: Window, margin: int) -> Window:
    """`window` with `margin` more pixels on each side."""
    return Window(
        window.col_off - margin, window.row_off - margin, window.width + 2 * margin, window.height + 2 * margin
    )


def moved(window: Window, by: Window) -> Window:
    """`window`, which counts from the corner of `by`, in the pixels that `by` counts in."""
    return Window(window.col_off + by.col_off, window.row_off + by.row_off, window.width, window.height)


def within(inner: Window, outer: Window) -> tuple[slice, slice]:
    """The rows and columns that `inner` takes in an array that holds `outer`."""
    left, top = inner.col_off - outer.col_off, inner.row_off - outer.row_off
    return slice(top, top + inner.height), slice(left, left + inner.width)


def _spans(length: int, tile: int, overlap: int) -> list[range]:
    size = min(tile, length)
    return [range(start, start + size) for start in (*range(0, length - size, tile - overlap), length - size)]


def _shrunk(length: int, tile: int, overlap: int, step: int) -> int:
    count = len(_spans(length, tile, overlap))
    smallest = math.ceil((length + (count - 1) * overlap) / count / step) * step
    return min(tile, max(smallest, overlap + 1))


def _windows(rows: Sequence[range], columns: Sequence[range]) -> list[Window]:
    return [Window(x.start, y.start, len(x), len(y)) for y in rows for x in columns]
