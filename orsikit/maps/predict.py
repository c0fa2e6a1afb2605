"""One scene's map, from tiles to files. `sod.predict` and `changedet.predict` both end here."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from orsikit import vectors
from orsikit.errors import OrsiError
from orsikit.maps import rasters
from orsikit.maps.blend import BlendedMap, Blender
from orsikit.maps.options import MapOptions
from orsikit.maps.overview import Overview, draw_map
from orsikit.maps.rasters import Chunk, Map
from orsikit.maps.regions import Outliner, RegionFinder, Regions
from orsikit.predicting.blocks import run_blocks
from orsikit.predicting.jobs import Job
from orsikit.predicting.results import Prediction, Summary
from orsikit.predicting.tally import Tally
from orsikit.runtime import Predictor
from orsikit.scene import Source
from orsikit.scene.storage import MAX_WHOLE_PIXELS
from orsikit.tiling import chunks

FORMATS = (*rasters.SUFFIXES, *vectors.SUFFIXES)
CHUNK = (4096, 512)  # whole blocks of the GeoTIFF
KEPT_PIXELS = 1 << 24  # a map up to this size is also returned, where a file holds it


def predict_map(
    job: Job,
    source: Source,
    predictor: Predictor,
    options: MapOptions,
    *,
    edges: bool = False,
    notes: Sequence[str] = (),
    draw: Callable[[Path, Overview, Summary], None] = draw_map,
) -> Prediction:
    """Predict `source` in tiles and write what `job` asks for.

    A saliency network sees each tile at its training size and gives probabilities in 0..255. A change network sees
    the pixels as they are and gives 0/255, or class ids where it has several classes.

    Args:
        job: The names of the outputs.
        source: The open scene or pair.
        predictor: The network.
        options: Where it sets no tile, the network's training size is taken.
        edges: Map a saliency network's second output.
        notes: Further lines for the summary.
        draw: Writes the preview.
    """
    info, grid = predictor.info, source.output_grid
    saliency, names = info.task == "sod", ["edge"] if edges else list(info.classes[1:])
    threshold = info.threshold if options.threshold is None else options.threshold
    tile = options.tile or info.size
    overlap = tile // 8 if options.overlap is None else options.overlap
    channels = range(1, len(names) + 1) if edges or len(names) > 1 else range(1)
    too_large = grid.width * grid.height > MAX_WHOLE_PIXELS
    out = job.target(".tif" if grid.georeferenced or too_large else ".png")
    if too_large and (out is None or out.suffix.lower() == ".png"):
        raise OrsiError(f"{source.name} is too large for a PNG or for memory; give --out a .tif or a vector file")

    tally = Tally(job, source, names)
    overview = Overview(source, names) if job.output.preview else None
    whole = Map.blank(grid) if out is None or grid.width * grid.height <= KEPT_PIXELS else None
    blender = Blender(source, predictor, tile, overlap, channels, saliency, job.network)
    with run_blocks(job, source, blender, blender.blocks) as result:
        decided = _Decided(BlendedMap(blender, result), RegionFinder(grid), threshold, options.min_area)
        polygons = out is not None and out.suffix.lower() in vectors.SUFFIXES

        def finished() -> Iterator[tuple[Chunk, np.ndarray | None]]:
            for window, levels, valid, labels, located in decided.read(chunks(grid.window, *CHUNK), polygons):
                values = levels if saliency else labels if len(names) > 1 else labels * np.uint8(255)
                tally.add_pixels(window, valid, labels)
                if overview:
                    overview.add(window, labels)
                if whole:
                    whole.put(window, values, valid)
                yield (window, values, valid), located

        if out is None:
            deque(finished(), maxlen=0)
        elif polygons:
            vectors.write_vectors(out, _polygons(finished(), decided, names, grid.gsd is not None), grid)
        else:
            rasters.write_raster(out, (chunk for chunk, _ in finished()), grid, continuous=saliency)

    regions, kept = decided.regions, decided.kept
    tally.add_objects(regions.centres[kept], regions.classes[kept] - 1)
    if dropped := np.count_nonzero(~kept):
        notes = [*notes, f"{dropped:,} regions below --min-area were dropped"]
    summary = tally.summary(threshold, out, notes)
    if overview and job.output.preview:
        overview.regions, overview.kept = regions, kept
        draw(Path(job.output.preview), overview, summary)
    return Prediction(summary, whole)


class _Decided:
    """A map cut at a threshold, without its small regions. `regions` and `kept` are known once it has been read."""

    regions: Regions
    kept: np.ndarray

    def __init__(self, blended: BlendedMap, finder: RegionFinder, threshold: float, min_area: float) -> None:
        self._blended, self._finder, self._min_area = blended, finder, min_area
        self._level = max(1, int(np.ceil(threshold * 255 - 1e-6)))

    def read(
        self, windows: list[Window], locate: bool
    ) -> Iterator[tuple[Window, np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]]:
        """Each window with its probabilities, valid pixels, class ids and, if asked to `locate`, its regions.

        A region's area is known only after its last chunk, so dropping or locating regions takes a second pass.
        """
        twice = locate or self._min_area > 0
        for window in windows:
            levels, valid, labels = self._cut(window)
            self._finder.add(window, labels, levels)
            if not twice:
                yield window, levels, valid, labels, None
        self.regions = self._finder.finish()
        self.kept = self.regions.areas >= self._min_area * (1 - 1e-9)
        for window in windows if twice else ():
            levels, valid, labels = self._cut(window)
            located = self._finder.locate(window, labels, self.regions, self.kept)
            stays = (located > 0) | (labels == 0)
            yield window, levels * stays, valid, labels * stays, located

    def _cut(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        levels, valid = self._blended.read(window)
        if levels.shape[2] == 1:
            return levels[..., 0], valid, (levels[..., 0] >= self._level).view(np.uint8)
        changed = levels.sum(axis=2, dtype=np.uint16) >= self._level
        return levels.max(axis=2), valid, (levels.argmax(axis=2) + 1).astype(np.uint8) * changed


def _polygons(
    finished: Iterator[tuple[Chunk, np.ndarray | None]], decided: _Decided, names: list[str], metric: bool
) -> Iterator[vectors.Features]:
    outliner = None
    for (window, _, _), located in finished:
        regions = decided.regions
        outliner = outliner or Outliner(regions)
        found, outlines = outliner.add(window, np.asarray(located))
        columns = {
            "class": np.array(names, object)[regions.classes[found] - 1],
            "score": regions.scores[found].round(4),
            "area_m2" if metric else "area_px": regions.areas[found].round(4),
        }
        yield vectors.Features(outlines, columns)
