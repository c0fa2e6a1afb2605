"""Which files show the same ground, and on what grid they are compared."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from orsikit.dataset.files import drawn_only, list_drawn, list_labels
from orsikit.errors import OrsiError, collecting, raise_all
from orsikit.evaluation.polygons import ImageObjects
from orsikit.files.layers import VECTOR_SUFFIXES, is_vector, split_layer
from orsikit.listing import is_image, list_files, list_images, pair_files, visible
from orsikit.scene import Grid, Reading, Scene, open_scene
from orsikit.scene.footprints import same_pixels
from orsikit.scene.storage import grid_of, open_storage


@dataclass(frozen=True)
class Case:
    """One image's ground truth, each method's prediction by the method's name, and its imagery where that was given.

    Attributes:
        polygons: What the vector files among them hold: by the method's name, and under None for the ground truth.
    """

    name: str
    truth: Path
    grid: Grid
    predictions: dict[str, Path]
    images: tuple[Path, ...]
    polygons: dict[str | None, ImageObjects] = field(default_factory=dict)


def pair_places(sides: Sequence[Path], images: Sequence[Path]) -> tuple[dict[str, tuple[Path, ...]], list[str]]:
    """Pair files by name. One vector file serves all the files of the other folders.

    Args:
        sides: A file or folder for the ground truth, then for each method.
        images: One for each date, or none.

    Returns:
        A file of each, in that order, by the case's name; and a line for each file without a partner.
    """
    places = [*sides, *images]
    raise_all([f"{one}: no such file or folder; check the path" for one in places if not split_layer(one)[0].exists()])
    tables = [side for side in sides if side.suffix.lower() == ".csv"]
    raise_all([f"{table}: a table states no CRS; give its polygons as a .gpkg, .geojson or .shp" for table in tables])
    groups: dict[int, list[Path]] = {}
    for index, place in enumerate(places):
        if not is_vector(place):
            lister = list_labels if index < len(sides) and holds_polygons(place, images) else list_images
            groups[index] = drawn_only(lister(place), groups.get(0, [])) if place.is_dir() else [place]
    raise_all([f"{places[index]}: no images; check the path" for index, files in groups.items() if not files])
    if not any(places[index].is_dir() for index in groups):
        return {split_layer(places[0])[0].stem: tuple(places)}, []
    pairs, problems = pair_files(*groups.values())
    rows = {name: dict(enumerate(places)) | dict(zip(groups, row, strict=True)) for name, row in pairs.items()}
    return {name: tuple(row.values()) for name, row in rows.items()}, problems


def holds_polygons(side: Path, images: Sequence[Path]) -> bool:
    """Whether a file or folder is read as polygons: so is a folder of LabelMe's files, or with no maps of its own."""
    if not side.is_dir() or is_vector(side):
        return is_vector(side)
    has_maps = side.resolve() not in map(Path.resolve, images) and any(map(is_image, visible(side)))
    return bool(list_drawn(side) if has_maps else list_files(side, VECTOR_SUFFIXES))


def common_grid(
    sides: Sequence[Path], images: Sequence[Path], known: Mapping[Path, Grid], problems: list[str]
) -> Grid | None:
    """The grid that a case's maps share, or else its first image's. Of several alike, one that is on a map.

    Args:
        sides: The ground truth's file, then each method's.
        images: The imagery's.
        known: The grid of each map that could be read.
        problems: Takes a line for maps that differ, and for polygons without a grid.

    Returns:
        None after a problem.
    """
    rasters = [path for path in sides if not is_vector(path)]
    grids = [known[path] for path in rasters if path in known]
    with collecting(problems):
        if not rasters and not images:
            raise OrsiError(f"{sides[0]}: polygons are compared on the imagery's pixels; name it with --images")
        if len(grids) < len(rasters):
            return None
        for path, grid in zip(rasters[1:], grids[1:], strict=True):
            if not same_pixels(first := grids[0], grid):
                problems.append(
                    f"{path}: lies on other ground than {rasters[0]}; warp one onto the other's grid"
                    if first.shape == grid.shape
                    else f"{path}: {grid.width} x {grid.height} px, but {rasters[0]} is {first.width} x "
                    f"{first.height}; save predictions at the ground truth's size"
                )
        grids += map(grid_of, images[:1])
        return next((grid for grid in grids if grid.georeferenced and grid.shape == grids[0].shape), grids[0])
    return None


def open_image(path: Path) -> Scene:
    """A case's image; its first three bands, where nothing says which are colours."""
    with closing(open_storage(path)) as storage:
        untagged = len(storage.colours) > 3 and "red" not in storage.colours
    return open_scene(path, Reading(bands=(1, 2, 3) if untagged else None))
