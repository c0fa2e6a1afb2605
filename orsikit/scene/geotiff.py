"""The one GeoTIFF writer: 8 bits, compressed, with nodata as an internal mask band.

GDAL only logs a write that fails, as on a full disk. So a small image is encoded in memory and written by Python,
and a large one is read back.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from orsikit.files.naming import gdal_name
from orsikit.scene.grid import Grid
from orsikit.scene.storage import open_gdal

BLOCK = 512
SPARSE_PIXELS = 1 << 25
MapWindow = tuple[Window, np.ndarray, np.ndarray]  # a window, its uint8 H x W values, and bool H x W where valid


def write_tile(
    path: Path, pixels: np.ndarray, grid: Grid, valid: np.ndarray | None = None, *, nodata: int | None = None
) -> None:
    """Write an image that is held whole, such as a data set's tile or label.

    Args:
        path: The file. Its folder is made.
        pixels: uint8 H x W or H x W x C.
        grid: Where they lie.
        valid: bool H x W. It becomes a mask band unless all is true.
        nodata: A value to declare as nodata.
    """
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not grid.georeferenced:  # a tile of a plain image does not keep its offset
        grid = Grid(grid.width, grid.height)
    with rasterio.MemoryFile() as memory:
        with _create(memory.name, grid, len(bands), nodata=nodata, predictor=2, zlevel=1) as dataset:
            dataset.write(bands)
            if valid is not None and not valid.all():
                dataset.write_mask(valid)
        path.write_bytes(memory.read())


def write_windows(
    path: Path,
    windows: Iterable[MapWindow],
    grid: Grid,
    resampling: Resampling,
    *,
    palette: Sequence[tuple[int, ...]] = (),
    description: str = "",
    tags: Mapping[str, str] | None = None,
) -> bool:
    """Write one band of any size as a tiled file with overviews, holding one window at a time.

    Args:
        path: The file.
        windows: They do not overlap, and there is at least one. What they leave out is nodata.
        grid: Where they lie.
        resampling: How the overviews are made.
        palette: The RGB colour of each value from 0.
        description: The band's name.
        tags: The file's metadata.

    Returns:
        Whether it has a mask band, which it gets only for nodata: QGIS shows no colour table beside one.

    Raises:
        RasterioError: The file is not complete.
    """
    factors = [2**level for level in range(1, 16) if max(grid.shape) > 2 ** (level - 1) * BLOCK // 2]
    checksums: dict[Window, int] = {}
    masked = False

    def start_mask() -> bool:
        for earlier in checksums:
            dataset.write_mask(np.ones((earlier.height, earlier.width), bool), window=earlier)
        return True

    path.touch()  # GDAL may reach it through a link, which must not dangle
    with _create(gdal_name(path), grid, 1, tiled=True, blockxsize=BLOCK, blockysize=BLOCK, zlevel=3) as dataset:
        for window, values, valid in windows:
            dataset.write(values, 1, window=window)
            if masked := masked or (not valid.all() and start_mask()):
                dataset.write_mask(valid, window=window)
            checksums[window] = _checksum(values, valid)
        written = sum(window.width * window.height for window in checksums)
        masked = masked or (written < grid.width * grid.height and start_mask())
        if written <= min(SPARSE_PIXELS, grid.width * grid.height / 4):
            factors = []  # a GIS draws it at once as it is, and GDAL would work through all the empty blocks
        dataset.build_overviews(factors, resampling)
        if palette:  # only now, or GDAL would average colours and not values
            dataset.write_colormap(1, dict(enumerate(palette)))
            if masked:  # QGIS would take the mask for a green band
                dataset.colorinterp = [ColorInterp.gray]
        dataset.set_band_description(1, description)
        dataset.update_tags(**tags or {})
    with open_gdal(path) as dataset:
        for window, checksum in checksums.items():
            if _checksum(dataset.read(1, window=window), dataset.read_masks(1, window=window) > 0) != checksum:
                raise RasterioError("it reads back differently")
    for level in range(len(factors)):
        with open_gdal(path, overview_level=level) as overview:
            for (row, column), window in overview.block_windows(1):
                overview.block_size(1, row, column)  # raises for a block that was never written
                overview.read(1, window=window, masked=True)
    return masked


@contextmanager
def _create(name: str, grid: Grid, bands: int, **options: object) -> Iterator[Any]:
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        open_gdal(
            name,
            "w",
            driver="GTiff",
            width=grid.width,
            height=grid.height,
            count=bands,
            dtype="uint8",
            crs=grid.crs,
            transform=None if grid.transform.is_identity else grid.transform,
            photometric="RGB" if bands == 3 else "MINISBLACK",
            compress="deflate",
            bigtiff="if_safer",
            **options,
        ) as dataset,
    ):
        yield dataset


def _checksum(values: np.ndarray, valid: np.ndarray) -> int:
    return zlib.crc32(np.packbits(valid).data, zlib.crc32(np.ascontiguousarray(values).data))
