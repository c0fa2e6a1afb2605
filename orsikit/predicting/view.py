"""A finished result as a plot or a GeoDataFrame. Nothing is read or traced until one is asked for."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from orsikit.errors import OrsiError
from orsikit.plots.backdrops import Backdrops
from orsikit.plots.preview import preview_grid
from orsikit.plots.shapes import Shapes, rings_of
from orsikit.predicting.jobs import Job
from orsikit.predicting.results import Summary
from orsikit.scene import Source
from orsikit.scene.storage import Imagery
from orsikit.vectors import Features
from orsikit.vectors.writing import on_map

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class View:
    """What a result keeps for drawing itself.

    Attributes:
        source: The scene, closed. A copy of it opens the files again.
        images: What it was opened from.
        features: Gives the result's polygons in batches, in the pixels of `source.output_grid`. It must pickle.
        zones: Their polygons and figures.
    """

    source: Source
    images: tuple[Imagery, ...]
    features: Callable[[], Iterable[Features]]
    zones: Features | None

    @classmethod
    def of(cls, job: Job, source: Source, features: Callable[[], Iterable[Features]], zones: Features | None) -> "View":
        """The view of a job's result.

        Args:
            job: Names the images.
            source: The open scene or pair.
            features: Gives the result's shapes when they are asked for.
            zones: The zones with their figures, if any.

        Returns:
            A view that holds none of its files' pixels.
        """
        in_memory = any(isinstance(image, np.ndarray) for image in job.images)
        return cls(source if in_memory else deepcopy(source), job.images, features, zones)

    def to_geodataframe(self, zones: bool) -> "GeoDataFrame":
        """The result's polygons, or the zones, as a GeoPackage holds them."""
        try:
            import geopandas
        except ImportError:
            raise OrsiError("to_geodataframe needs GeoPandas; pip install geopandas") from None
        if zones and self.zones is None:
            raise OrsiError("this result has no zones; predict with output=Output(zones=...)")
        batches, grid = [self.zones] if zones and self.zones else list(self.features()), self.source.output_grid
        columns = {name: np.concatenate([batch.columns[name] for batch in batches]) for name in batches[0].columns}
        shapes = np.concatenate([on_map(batch, grid) for batch in batches])
        return geopandas.GeoDataFrame(columns, geometry=shapes, crs=grid.crs and grid.crs.to_wkt())

    def plot(self, axes: "Axes", summary: Summary) -> None:
        """Draw the last date's imagery, the polygons and the zones, in map coordinates."""
        from matplotlib.patches import PathPatch
        from matplotlib.path import Path
        from matplotlib.transforms import Affine2D

        grid, shapes = self.source.output_grid, Shapes()
        to_map = Affine2D(np.reshape(tuple(grid.transform), (3, 3))) + axes.transData

        def outline(polygons: np.ndarray, **style: object) -> PathPatch:
            points, starts, _ = rings_of(polygons)
            codes = np.full(len(points), Path.LINETO)
            codes[starts] = Path.MOVETO
            axes.add_artist(patch := PathPatch(Path(points, codes), transform=to_map, **style))  # type: ignore[arg-type]
            return patch

        with deepcopy(self.source) as source, Backdrops(source, self.images) as backdrops:
            picture = backdrops(preview_grid(source))[-1]
        axes.imshow(picture, extent=(0, grid.width, grid.height, 0), transform=to_map)
        for batch in self.features():
            shapes.add(batch)
        kept, keys = shapes.kept(), {}
        for name, colour in summary.legend.items():
            if len(own := kept.geometries[kept.columns["class"] == name]):
                keys[f"{name}: {summary.counts[name]:,}"] = outline(own, ec=colour, fc=f"{colour}40", lw=0.8)
        if self.zones:
            outline(self.zones.geometries, ec="white", fill=False)
        if keys:
            legend = axes.legend(keys.values(), keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
            for text in legend.get_texts():
                text.set_parse_math(False)
        corners = grid.to_map(np.array([[0, 0], [grid.width, 0], [0, grid.height], [grid.width, grid.height]]))
        (left, low), (right, high) = corners.min(0), corners.max(0)
        in_degrees = grid.crs is not None and grid.crs.is_geographic
        axes.set(xlim=(left, right), ylim=(low, high) if grid.georeferenced else (high, low), xlabel=shapes.note)
        axes.set_aspect(1 / np.cos(np.radians((low + high) / 2)) if in_degrees else 1)
        axes.ticklabel_format(style="plain", useOffset=False)
        axes.locator_params(nbins=5)
