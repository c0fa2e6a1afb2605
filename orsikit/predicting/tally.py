"""Add up objects and areas, for the whole scene and for each zone."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window, subdivide

from orsikit.errors import OrsiError
from orsikit.files import claim_file, protect_inputs
from orsikit.metadata import Metadata
from orsikit.predicting.jobs import Job
from orsikit.predicting.results import Summary
from orsikit.predicting.zones import NO_ZONE, Zones
from orsikit.scene import Source
from orsikit.scene.footprints import windows_on
from orsikit.tables import write_csv
from orsikit.vectors import Features


class Tally:
    """Sums over `source.output_grid`. Make it before the work starts, since it reads and checks the zones.

    An object counts in each zone that holds its centre. Areas are split between zones by pixel.
    """

    def __init__(self, job: Job, source: Source, classes: Sequence[str]) -> None:
        self._job, self._source, self._classes = job, source, list(classes)
        grid, output = source.output_grid, job.output
        self._zones = Zones(Path(output.zones), grid, output.zone_name, output.encoding) if output.zones else None
        if self._zones and not self._zones.names and job.alone:  # of several scenes, some may lie elsewhere
            raise OrsiError(f"{output.zones}: {NO_ZONE}")
        places = 1 + len(self._zones.names if self._zones else ())  # the scene, then the zones
        self._counts = np.zeros((places, len(classes)), int)
        self._areas = np.zeros((places, len(classes)))
        self._cover = np.zeros((places, 2))  # valid, nodata
        self._is_map = False
        self._objects = np.empty((0, 4))  # place, class, score, area

    def add_objects(
        self, centres: np.ndarray, classes: np.ndarray, scores: np.ndarray, areas: np.ndarray | float = 0.0
    ) -> None:
        """Count objects, in the scene and in each zone.

        Args:
            centres: N x 2, in output pixels. They decide the zones.
            classes: N indices into the classes.
            scores: N scores.
            areas: N areas, for the regions of a map.
        """
        objects, places = np.arange(len(classes)), np.zeros(len(classes), int)
        if self._zones:
            inside, zones = self._zones.holding(centres)
            objects, places = np.r_[objects, inside], np.r_[places, zones + 1]
        np.add.at(self._counts, (places, classes[objects]), 1)
        columns = (column[objects] for column in np.broadcast_arrays(classes, scores, areas))
        self._objects = np.vstack([self._objects, np.column_stack([places, *columns])])

    def add_pixels(self, window: Window, valid: np.ndarray, labels: np.ndarray | None = None) -> None:
        """Add a window's areas. `labels` holds 0 for the background and 1 for the first class."""
        grid, aoi = self._source.output_grid, self._source.aoi
        sizes = grid.row_areas(window)
        missed = ~valid & aoi.covers(grid.crop(window)) if aoi else ~valid
        self._is_map |= labels is not None
        for place, part, inside in self._places(window):
            for column, mask in enumerate((valid[part], missed[part])):
                self._cover[place, column] += _area(mask if inside is None else mask & inside, sizes[part[0]])
            if labels is not None:
                ids = labels[part] if inside is None else labels[part] * inside
                for index in range(ids.max()):
                    self._areas[place, index] += _area(ids == index + 1, sizes[part[0]])

    def add_coverage(self, gapless: bool = False) -> None:
        """Add the scene's valid and nodata area in place of `add_pixels`. One known to be `gapless` is not read."""
        for window in self.skip_empty(subdivide(self._source.output_grid.window, 512, 4096)):
            valid = np.ones((window.height, window.width), bool) if gapless else self._source.read_valid(window)
            self.add_pixels(window, valid)

    def skip_empty(self, windows: Sequence[Window]) -> list[Window]:
        """Count as nodata the windows that are known to be empty, and give the others: at least one, in their order."""
        grid, aoi = self._source.output_grid, self._source.aoi
        kept = self._source.with_data(windows, grid) or list(windows[:1])
        zoned = windows_on(shapely.union_all(self._zones.shapes), windows) if self._zones and kept != windows else ()
        read, in_zones, widths = set(kept), set(zoned), Counter[tuple[int, int]]()
        for window in windows:
            if window not in read and (aoi or window in in_zones):
                self.add_pixels(window, np.zeros((window.height, window.width), bool))
            elif window not in read:
                widths[window.row_off, window.height] += window.width
        for (top, height), width in widths.items():
            self._cover[0, 1] += width * grid.row_areas(Window(0, top, grid.width, height)).sum()
        return kept

    def histogram(self, zones: int) -> list[list[float]]:
        """Rows of place (0 for the scene, then the first `zones`), class, score in hundredths, count and area."""
        places, classes, scores, areas = self._objects[self._objects[:, 0] <= zones].T
        keys = np.column_stack([places, classes, scores * 100 + 1e-6]).astype(int)
        keys, row, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        sums = np.bincount(row.ravel(), areas).round(4)
        return [
            [*key, count, area] for key, count, area in zip(*(a.tolist() for a in (keys, counts, sums)), strict=True)
        ]

    def zone_figures(self) -> Features | None:
        """The zones in output pixels, with their figures so far. Classes that were never found are left out."""
        if self._zones is None:
            return None
        unit, size = ("ha", 1e4) if self._source.output_grid.gsd else ("px", 1)
        columns = {"zone": np.array(self._zones.names, object)}
        for index in np.flatnonzero(self._counts[0]):
            columns[f"{self._classes[index]}_count"] = self._counts[1:, index]
            if self._is_map:
                columns[f"{self._classes[index]}_{unit}"] = (self._areas[1:, index] / size).round(6)
        columns[f"observed_{unit}"] = (self._cover[1:, 0] / size).round(6)
        columns[f"not_observed_{unit}"] = ((self._cover[1:, 1] + self._zones.beyond) / size).round(6)
        return Features(self._zones.shapes, columns)

    def summary(self, threshold: float, out: Path | None, metadata: Metadata, notes: Sequence[str] = ()) -> Summary:
        """Give the sums so far, and write the zones' table.

        Args:
            threshold: The one that was applied.
            out: The main output, if any.
            metadata: Gives the legend and the provenance.
            notes: Remarks for the user.

        Returns:
            The summary, which names the preview without writing it.
        """
        figures = self.zone_figures()
        rows = list(figures.rows()) if figures else []
        notes = [*notes, *(self._zones.notes if self._zones else ())]
        if not self._cover[0, 0]:
            notes.append("every pixel is nodata: check the nodata value, --mask and --window")
        if (table := self._job.zones_table) and figures is not None:
            write_csv(table, rows, list(figures.columns))
        return Summary(
            self._source.name,
            dict(zip(self._classes, self._counts[0].tolist(), strict=True)),
            dict(zip(self._classes, self._areas[0].tolist(), strict=True)) if self._is_map else {},
            observed=float(self._cover[0, 0]),
            unobserved=float(self._cover[0, 1]),
            metric=self._source.output_grid.gsd is not None,
            threshold=threshold,
            zones=rows,
            notes=notes,
            files=[str(file) for file in (out, table, self._job.output.preview) if file],
            legend=dict(metadata.legend),
            provenance=dict(metadata.provenance),
            zone_indices=self._zones.indices if self._zones else [],
        )

    def _places(self, window: Window) -> Iterator[tuple[int, tuple[slice, slice], np.ndarray | None]]:
        yield 0, (slice(None), slice(None)), None
        if self._zones:
            yield from ((zone + 1, part, inside) for zone, part, inside in self._zones.masks(window))


def claim_zones_table(path: Path, inputs: Sequence[Path], overwrite: bool) -> AbstractContextManager[None]:
    """Claim a table of zones. The user did not name it, so `overwrite` covers only a file that has our columns."""
    protect_inputs(path, inputs)
    if path.is_file() and not re.match(rb"(\xef\xbb\xbf)?zone,.*,not_observed_(ha|px)\r\n", path.read_bytes()):
        raise OrsiError(f"{path} is not a table of ours, so it is not replaced; move it, or choose another --out")
    return claim_file(path, overwrite=overwrite)


def _area(mask: np.ndarray, row_areas: np.ndarray) -> float:
    if row_areas.min() == row_areas.max():
        return float(np.count_nonzero(mask) * row_areas[0])
    return float(np.count_nonzero(mask, axis=1) @ row_areas)
