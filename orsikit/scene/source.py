"""Imagery as a network sees it: 8-bit, gaps filled, at the model's resolution, limited to the area asked for."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from rasterio.windows import Window, intersect, intersection, union

from orsikit.errors import OrsiError
from orsikit.scene.footprints import moved_onto, windows_on
from orsikit.scene.grid import Grid
from orsikit.scene.mosaic import open_raster
from orsikit.scene.raster import Raster
from orsikit.scene.reading import Reading
from orsikit.scene.regions import Polygons, read_polygons
from orsikit.scene.resample import Masked, fill_gaps
from orsikit.scene.storage import Imagery, check_whole
from orsikit.tiling import around, within
from orsikit.weights.model_info import ModelInfo

log = logging.getLogger(__name__)
Fill = Callable[[np.ndarray, np.ndarray], np.ndarray]

FAR = 1.5  # times outside the model's range of resolutions before a scene is resampled
OBLONG = 1.1  # ratio of a pixel's sides, as in longitude and latitude; beyond it cars are stretched into boats
MAX_ENLARGEMENT = 4


class Source(ABC):
    """Pixels for a network, from one image or from several on the grid `whole`. It can be pickled.

    Attributes:
        name: For messages.
        output_grid: The input's grid, cut to the window or area of interest. Results lie on it.
        grid: The same ground as the network sees it, after any resampling.
        extent: The whole scene as a window of `grid`. Tiles laid over it are the same for any window.
        aoi: The area of interest.
        notes: What was decided on reading, a line each.
        rasters: The image of each date.
    """

    notes: list[str]
    rasters: tuple[Raster, ...]

    def __init__(self, name: str, whole: Grid, reading: Reading, info: ModelInfo | None) -> None:
        self.name = name
        self.aoi = None if reading.aoi is None else read_polygons(Path(reading.aoi), whole)
        area = _area_asked_for(name, whole, reading, self.aoi)
        seen = _at_model_resolution(name, whole, reading, info)
        left, right = (x * seen.width / whole.width for x in area.toranges()[1])
        top, bottom = (y * seen.height / whole.height for y in area.toranges()[0])
        part = around(left, top, right, bottom)
        self.output_grid, self.grid = whole.crop(area), seen.crop(part)
        self.extent = Window(-part.col_off, -part.row_off, seen.width, seen.height)

    @property
    @abstractmethod
    def identity(self) -> str:
        """A digest of the input files and of how they are read."""

    @abstractmethod
    def read_on(self, grid: Grid) -> Masked:
        """uint8 pixels on any grid of the same CRS, and the mask of valid pixels. The others hold any value."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the files."""

    def read_instead(self, date: int, raster: Raster, grid: Grid) -> Masked:
        """As `raster.read_on`, for other bands of a date's image: they are placed as that date's own are."""
        return raster.read_on(grid)

    def footprint_on(self, grid: Grid) -> shapely.Geometry | None:
        """In the pixels of a grid of the same CRS, a shape outside which all is nodata; None where none is known."""
        return None

    def with_data(self, windows: Sequence[Window], grid: Grid) -> list[Window]:
        """Leave out the windows that lie in a sparse file's empty blocks or between a mosaic's sheets.

        Args:
            windows: In the pixels of `grid`.
            grid: Any of the same CRS.

        Returns:
            Those that may hold valid pixels, in their order. No imagery is read for it.
        """
        return windows_on(self.footprint_on(grid), windows)

    def read(self, window: Window) -> Masked:
        """A window of `grid`: uint8 H x W x C with gaps filled, and H x W true where a result is wanted."""
        return next(self.read_tiles([window]))

    def read_tiles(self, windows: Sequence[Window], fill: Fill = fill_gaps) -> Iterator[Masked]:
        """As `read` for each of some neighbouring windows, with one pass over the file."""
        block = union(windows)
        pixels, valid = self.read_on(self.grid.crop(block))
        wanted = valid & self.aoi.covers(self.grid.crop(block)) if self.aoi else valid
        for window in windows:
            part = within(window, block)
            yield fill(pixels[part], valid[part]) if wanted[part].any() else pixels[part], wanted[part]

    def read_valid(self, window: Window) -> np.ndarray:
        """For a window of `output_grid`: H x W, true where a result is wanted."""
        grid = self.output_grid.crop(window)
        valid = self.read_on(grid)[1]
        return valid & self.aoi.covers(grid) if self.aoi else valid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Scene(Source):
    """One image."""

    def __init__(self, raster: Raster, reading: Reading, info: ModelInfo | None) -> None:
        super().__init__(raster.name, raster.grid, reading, info)
        self.raster, self.rasters = raster, (raster,)
        self.stretch = raster.stretch()
        self.notes = [*raster.notes, *([str(self.stretch)] if self.stretch.reason else [])]

    @property
    def identity(self) -> str:
        return self.raster.identity

    def read_on(self, grid: Grid) -> Masked:
        values, valid = self.raster.read_on(grid)
        return self.stretch(values), valid

    def footprint_on(self, grid: Grid) -> shapely.Geometry | None:
        return moved_onto(self.raster.footprint, self.raster.grid, grid)

    def close(self) -> None:
        self.raster.close()


def open_scene(source: Imagery, reading: Reading = Reading(), info: ModelInfo | None = None) -> Scene:
    """Open an image: choose its bands, find its nodata and fit its stretch.

    Args:
        source: A file, a folder of band files, an address, or an H x W (x C) array in RGB order.
        reading: The user's flags.
        info: The model whose bands, stretch and GSD apply where `reading` sets none.

    Returns:
        The open scene, to use in a `with`.
    """
    raster = open_raster(source, reading, info)
    try:
        return Scene(raster, reading, info)
    except OrsiError:
        raster.close()
        raise


def read_image(source: Imagery, reading: Reading = Reading()) -> Masked:
    """A whole image, exactly as prediction reads it.

    Args:
        source: As for `open_scene`.
        reading: The user's flags.

    Returns:
        uint8 H x W x C with nodata filled in, and bool H x W, true where valid.
    """
    with open_scene(source, reading) as scene:
        check_whole(scene.name, scene.grid.width, scene.grid.height)
        return scene.read(scene.grid.window)


def _area_asked_for(name: str, whole: Grid, reading: Reading, aoi: Polygons | None) -> Window:
    areas = [whole.window, Window(*reading.window)] if reading.window else [whole.window]
    if not intersect(areas):
        raise OrsiError(f"{name}: --window lies outside its {whole.width} x {whole.height} pixels; it counts in pixels")
    if aoi:
        if not len(aoi.geometries) or not intersect(*areas, box := around(*shapely.total_bounds(aoi.geometries))):
            raise OrsiError(f"{name}: no polygon of {reading.aoi} lies on it; check that file's place and CRS")
        areas.append(box)
    return intersection(areas)


def _at_model_resolution(name: str, whole: Grid, reading: Reading, info: ModelInfo | None) -> Grid:
    if reading.resample == "always" and (info is None or info.gsd is None):
        raise OrsiError("--resample always does nothing without a model that knows its GSD; leave it out")
    if reading.resample == "always" and whole.gsd is None:
        raise OrsiError(f"{name} has no GSD for --resample always to start from; give it with --gsd")
    if info is None or info.gsd is None or reading.resample == "never" or whole.gsd is None:
        return whole
    (fine, coarse), gsd = info.gsd, whole.gsd
    if fine / FAR <= min(gsd) and max(gsd) <= min(FAR * coarse, OBLONG * min(gsd)):
        return whole
    target = min(max(min(gsd), fine), coarse)
    known = f"{fine:.3g} to {coarse:.3g} m" if np.isfinite(coarse) else f"{fine:.3g} m and coarser"
    facts = f"{name} has pixels of {gsd[0]:.3g} x {gsd[1]:.3g} m and the model knows {known}"
    if max(gsd) / target > MAX_ENLARGEMENT * 1.001 and reading.resample == "auto":
        raise OrsiError(
            f"{facts}, which would enlarge it {max(gsd) / target:.1f} times; use a model for this resolution, "
            "or pass --resample never to run on the pixels as they are (--resample always to enlarge them)"
        )
    log.info("%s: resampling to squares of %.3g m (--resample never keeps the pixels)", facts, target)
    return whole.resized(max(1, round(whole.width * gsd[0] / target)), max(1, round(whole.height * gsd[1] / target)))
