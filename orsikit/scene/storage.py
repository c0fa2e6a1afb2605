"""A file's or an array's stored values, before any choice of bands or stretch."""

import hashlib
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from orsikit.errors import OrsiError
from orsikit.files import files_of, fingerprint
from orsikit.files.naming import gdal_name
from orsikit.scene.decoding import decode_once
from orsikit.scene.grid import Grid
from orsikit.scene.sensor import SensorGrid
from orsikit.scene.sparse import EvenBlocks

MAX_WHOLE_PIXELS = 400_000_000  # of an image held whole: any PNG or JPEG, and whatever `read_image` is given
GDAL_CACHE_BYTES = 64 << 20  # GDAL's own default, 5% of the machine's memory, fills up on any large scene
RGBA = ("red", "green", "blue", "alpha")


class Storage(ABC):
    """Bands of values on a grid. Bands count from 1.

    Attributes:
        name: For messages.
        grid: Where the values lie.
        sensor: The same pixels on the ground, where RPCs or control points place them and `grid` does not.
        colours: GDAL's name for each band: red, green, blue, alpha, gray, palette or undefined.
        dtype: The type of the values.
        nodata: The declared nodata value.
        palette: N x 4 RGBA colours, where the values are indices.
        band_nodata: Each band's nodata value, where the format has one for each.
        descriptions: Each band's name, or nothing.
        scaling: Each band's scale and offset from stored to measured values, where any is declared.
        bits: The declared bit depth (NBITS).
        is_picture: Whether it is an 8-bit PNG, JPEG or array, whose colours are in order by convention.
        is_result: Whether it is a map that `predict` wrote.
        bands_apart: Whether each band has gaps of its own, so that its nodata value counts without the others'.
        even_blocks: Those that hold one value throughout, where the file tells.
        cached_bytes: What it may keep decoded while it is open: a PNG or JPEG whole, or a wide file's rows.
        notes: What was decided or could not be read, a line each.
    """

    name: str
    grid: Grid
    colours: tuple[str, ...]
    dtype: np.dtype
    sensor: SensorGrid | None = None
    nodata: float | None = None
    palette: np.ndarray | None = None
    band_nodata: tuple[float | None, ...] = ()
    descriptions: tuple[str, ...] = ()
    scaling: tuple[tuple[float, float], ...] = ()
    bits: int | None = None
    is_picture: bool = False
    is_result: bool = False
    bands_apart: bool = False
    even_blocks: EvenBlocks | None = None
    cached_bytes: int = 0
    notes: tuple[str, ...] = ()

    @property
    def map_grid(self) -> Grid:
        """`grid`, or the one that a sensor's pixels are warped onto."""
        return self.sensor.map_grid if self.sensor else self.grid

    @property
    @abstractmethod
    def identity(self) -> str:
        """A digest that changes with the content."""

    @abstractmethod
    def read(self, bands: Sequence[int], window: Window, step: int = 1) -> np.ndarray:
        """H x W x bands, as a new array. With a `step`, about every step-th row and column."""

    @abstractmethod
    def read_mask(self, window: Window) -> np.ndarray | None:
        """H x W, true where valid, if there is a mask beside the bands."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the file."""


class VirtualImage(ABC):
    """An image that is no single local file: an address, a file for each band, or a mosaic. `str` gives its name."""

    @property
    @abstractmethod
    def stem(self) -> str:
        """What its results are named after."""

    @property
    def files(self) -> list[Path]:
        """The local files that it is read from."""
        return []

    @abstractmethod
    def open(self) -> Storage:
        """Its stored values."""


Imagery = Path | str | np.ndarray | VirtualImage


def open_storage(source: Imagery, *, codes: bool = False, unwarped: bool = False) -> Storage:
    """Open an image. Plain 8-bit PNG and JPEG go through Pillow, all else through GDAL.

    Args:
        source: A file, a folder of band files, an http, https or s3 address, or an H x W (x C) array.
        codes: Whether the values are codes, as in a label or a cloud mask. A PNG then keeps its palette indices and
            its nodata value, which otherwise become colours and alpha.
        unwarped: Whether to take a scene that only RPCs or control points place, whose pixels are not those that
            `Raster` gives.

    Returns:
        The open storage, which the caller closes.
    """
    from orsikit.scene.band_files import band_folder
    from orsikit.scene.remote import as_address

    if isinstance(source, np.ndarray):
        return Array(source)
    if not isinstance(source, VirtualImage):
        source = as_address(source) or (Path(source).is_dir() and band_folder(Path(source))) or source
    storage = source.open() if isinstance(source, VirtualImage) else _open_file(Path(source), codes)
    if storage.sensor and not unwarped:
        storage.close()
        raise OrsiError(
            f"{storage.name} is placed by {storage.sensor.kind} only, so labels or masks by pixel would not fit once "
            "it is warped; give them as polygons on a map, or put it on a map grid first (gdalwarp IN OUT)"
        )
    return storage


def _open_file(path: Path, codes: bool) -> Storage:
    from orsikit.scene.gdal import File

    if not path.exists():
        raise OrsiError(f"{path}: no such file; check the path")
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(25)
        png = head.startswith(b"\x89PNG") and head[24:] != b"\x10"  # Pillow drops the low byte of 16-bit colour
        if png or head.startswith(b"\xff\xd8"):
            if len(files_of(path)) > 1:  # a sidecar, which may hold no more than the statistics that QGIS leaves
                dataset = File(path)
                if dataset.grid.georeferenced or dataset.sensor or dataset.nodata is not None or dataset.has_mask:
                    return dataset
                dataset.close()
            return _Photo(path, png, codes)
    return File(path)


def grid_of(source: Imagery) -> Grid:
    """The size and place of an image, as `Raster` gives it."""
    with closing(open_storage(source, unwarped=True)) as storage:
        return storage.map_grid


def check_whole(name: str, width: int, height: int) -> None:
    """Refuse an image too large to hold in memory."""
    if width * height > MAX_WHOLE_PIXELS:
        raise OrsiError(
            f"{name}: {width} x {height} pixels is above the limit of {MAX_WHOLE_PIXELS:,} for an image read whole; "
            "convert it to a tiled GeoTIFF (gdal_translate -of COG) to predict, and cut it with prepare to train"
        )


def limit_gdal_cache() -> None:
    """Bound GDAL's block cache for this process, unless the user has set GDAL_CACHEMAX."""
    if "GDAL_CACHEMAX" not in os.environ:
        set_gdal_config("GDAL_CACHEMAX", GDAL_CACHE_BYTES)


def open_gdal(path: Path | str, mode: str = "r", **profile: object) -> Any:
    """`rasterio.open` without its warning that an image is plain."""
    return open_named(gdal_name(Path(path)) if mode == "r" else path, mode, **profile)


def open_named(name: Path | str, mode: str = "r", **profile: object) -> Any:
    """As `open_gdal`, for a name that GDAL takes as it is: a VRT's text, or an address."""
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # catch_warnings is not safe among threads
    limit_gdal_cache()
    return rasterio.open(name, mode, **profile)


class Array(Storage):
    """Values in memory, H x W or H x W x C."""

    def __init__(self, values: np.ndarray) -> None:
        self.name = "array"
        if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "uif":
            raise OrsiError(f"an array of {values.dtype} {values.shape} is no image; give height x width x bands")
        values = np.atleast_3d(values)
        height, width, count = values.shape
        if count > 16 >= height:
            raise OrsiError(f"an array of {values.shape} seems to have bands first; pass np.moveaxis(array, 0, -1)")
        self._values = np.ma.getdata(values)
        self._mask: Any = ~np.ma.getmaskarray(values).all(axis=2) if np.ma.is_masked(values) else None
        self.grid, self.dtype = Grid(width, height), values.dtype
        coloured = count == 3 or (count == 4 and values.dtype == np.uint8)
        self.colours = RGBA[:count] if coloured else ("undefined",) * count
        self.is_picture = values.dtype == np.uint8 and count <= 4

    @property
    def identity(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self._values).data)
        digest.update(b"" if self._mask is None else self._mask.tobytes())
        return fingerprint(digest.hexdigest(), self._values.shape, self.dtype)

    def read(self, bands: Sequence[int], window: Window, step: int = 1) -> np.ndarray:
        part = self._values[window.toslices()]
        if step > 1:
            rows, columns = ((np.arange(n := -(-side // step)) + 0.5) * side / n for side in part.shape[:2])
            part = part[np.ix_(rows.astype(int), columns.astype(int))]
        indices = [band - 1 for band in bands]
        return part.copy() if indices == list(range(part.shape[2])) else part.take(indices, axis=2)

    def read_mask(self, window: Window) -> np.ndarray | None:
        return None if self._mask is None else self._mask[window.toslices()]

    def close(self) -> None:
        """Nothing is open."""


class _Photo(Array):
    """A PNG or JPEG, decoded at once. A copy on a cluster's worker decodes it again, once for all its blocks."""

    def __init__(self, path: Path, png: bool, codes: bool) -> None:
        image = decode_once((path.absolute(), codes), lambda: _decode(path, png, codes))
        super().__init__(np.asarray(image))
        self.name, self._path, self._png, self._codes = str(path), path.absolute(), png, codes
        if image.mode == "P":
            self.palette = np.resize(np.array(image.getpalette(), np.uint8), (256, 3))
        elif image.mode == "L":
            self.nodata = image.info.get("transparency")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_values"}

    @cached_property
    def _values(self) -> np.ndarray:  # type: ignore[override]
        return _decode_once(self._path, self._png, self._codes, self.identity)

    @property
    def identity(self) -> str:
        return fingerprint(self._path)


def _decode(path: Path, png: bool, codes: bool) -> Image.Image:
    """Grey, RGB or RGBA, or for `codes` a palette's indices, turned as the file's EXIF data says."""
    try:
        with (PngImagePlugin.PngImageFile if png else JpegImagePlugin.JpegImageFile)(path) as image:
            check_whole(str(path), *image.size)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            if codes and image.mode in ("1", "L", "P"):
                mode = "P" if image.mode == "P" else "L"
            else:
                mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
            return image if image.mode == mode else image.convert(mode)
    except (OSError, SyntaxError, ValueError) as error:
        raise OrsiError(f"{path}: damaged or truncated ({error}); copy or export it again") from None


@lru_cache(maxsize=2)  # the two dates of a pair
def _decode_once(path: Path, png: bool, codes: bool, identity: str) -> np.ndarray:
    return np.atleast_3d(np.asarray(_decode(path, png, codes)))
