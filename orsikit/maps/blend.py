"""Overlapping tiles, blended into one map without a visible grid.

Each tile's weight fades towards its edges, and the weights add up to one everywhere. A block of tiles gives its
weighted sum in fixed point, so blocks can be added in any order, in any process, with exactly the same result, and
no tile is ever computed twice.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
import shapely
from rasterio.windows import Window, intersect, intersection, union

from orsikit.errors import OrsiError
from orsikit.maps.options import MapOptions
from orsikit.maps.scale import Scale
from orsikit.predicting.blocks import Arrays
from orsikit.predicting.stopwatch import Stopwatch
from orsikit.runtime import Predictor
from orsikit.runtime.batching import batch_of
from orsikit.runtime.flips import mean_of_flips
from orsikit.scene import Source
from orsikit.scene.resample import Masked, mirror_gaps, read_onto, resize
from orsikit.tiling import BLOCK_PIXELS, STRIDE, group_in_blocks, grown, moved, outline, shape_recurs, tiles, within
from orsikit.weights.model_info import ALIKE

STEPS = 8  # fixed-point steps to one of a map's 255 levels
KEPT_BLOCKS = 12  # unpacked, as each reaches into several chunks


class TiledSegmenter:
    """Runs a saliency or change network over the tiles of a scene.

    Args:
        source: The scene.
        predictor: The network.
        scale: Unless it is fixed, tiles shrink to the smallest size at which as many still cover the scene.
        options: The overlap, and whether to average over flips.
        channels: Which of the network's outputs are kept.
        stopwatch: Times the network.

    Attributes:
        blocks: The tiles that the window asked for needs, in the pixels of `source.grid`.
    """

    def __init__(
        self,
        source: Source,
        predictor: Predictor,
        scale: Scale,
        options: MapOptions,
        channels: Sequence[int],
        stopwatch: Stopwatch,
    ) -> None:
        self.source, self.scale, self.tta = source, scale, options.tta
        self.channels, self.stopwatch = list(channels), stopwatch
        extent, overlap = (
            source.extent,
            (scale.overlap or scale.tile // 8) if options.overlap is None else options.overlap,
        )
        windows = tiles(extent.width, extent.height, scale.tile, overlap, shrink=0 if scale.fixed else STRIDE)
        windows = [moved(window, extent) for window in windows]
        self.predictor = predictor.for_one_shape() if scale.resized or shape_recurs(windows) else predictor
        width, height = windows[0].width, windows[0].height
        self._across = _weights({window.col_off for window in windows}, width, overlap)
        self._down = _weights({window.row_off for window in windows}, height, overlap)
        needed = grown(source.grid.window, 8)  # resampling to the output grid looks a little further
        windows = [window for window in source.with_data(windows, source.grid) if intersect(window, needed)]
        self.blocks = group_in_blocks(windows, batch_of(predictor.batch, height, width), BLOCK_PIXELS // len(channels))

    def predict_block(self, block: list[Window]) -> Arrays:
        """Read a block's tiles, run the network on those with valid pixels, and add up the weighted results.

        Returns:
            On the union of the tiles: `sum`, uint16 H x W x K, the probabilities times their weights and
            255 * `STEPS`; and `valid`, bool H x W.
        """
        area = union(block)
        total = np.zeros((area.height, area.width, len(self.channels)), np.float32)
        valid = np.zeros(total.shape[:2], bool)
        read = zip(block, self.source.read_tiles(block, mirror_gaps), strict=True)
        wanted = ((tile, pixels, mask) for tile, (pixels, mask) in read if mask.any())
        while batch := list(islice(wanted, self.predictor.batch)):
            results = self._probabilities([tile for tile, *_ in batch], [pixels for _, pixels, _ in batch])
            for (tile, _, mask), result in zip(batch, results, strict=True):
                weight = np.outer(self._down[tile.row_off] * (255 * STEPS), self._across[tile.col_off])
                total[within(tile, area)] += result * weight[..., None]
                valid[within(tile, area)] = mask
        return {"sum": np.rint(total, out=total).astype(np.uint16), "valid": valid}

    def _probabilities(self, windows: list[Window], pixels: list[np.ndarray]) -> list[np.ndarray]:
        """float32 H x W x K for each tile, with the whole view's part."""
        if (whole := self.scale.whole) is None:
            return self._infer(pixels)
        results = [whole.on(window) for window in windows]
        if whole.weight < 1:
            for result, own in zip(results, self._infer(pixels), strict=True):
                result += own * np.float32(1 - whole.weight)
        return results

    def _infer(self, images: list[np.ndarray]) -> list[np.ndarray]:
        height, width = images[0].shape[:2]
        shown_height, shown_width = self._shown(height, width)
        if (shown_height, shown_width) != (height, width):
            padding = (0, shown_height - height), (0, shown_width - width), (0, 0)
            images = [np.pad(image, padding, "symmetric") for image in images]
        side = self.predictor.info.size
        batch = np.stack([resize(image, side, side) if self.scale.resized else image for image in images])
        rows, columns = batch.shape[1:3]
        if min(rows, columns) < STRIDE:  # too small to be pooled
            batch = np.pad(batch, [(0, 0), (0, max(0, STRIDE - rows)), (0, max(0, STRIDE - columns)), (0, 0)], "edge")
        with self.stopwatch:
            results = mean_of_flips(self.predictor, batch) if self.tta else self.predictor(batch)
        if results.shape[1] <= max(self.channels):
            raise OrsiError(f"{self.predictor.source.name}: this network has no such output; leave out --edges")
        return [
            resize(np.ascontiguousarray(result.transpose(1, 2, 0)), shown_width, shown_height)[:height, :width]
            for result in results[:, self.channels, :rows, :columns]
        ]

    def _shown(self, height: int, width: int) -> tuple[int, int]:
        """The size to which a tile is padded. A lone one keeps its shape, as training images need not be square."""
        tile = self.scale.tile
        if not self.scale.fixed:
            return height, width
        if len(self._across) * len(self._down) > 1:
            return tile, tile
        factor = tile / max(height, width)
        return (round(height * factor), round(width * factor)) if factor > ALIKE else (height, width)


class BlendedMap:
    """The sum of the blocks that a segmenter has predicted, read by windows of the output grid."""

    def __init__(self, segmenter: TiledSegmenter, results: Sequence[Arrays]) -> None:
        self._source, self._channels = segmenter.source, len(segmenter.channels)
        self._block = lru_cache(KEPT_BLOCKS)(results.__getitem__)
        self._areas = [union(block) for block in segmenter.blocks]
        self._tree = shapely.STRtree([outline(area) for area in self._areas])

    def read(self, window: Window) -> Masked:
        """Probabilities as uint8 H x W x K in 0..255, 0 at nodata, and bool H x W, true where valid."""
        source = self._source
        if not source.with_data([window], source.output_grid):
            shape = window.height, window.width
            return np.zeros((*shape, self._channels), np.uint8), np.zeros(shape, bool)
        if source.grid == source.output_grid:
            levels, valid = self._sum(window)
        else:
            extent, target = source.extent, source.output_grid.crop(window)

            def read(part: Window) -> Masked:
                return self._sum(moved(part, extent))

            blank = np.zeros((*target.shape, self._channels), np.uint8), np.zeros(target.shape, bool)
            levels, valid = read_onto(read, source.grid.crop(extent), target, blank)[0], source.read_valid(window)
        if not valid.all():
            levels *= valid[..., None]
        return levels, valid

    def _sum(self, window: Window) -> Masked:
        total = np.full((window.height, window.width, self._channels), STEPS // 2, np.uint16)
        valid = np.zeros(total.shape[:2], bool)
        for index in sorted(self._tree.query(outline(window))):
            if intersect(area := self._areas[index], window):
                block, common = self._block(index), intersection(area, window)
                total[within(common, window)] += block["sum"][within(common, area)]
                valid[within(common, window)] |= block["valid"][within(common, area)]
        total //= STEPS
        return np.minimum(total, 255, out=total).astype(np.uint8), valid


def _weights(starts: set[int], size: int, overlap: int) -> dict[int, np.ndarray]:
    """For the tiles of `size` pixels that begin at `starts` along one axis: the float32 weights of each."""
    inward = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
    fade = np.sin(np.minimum(inward / max(overlap, 0.5), 1) * np.pi / 2) ** 2
    first = min(starts)
    total = np.zeros(max(starts) - first + size)
    for start in sorted(starts):
        total[start - first :][:size] += fade
    return {start: (fade / total[start - first :][:size]).astype(np.float32) for start in starts}
