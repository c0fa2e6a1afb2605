"""A folder's results in both forms: a mosaic's cut into its sheets' files, and all scenes' in one layer and table."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.vrt import WarpedVRT
from rasterio.windows import subdivide

from orsikit import vectors
from orsikit.files.naming import gdal_name
from orsikit.listing import unicode_name
from orsikit.maps.rasters import write_raster
from orsikit.metadata import Metadata
from orsikit.predicting.jobs import Job
from orsikit.predicting.results import Summary
from orsikit.scene.footprints import footprint
from orsikit.scene.geotiff import BLOCK, MapWindow
from orsikit.scene.grid import Grid, reproject
from orsikit.scene.mosaic import Mosaic
from orsikit.scene.sheets import as_sheet
from orsikit.scene.storage import open_gdal
from orsikit.tables import write_csv
from orsikit.vectors.longitudes import WGS84
from orsikit.vectors.measures import MEASURES
from orsikit.vectors.stored import open_layer

NUMBERS = ("score", "area_m2", "area_px", *MEASURES)
ENDINGS = (".gpkg", ".csv", ".zones.csv", ".zones-by-scene.csv")  # of the files that `write_combined` may write


def write_sheets(job: Job, summary: Summary) -> list[str]:
    """Cut a mosaic's result into a file for each sheet: its part of a map, or the objects whose centres it holds first.

    Args:
        job: A mosaic's, with a job for each sheet.
        summary: Of its result, a GeoTIFF or a GeoPackage.

    Returns:
        The files written.
    """
    mosaic, result = job.images[0], Path(summary.files[0])
    assert isinstance(mosaic, Mosaic)
    metadata, grids = Metadata(summary.legend, summary.provenance), [sheet.grid for sheet in mosaic.sheets]
    paths = [path for sheet in job.sheets if (path := sheet.target(".tif" if result.suffix == ".tif" else ".geojson"))]
    if result.suffix == ".tif":
        with open_gdal(result) as dataset:
            continuous = not any(tag.startswith("class_") for tag in dataset.tags())
            for path, grid in zip(paths, grids, strict=True):
                write_raster(path, _windows_on(dataset, grid), grid, continuous=continuous, metadata=metadata)
    else:
        for path, grid, features in zip(paths, grids, _shared_out(result, mosaic.grid, grids), strict=True):
            vectors.write_vectors(path, features, grid, metadata)
    return list(map(str, paths))


def _windows_on(dataset: Any, grid: Grid) -> Iterator[MapWindow]:
    unknown = CRS.from_epsg(3857)  # the warper wants some CRS, and world files give none
    place = {"crs": grid.crs or unknown, "transform": grid.transform, "width": grid.width, "height": grid.height}
    with WarpedVRT(dataset, src_crs=dataset.crs or unknown, add_alpha=True, **place) as warped:
        for window in subdivide(grid.window, BLOCK, 4 * BLOCK):
            values, alpha = warped.read(window=window)
            yield window, values, alpha > 0


def _shared_out(path: Path, whole: Grid, grids: Sequence[Grid]) -> Iterator[vectors.Features]:
    import pyogrio

    outlines = shapely.transform([footprint(grid, whole) for grid in grids], whole.to_map)
    tree, name = shapely.STRtree(outlines), gdal_name(path)
    for number, (grid, outline) in enumerate(zip(grids, outlines, strict=True)):
        meta, _, stored, columns = pyogrio.raw.read(name, layer=0, bbox=outline.bounds)
        shapes = shapely.from_wkb(stored)
        owners = np.full(len(shapes), len(grids))
        np.minimum.at(owners, *tree.query_nearest(shapely.point_on_surface(shapes)))
        own = owners == number
        yield vectors.Features(
            shapely.transform(shapes[own], lambda points, grid=grid: grid.to_pixels(points, whole.crs)),
            {field: column[own] for field, column in zip(meta["fields"], columns, strict=True)},
        )


def write_combined(start: Path, done: Sequence[tuple[Job, Summary]]) -> list[Path]:
    """Write a table with a row for each scene and, of several scenes, the zones' tables and one layer of polygons.

    Args:
        start: The files' path, less their `ENDINGS`.
        done: The scenes that have a result.

    Returns:
        The files written. A lone mosaic has its layer and its zones already.
    """
    layer, table, zones, by_scene = (start.with_name(start.name + ending) for ending in ENDINGS)
    _write_table(table, [{"scene": unicode_name(job.name), **_figures(summary)} for job, summary in done])
    if [job.name for job, _ in done] == [start.name]:
        return [table]
    written = [table]
    if rows := [{"scene": unicode_name(job.name), **row} for job, summary in done for row in summary.zones]:
        _write_table(by_scene, rows)
        _write_table(zones, _zone_totals([summary for _, summary in done]))
        written += [zones, by_scene]
    polygons = [(job, summary) for job, summary in done if Path(summary.files[0]).suffix in vectors.SUFFIXES]
    if placed := [(job.name, summary, crs) for job, summary in polygons if (crs := _crs_of(job))]:
        _, first, crs = placed[0]
        crs = crs if all(own == crs for *_, own in placed) else WGS84  # no projection holds scenes from anywhere
        found = [scene for scene in placed if any(scene[1].counts.values())]  # an empty GeoJSON or KML has no columns
        batches = (_read_back(*scene, crs) for scene in found or placed[:1])
        metadata = Metadata(first.legend, {**first.provenance, "inputs": unicode_name(start.stem)})
        vectors.write_vectors(layer, batches, Grid(1, 1, crs=crs), metadata)
        written.append(layer)
    return written


def _zone_totals(summaries: Sequence[Summary]) -> list[dict[str, Any]]:
    """A row for each zone. Ground that one scene lacks is observed where another shows it."""
    zones = defaultdict(list)
    for summary in summaries:
        for index, row in zip(summary.zone_indices, summary.zones, strict=True):
            zones[index].append(row)
    totals = []
    for _, rows in sorted(zones.items()):
        sums: Counter[str] = Counter()
        for row in rows:
            sums.update({key: value for key, value in row.items() if key != "zone"})
        for key in ("observed_ha", "observed_px"):
            if area := max(row.get(key, 0) + row.get(f"not_{key}", 0) for row in rows):
                sums[f"not_{key}"] = max(area - sums[key], 0)
        totals.append({"zone": rows[0]["zone"], **{key: round(value, 6) for key, value in sums.items()}})
    return totals


def _figures(summary: Summary) -> dict[str, object]:
    unit, size = ("ha", 1e4) if summary.metric else ("px", 1)
    areas = {name: area for name, area in summary.areas.items() if area}
    areas |= {"observed": summary.observed, "not_observed": summary.unobserved}
    counts = {f"{name}_count": count for name, count in summary.counts.items() if count}
    return counts | {f"{name}_{unit}": round(area / size, 6) for name, area in areas.items()}


def _write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """A class that one scene lacks has 0 there."""
    columns = sorted(dict.fromkeys(key for row in rows for key in row), key=lambda key: "observed_" in key)
    write_csv(path, ({**dict.fromkeys(columns, 0), **row} for row in rows), columns)


def _crs_of(job: Job) -> CRS | None:
    image: Any = job.images[0]
    placed = image if isinstance(image, Mosaic) else as_sheet(image)
    return placed.grid.crs if placed and placed.grid.on_earth else None


def _read_back(name: str, summary: Summary, own: CRS, crs: CRS) -> vectors.Features:
    """A scene's polygons in the map coordinates of `crs`. A CSV file states no CRS, and has the scene's `own`."""
    layer = open_layer(Path(summary.files[0]), None, None, True)
    source = CRS.from_user_input(layer.crs) if layer.crs else own
    columns = {"scene": np.full(len(layer.shapes), unicode_name(name), object)}
    columns |= {"class": np.asarray(layer.columns.get("class", ()), object), "score": np.empty(0)}
    columns |= {field: layer.columns[field].astype(float) for field in NUMBERS if field in layer.columns}
    return vectors.Features(shapely.transform(layer.shapes, lambda points: reproject(points, source, crs)), columns)
