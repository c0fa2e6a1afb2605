"""Write a data set's tile or label."""

from pathlib import Path

import numpy as np
import rasterio

from orsikit.scene.grid import Grid
from orsikit.scene.storage import open_dataset


def write_tile(
    path: Path, pixels: np.ndarray, grid: Grid, valid: np.ndarray | None = None, *, nodata: int | None = None
) -> None:
    """Write uint8 H x W (x C) as a compressed GeoTIFF on `grid`, with a mask band where not all is `valid`."""
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    place = {"crs": grid.crs, "transform": grid.transform} if grid.georeferenced else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.MemoryFile() as memory,  # GDAL only logs a failed write; Python raises
    ):
        with open_dataset(
            memory.name,
            "w",
            driver="GTiff",
            width=grid.width,
            height=grid.height,
            count=len(bands),
            dtype="uint8",
            nodata=nodata,
            photometric="RGB" if len(bands) == 3 else "MINISBLACK",
            compress="deflate",
            predictor=2,
            zlevel=1,
            **place,
        ) as file:
            file.write(bands)
            if valid is not None and not valid.all():
                file.write_mask(valid)
        path.write_bytes(memory.read())
