"""The one vector reader and writer. Inside the program, geometries are in a grid's pixels."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
from rasterio import warp
from rasterio.crs import CRS
from rasterio.errors import CRSError

from orsikit.errors import OrsiError
from orsikit.files import atomic
from orsikit.scene.grid import Grid
from orsikit.tables import write_csv
from orsikit.tiling import outline

SUFFIXES = (".gpkg", ".geojson", ".shp", ".csv")
MAX_FILE_BYTES = 2 << 30
LONGEST_EDGE = 1000  # pixels; longer edges get more corners before they are reprojected, since they bend


@dataclass(frozen=True)
class Features:
    """Geometries with attributes.

    Attributes:
        geometries: An array of Shapely geometries, in pixels.
        columns: An array for each attribute. Text has dtype object or str, also where there are no features.
        repaired: Invalid geometries that reading mended.
        empty: Features that reading left out for having no usable geometry.
        outside: Features that reading left out for lying off the grid.
    """

    geometries: np.ndarray
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    repaired: int = 0
    empty: int = 0
    outside: int = 0

    def __len__(self) -> int:
        return len(self.geometries)

    def rows(self) -> Iterator[dict[str, object]]:
        """The attributes of each feature, with None for NaN."""
        columns = {name: np.asarray(column).tolist() for name, column in self.columns.items()}
        for index in range(len(self)):
            yield {name: column[index] if column[index] == column[index] else None for name, column in columns.items()}

    def require_polygons(self, path: Path) -> "Features":
        """These features, unless some are points or lines."""
        if count := np.count_nonzero(shapely.get_dimensions(self.geometries) < 2):
            raise OrsiError(f"{path}: {count} features are points or lines; give polygons")
        return self


def write_vectors(path: Path, features: Features | Iterable[Features], grid: Grid) -> None:
    """Write polygons, given in `grid`'s pixels, in the format of `path`'s suffix. The file appears when complete.

    GeoJSON is in WGS 84 and the others in the grid's CRS; without one, all are in the grid's map coordinates.
    `features` may come in batches (at least one), of which only one is held at a time.
    """
    if path.suffix.lower() not in SUFFIXES:
        raise OrsiError(f"{path}: unknown vector format; use one of {', '.join(SUFFIXES)}")
    batches = iter([features] if isinstance(features, Features) else features)
    first = next(batches)
    batches = chain([first], filter(len, batches))
    if path.suffix.lower() == ".csv":
        rows = (row for batch in batches for row in _csv_rows(batch, grid))
        write_csv(path, rows, [*first.columns, "x", "y", "wkt"])
        return
    with atomic(path) as scratch:
        if path.suffix.lower() == ".geojson":
            _write_geojson(scratch, batches, grid)
        else:
            _write_with_gdal(scratch, batches, grid)
    if path.suffix.lower() == ".shp":  # an earlier file's index or CRS must not be taken for this one's
        for suffix in (".qix", ".sbn", ".sbx", *([] if grid.crs else [".prj"])):
            path.with_suffix(suffix).unlink(missing_ok=True)


def _on_map(features: Features, grid: Grid) -> np.ndarray:
    return shapely.transform(np.asarray(features.geometries, object), grid.to_map)


def _csv_rows(features: Features, grid: Grid) -> Iterator[dict[str, object]]:
    shapes = _on_map(features, grid)
    for row, shape, centre in zip(features.rows(), shapes, shapely.centroid(shapes), strict=True):
        yield {**row, "x": centre.x, "y": centre.y, "wkt": shapely.to_wkt(shape, rounding_precision=9)}


def _write_geojson(path: Path, batches: Iterable[Features], grid: Grid) -> None:
    """Without GDAL's vector drivers, whose import takes longer than predicting a small image."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        for batch in batches:
            shapes = _on_map(batch, grid)
            if grid.on_earth and len(batch):  # transform_geom cuts at the antimeridian, as RFC 7946 asks
                moved = warp.transform_geom(grid.crs, "EPSG:4326", list(shapes))
                shapes = np.array([shapely.geometry.shape(shape) for shape in moved])
            for row, shape in zip(batch.rows(), shapely.to_geojson(shapely.orient_polygons(shapes)), strict=True):
                properties = json.dumps(row, ensure_ascii=False)
                file.write(f'{separator}{{"type": "Feature", "properties": {properties}, "geometry": {shape}}}')
                separator = ",\n"
        file.write("\n]}\n")


def _write_with_gdal(path: Path, batches: Iterable[Features], grid: Grid) -> None:
    import pyogrio

    warnings.filterwarnings("ignore", "'crs' was not provided")
    count = 0
    try:
        for number, batch in enumerate(batches):
            columns = [np.asarray(column) for column in batch.columns.values()]
            pyogrio.raw.write(
                str(path),
                shapely.to_wkb(_on_map(batch, grid)),
                [column.astype(object) if column.dtype.kind == "U" else column for column in columns],
                list(batch.columns),
                layer="features" if path.stem.lower().startswith("gpkg") else None,  # a reserved prefix
                geometry_type="Polygon",
                crs=grid.crs and grid.crs.to_wkt(),
                encoding="UTF-8",
                append=number > 0,
            )
            count += len(batch)
        # GDAL keeps quiet about what fails as it closes a file, so look at what was written last.
        info = pyogrio.read_info(path)
        last = pyogrio.raw.read(path, skip_features=max(0, count - 1))[2]
        indexed = info["driver"] != "GPKG" or info["capabilities"]["fast_spatial_filter"]
        if info["features"] != count or not indexed or len(last) != min(count, 1) or (count and last[0] is None):
            raise pyogrio.errors.DataSourceError("its end is missing")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OrsiError(f"{path.name}: could not be written ({error}); check the free space on the disk") from None


def read_vectors(
    path: Path,
    grid: Grid,
    *,
    crs: str | None = None,
    encoding: str | None = None,
    layer: str | None = None,
    attributes: bool = True,
) -> Features:
    """The features of a vector file that touch `grid`, as valid geometries in its pixels.

    Args:
        path: GeoPackage, GeoJSON, Shapefile or whatever else GDAL reads.
        grid: For a plain image, the file's coordinates are taken as pixels.
        crs: The file's CRS, where it names none or a wrong one.
        encoding: Of a Shapefile's attributes, where it names none, such as GBK.
        layer: Which one, where the file has several.
        attributes: Whether to read them at all.
    """
    meta, stored, columns = _read_with_gdal(path, encoding, layer, attributes)
    shapes = shapely.from_wkb(stored, on_invalid="fix")
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    present = shapely.get_num_coordinates(shapes) > 0
    present[owners[~np.isfinite(points).all(axis=1)]] = False
    source = _crs_of(path, crs or meta["crs"], shapes[present], grid)
    try:
        kept = np.flatnonzero(present & _near(shapes, source, grid))
        shapes = shapes[kept]
        broken = _repair(shapes)  # first, as segmentize would drop half of a bow tie
        if source != grid.crs:
            step = grid.to_map(np.array([[0.0, 0.0], [LONGEST_EDGE, 0.0]]), source)
            shapes = shapely.segmentize(shapes, np.linalg.norm(step[1] - step[0]))
        shapes = shapely.transform(shapes, lambda points: grid.to_pixels(points, source))
    except OrsiError as error:
        raise OrsiError(f"{path}: {error}") from None
    _repair(shapes)  # what rounding broke
    collapsed = shapely.is_empty(shapes)
    inside = shapely.intersects(shapes, outline(grid.window))
    empty = int(np.count_nonzero(~present) + collapsed.sum())
    return Features(
        shapes[inside],
        {name: column[kept[inside]] for name, column in zip(meta["fields"], columns, strict=True)},
        repaired=int((broken & inside).sum()),
        empty=empty,
        outside=len(present) - empty - int(inside.sum()),
    )


def _repair(shapes: np.ndarray) -> np.ndarray:
    """Make the shapes valid in place, and say which were not."""
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return broken


def _read_with_gdal(
    path: Path, encoding: str | None, layer: str | None, attributes: bool
) -> tuple[dict, np.ndarray, list[np.ndarray]]:
    import pyogrio

    if not path.exists():
        raise OrsiError(f"{path}: no such file; check the path")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OrsiError(f"{path} is above the limit of {MAX_FILE_BYTES >> 30} GB; clip it to the imagery first")
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if (layer is None and len(layers) != 1) or (layer is not None and layer not in layers):
            raise OrsiError(f"{path} has the layers {layers}; name one, or save the one you mean as a file of its own")
        if encoding is None and path.suffix.lower() == ".shp" and not path.with_suffix(".cpg").exists():
            encoding = "UTF-8"  # else Latin-1 is assumed, which garbles Chinese without an error
        meta, _, stored, columns = pyogrio.raw.read(
            path,
            layer=layer or layers[0],
            encoding=encoding,
            columns=None if attributes else [],
            force_2d=True,
            datetime_as_string=True,
        )
    except (UnicodeError, LookupError):
        raise OrsiError(
            f"{path}: its text is not {encoding or 'UTF-8'}; name its encoding, as in --encoding GBK"
        ) from None
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OrsiError(f"{path}: not a readable vector file ({error}); export it again") from None
    return meta, stored, columns


def _crs_of(path: Path, named: str | None, shapes: np.ndarray, grid: Grid) -> CRS | None:
    try:
        crs = CRS.from_user_input(named) if named else None
    except CRSError:
        raise OrsiError(f"{path}: '{named}' is no known CRS; give one such as EPSG:32650") from None
    if grid.crs is None:
        assumed = path.suffix.lower() in (".geojson", ".json") and crs is not None and crs.is_geographic
        if crs is not None and not assumed and not grid.georeferenced:
            raise OrsiError(f"{path} is on a map but the image is not; georeference it, or give pixel coordinates")
        return None
    if crs is None:
        raise OrsiError(f"{path} names no CRS; say which it is in (such as EPSG:32650), or save it with one")
    if crs.is_geographic and len(shapes) and np.abs(shapely.total_bounds(shapes)[1::2]).max() > 90:
        raise OrsiError(f"{path}: its coordinates are not longitude and latitude; say which CRS it is in, or save one")
    return crs


def _near(shapes: np.ndarray, crs: CRS | None, grid: Grid) -> np.ndarray:
    """Which shapes may touch the grid. The others need no reprojection, and might lie where it fails."""
    border = shapely.segmentize(outline(grid.window), max(grid.shape) / 16)
    corners = grid.to_map(shapely.get_coordinates(border), crs)
    margin = np.ptp(corners, axis=0) / 100
    bounds = shapely.bounds(shapes)
    return ((bounds[:, :2] <= corners.max(axis=0) + margin) & (bounds[:, 2:] >= corners.min(axis=0) - margin)).all(1)
