"""An image's chosen bands in the sensor's own values, with a mask of the pixels that were observed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from orsikit.errors import OrsiError
from orsikit.files import fingerprint
from orsikit.model_info import ModelInfo
from orsikit.scene.bands import choose_bands
from orsikit.scene.collar import MARGIN, find_collar
from orsikit.scene.grid import Grid
from orsikit.scene.reading import Reading
from orsikit.scene.regions import open_region
from orsikit.scene.resample import Masked, read_onto
from orsikit.scene.storage import open_storage
from orsikit.tiling import chunks, grown, shared, spans, within

PATCHES, PATCH = 24, 64  # a large scene is sampled in 24 x 24 patches of 64 pixels a side


class Raster:
    """A whole image on its own grid. Of `reading` it takes the bands, nodata, mask and ground resolution.

    Attributes:
        name: For messages.
        grid: The file's grid.
        bands: The bands that are read, from 1.
        dtype: The type of the values.
    """

    def __init__(
        self, source: Path | str | np.ndarray, reading: Reading = Reading(), info: ModelInfo | None = None
    ) -> None:
        self._storage = storage = open_storage(source)
        self.name = storage.name
        self.grid = replace(storage.grid, stated_gsd=(reading.gsd, reading.gsd) if reading.gsd else None)
        self.dtype = storage.dtype if storage.palette is None else np.dtype(np.uint8)
        self._reading = reading
        self._nodata = [value for value in (storage.nodata, reading.nodata) if value is not None]
        try:
            self.bands = choose_bands(storage, reading.bands, info)
            self._stored = self.bands if storage.palette is None else (1,)
            self._collar = find_collar(storage, self.bands) if storage.palette is None else None
            self._mask = None if reading.mask is None else open_region(Path(reading.mask), self.grid)
        except OrsiError:
            storage.close()
            raise

    @property
    def identity(self) -> str:
        """A digest of the image and of how it is read."""
        return fingerprint(self._storage.identity, self.bands, self._reading, *self._reading.files)

    def read(self, window: Window) -> Masked:
        """The values of a window inside the grid, 0 where not observed, and the mask of those observed."""
        storage = self._storage
        wider = (self._collar and shared(grown(window, MARGIN), self.grid.window)) or window
        values = storage.read(self._stored, wider)
        valid = ~self._collar.covers(values, wider) if self._collar else np.ones(values.shape[:2], bool)
        values, valid = (np.ascontiguousarray(array[within(window, wider)]) for array in (values, valid))
        others = [band for band in range(1, len(storage.colours) + 1) if band not in self._stored]
        for band in [band for band in others if storage.colours[band - 1] == "alpha"]:
            valid &= storage.read([band], window)[..., 0] > 0
            others.remove(band)
        for nodata in self._nodata:
            hit = np.logical_and.reduce([band == nodata for band in values.transpose(2, 0, 1)])
            for band in others:
                if hit.any():
                    hit &= storage.read([band], window)[..., 0] == nodata
            valid &= ~hit
        if values.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=2)
        if (mask := storage.read_mask(window)) is not None:
            valid &= mask
        if self._mask:
            valid &= ~self._mask.covers(self.grid.crop(window))
        if storage.palette is not None:
            colours = storage.palette.take(values[..., 0], axis=0, mode="clip")
            values, valid = colours.take(np.subtract(self.bands, 1), axis=2), valid & (colours[..., 3] > 0)
        if not valid.all():
            values[~valid] = 0
        return values, valid

    def read_on(self, grid: Grid) -> Masked:
        """The values on any grid, of any CRS, resolution and extent. What lies outside the image is not observed."""
        if grid == self.grid:
            return self.read(grid.window)
        blank = np.zeros((*grid.shape, len(self.bands)), self.dtype), np.zeros(grid.shape, bool)
        return read_onto(self.read, self.grid, grid, blank)

    def sample(self) -> np.ndarray:
        """N x C observed values from all over the image, the same whatever its format, blocks and overviews."""
        columns, rows = (_spaced(side) for side in (self.grid.width, self.grid.height))
        sample = self._observed([Window(x.start, y.start, len(x), len(y)) for y in rows for x in columns])
        if len(sample) < PATCH**2 and max(self.grid.shape) > PATCHES * PATCH:  # nearly all nodata
            sample = self._observed(chunks(self.grid.window, 8192, 512))
        return sample

    def _observed(self, windows: list[Window]) -> np.ndarray:
        parts = [values[valid] for values, valid in map(self.read, windows)]
        sample = np.concatenate(parts)
        clean = ~np.isin(sample, self._nodata).any(axis=1)  # one band's gap must not set that band's stretch
        return sample[clean] if clean.any() else sample

    def close(self) -> None:
        """Let go of the files."""
        self._storage.close()
        if self._mask:
            self._mask.close()


def _spaced(length: int) -> list[range]:
    if length <= PATCHES * PATCH:
        return [range(length)]
    return spans(length, PATCH, 0)[:: length // (PATCHES * PATCH)]
