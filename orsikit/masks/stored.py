"""A label file's pixels as they are stored, and a histogram of its values."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from rasterio.windows import Window, subdivide

from orsikit.errors import OrsiError
from orsikit.masks.painting import labelme_mask
from orsikit.metadata import Colour
from orsikit.scene.grid import Grid
from orsikit.scene.storage import open_storage

Value = float | Colour  # a grey colour is always given as its number

MAX_VALUES = 1 << 16
WHOLE_PIXELS = 4096 * 4096  # larger images and labels are read in windows


@dataclass(frozen=True)
class LabelPixels:
    """Part of a label file.

    Attributes:
        pixels: H x W numbers or palette indices, or colours packed into a number each.
        packed: Whether they are colours. Grey ones are given as numbers wherever all are grey.
        transparent: Pixels that alpha hides, where there are any.
        missing: Pixels that a mask band or NaN excludes, where there are any.
    """

    pixels: np.ndarray
    packed: bool
    transparent: np.ndarray | None
    missing: np.ndarray | None

    def values(self, numbers: np.ndarray) -> list[Value]:
        """The values that some numbers from `pixels` stand for."""
        if not self.packed:
            return numbers.tolist()
        return [as_value((number & 255, number >> 8 & 255, number >> 16)) for number in numbers.tolist()]


@dataclass(frozen=True)
class LabelFormat:
    """What a file says about its stored values: the value that each palette index shows, its nodata tag, its depth.

    A LabelMe file has no values of its own. It is painted with indices into `names`, its labels.
    """

    palette: tuple[Value, ...]
    nodata: float | None
    sixteen_bit: bool
    names: tuple[str, ...] = ()


@dataclass
class LabelHistogram:
    """What one label file holds.

    Attributes:
        counts: Pixels of each value or palette index, less transparent and missing ones.
        solid: How many of those have eight equal neighbours. Classes fill areas; blurred edges and noise do not.
        border: How many lie on the edge of the file, or of a strip of a large one.
    """

    path: Path
    grid: Grid
    lossy: bool
    form: LabelFormat
    counts: Counter[Value] = field(default_factory=Counter)
    solid: Counter[Value] = field(default_factory=Counter)
    border: Counter[Value] = field(default_factory=Counter)
    transparent: bool = False


class LabelFile:
    """An open label image, or LabelMe file. EXIF rotation is applied, as it is to imagery."""

    def __init__(self, path: Path) -> None:
        self.path = path
        source, names = labelme_mask(path) if path.suffix.lower() == ".json" else (path, ())
        self._storage = storage = open_storage(source, codes=True)
        self.grid = storage.grid
        colours = () if storage.palette is None else storage.palette[:, :3].tolist()
        self.form = LabelFormat(
            tuple(as_value(tuple(colour)) for colour in colours), storage.nodata, storage.dtype == np.uint16, names
        )

    def read(self, window: Window) -> LabelPixels:
        """A window as it looks on black, so that white shapes on a transparent layer are a mask like any other."""
        storage = self._storage
        bands = storage.read(range(1, len(storage.colours) + 1), window)
        transparent = None
        if storage.colours[-1] == "alpha" or (bands.shape[2] == 4 and bands.dtype == np.uint8):
            bands, alpha = bands[..., :-1], bands[..., -1:]
            if alpha.min() < 255:
                transparent = alpha[..., 0] == 0
                bands = (bands * (np.minimum(alpha, 255) / np.float32(255))).round().astype(bands.dtype)
        valid = storage.read_mask(window)
        missing = None if valid is None else ~valid
        if bands.dtype.kind == "f" and (undefined := ~np.isfinite(bands).all(axis=2)).any():
            bands[undefined] = 0
            missing = undefined if missing is None else missing | undefined
        if all(np.array_equal(bands[..., 0], bands[..., band]) for band in range(1, bands.shape[2])):
            return LabelPixels(np.ascontiguousarray(bands[..., 0]), False, transparent, missing)
        if bands.shape[2] != 3 or bands.dtype != np.uint8:
            raise OrsiError(f"{self.path}: {bands.shape[2]} {bands.dtype} bands; save labels as one band or 8-bit RGB")
        packed = cv2.cvtColor(np.ascontiguousarray(bands), cv2.COLOR_RGB2RGBA).view("<i4")[..., 0] & 0xFFFFFF
        return LabelPixels(packed, True, transparent, missing)

    def close(self) -> None:
        """Let go of the file."""
        self._storage.close()


def label_histogram(path: Path) -> LabelHistogram:
    """Count a label file's values, in strips where it is large."""
    with closing(LabelFile(path)) as file:
        hist = LabelHistogram(path, file.grid, path.suffix.lower() in (".jpg", ".jpeg"), file.form)
        for window in strip_windows(file.grid):
            _count(file.read(window), hist)
    return hist


def strip_windows(grid: Grid) -> list[Window]:
    """Whole rows at a time, from top to bottom, as many as fit in memory."""
    return subdivide(grid.window, max(1, WHOLE_PIXELS // grid.width), grid.width)


def as_value(colour: Colour) -> Value:
    """A grey colour as its number, any other as it is."""
    return colour[0] if colour[0] == colour[1] == colour[2] else colour


def histogram(numbers: np.ndarray, where: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The different numbers, in order, and how often each occurs where the uint8 mask `where` is set."""
    if numbers.dtype not in (np.uint8, np.uint16):
        return np.unique(numbers if where is None else numbers[where > 0], return_counts=True)
    bins = 256**numbers.itemsize
    counts = cv2.calcHist([numbers], [0], where, [bins], [0, bins]).ravel().astype(np.int64)
    return np.flatnonzero(counts), counts[counts > 0]


def border_of(pixels: np.ndarray) -> np.ndarray:
    """The pixels along the four edges of H x W, as one row."""
    return np.r_[pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]][None]


def _count(stored: LabelPixels, hist: LabelHistogram) -> None:
    numbers = stored.pixels
    counted = np.full(numbers.shape, 255, np.uint8)
    for hidden in (stored.transparent, stored.missing):
        if hidden is not None:
            counted[hidden] = 0
    hist.transparent |= stored.transparent is not None and bool(stored.transparent.any())
    comparable = numbers if numbers.dtype in (np.uint8, np.uint16) else numbers.astype(np.float32)
    flat = cv2.erode(comparable, np.ones((3, 3))) == cv2.dilate(comparable, np.ones((3, 3)))
    edge, counted_edge = border_of(numbers), border_of(counted)
    for total, values, where in (
        (hist.counts, numbers, counted),
        (hist.solid, numbers, counted & flat),
        (hist.border, edge, counted_edge),
    ):
        present, counts = histogram(values, where)
        if max(len(present), len(total)) > MAX_VALUES:
            raise OrsiError(f"{hist.path}: over {MAX_VALUES:,} different values, so it is no label; check the path")
        total.update(dict(zip(stored.values(present), counts.tolist(), strict=True)))
