"""Pass a detector over a scene in tiles, and once more at a coarser scale for large objects."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
import shapely
from rasterio.windows import Window, union

from orsikit.errors import OrsiError
from orsikit.predicting.blocks import Arrays
from orsikit.predicting.stopwatch import Stopwatch
from orsikit.runtime import Predictor
from orsikit.runtime.batching import GPU_BATCH, batch_of
from orsikit.runtime.flips import run_flipped
from orsikit.scene import Scene
from orsikit.scene.resample import fill_gaps
from orsikit.tiling import STRIDE, bounds_of, group_in_blocks, shape_recurs, tiles, within
from yolo_ext.boxes import Boxes
from yolo_ext.detection.decode import decode, decode_flips
from yolo_ext.detection.merge import add_large, merge
from yolo_ext.detection.options import Detection

SMALLEST_DEFAULT_TILE = 640
CPU_SIDES, GPU_SIDES = 5, 2  # how many lengths a tile's side can have
PADDING = 114  # the grey that Ultralytics pads with in training
REACH = 480  # the largest box that a head at stride 16 can give
LARGE = 2 / 3  # fraction of the reach, or of a smaller tile, from which the coarse pass's boxes count
MIN_VALID = 0.6  # fraction of a box that must lie on valid pixels


@dataclass(frozen=True)
class TileBlock:
    """Tiles that are read together, in pixels of the whole scene shrunk by a factor.

    They are padded to the height and width `shape`, which `recurs` if it is worth a graph of its own.
    """

    factor: int
    tiles: list[Window]
    shape: tuple[int, int]
    recurs: bool


class TiledDetector:
    """Runs a detector over the tiles of a scene, and merges their boxes.

    Args:
        scene: The open scene.
        predictor: The network.
        options: The tiles and thresholds.
        stopwatch: Times the network.

    Attributes:
        whole: The grid of all the scene, at the resolution that the network sees.
        blocks: The tiles near the window or area asked for: those of the fine pass, then those of the coarse one.
        gapless: After `merge`, whether the tiles showed that every pixel asked for is valid.
    """

    def __init__(self, scene: Scene, predictor: Predictor, options: Detection, stopwatch: Stopwatch) -> None:
        self.scene, self.predictor, self.options, self.stopwatch = scene, predictor, options, stopwatch
        self.threshold = predictor.info.threshold if options.threshold is None else options.threshold
        fixed = predictor.fixed_size and min(predictor.fixed_size)
        if fixed and options.tile and options.tile > fixed:
            raise OrsiError(f"{predictor.source.name} takes tiles of up to {fixed} px; leave out --tile")
        tile = options.tile or fixed or max(predictor.info.size, SMALLEST_DEFAULT_TILE)
        overlap = tile // 5 if options.overlap is None else options.overlap
        # Tiles come in few shapes. A CPU makes new kernels for each, and on a GPU only like tiles share a batch.
        self.step = STRIDE * math.ceil(tile / (GPU_SIDES if predictor.batch >= GPU_BATCH else CPU_SIDES) / STRIDE)
        self.whole = scene.grid.crop(scene.extent)
        self.large = LARGE * min(tile, REACH)
        longest = max(self.whole.shape)
        self.factors = [1] if longest <= min(tile, REACH) else [1, min(max(2, math.ceil(longest / tile)), 4)]
        wanted = shapely.box(0, 0, scene.grid.width, scene.grid.height)
        wanted = shapely.transform(wanted, lambda points: points - (scene.extent.col_off, scene.extent.row_off))
        if scene.aoi:
            scale = np.divide(self.whole.shape, scene.raster.grid.shape)[::-1]
            wanted &= shapely.union_all(shapely.transform(scene.aoi.geometries, lambda points: points * scale))
        self.blocks, self.gapless = [], not scene.aoi and scene.grid == scene.output_grid
        for factor, windows, shape, recurs in self._passes(tile, overlap):
            near = shapely.dwithin(wanted, shapely.box(*np.transpose(list(map(bounds_of, windows))) * factor), overlap)
            windows = scene.with_data(list(compress(windows, near)), self.whole.resized(*self._size(factor)))
            self.gapless &= len(windows) == near.sum()
            groups = group_in_blocks(windows, batch_of(predictor.batch, *shape))
            self.blocks += [TileBlock(factor, group, shape, recurs) for group in groups]

    def _passes(self, tile: int, overlap: int) -> Iterator[tuple[int, list[Window], tuple[int, int], bool]]:
        """The fields of a `TileBlock` for all tiles of each pass."""
        fine = tiles(*self._size(1), tile, overlap, shrink=self.step)
        shape = self._padded(fine[0])
        yield 1, fine, shape, shape_recurs(fine)
        for factor in self.factors[1:]:
            if shape_recurs(fine) and min(self._size(factor)) >= min(shape) > 2 * overlap:  # one graph for both passes
                yield factor, tiles(*self._size(factor), min(tile, *shape), overlap), shape, True
            else:
                coarse = tiles(*self._size(factor), tile, overlap, shrink=self.step)
                yield factor, coarse, self._padded(coarse[0]), shape_recurs(coarse)

    def _padded(self, tile: Window) -> tuple[int, int]:
        height, width = (math.ceil(side / self.step) * self.step for side in (tile.height, tile.width))
        return self.predictor.fixed_size or (height, width)

    def predict_block(self, block: TileBlock) -> Arrays:
        """Read a block's tiles and run the network on those with valid pixels.

        Returns:
            The fields of `Boxes`, in the pixels of the block's pass, `views`, N x 4, the bounds of each box's tile;
            and `gapless`, whether all their pixels are valid.
        """
        area = union(block.tiles)
        pixels, valid = self.scene.read_on(self.whole.resized(*self._size(block.factor)).crop(area))
        cut = ((tile, pixels[within(tile, area)], valid[within(tile, area)]) for tile in block.tiles)
        wanted = ((tile, fill_gaps(image, seen), seen) for tile, image, seen in cut if seen.any())
        parts, views = [], []
        while batch := list(islice(wanted, self.predictor.batch)):
            for (tile, _, seen), found in zip(
                batch, self._detect([image for _, image, _ in batch], block), strict=True
            ):
                boxes = _on_valid_pixels(found, seen)
                parts.append(boxes.moved(offset=(tile.col_off, tile.row_off)))
                views += [bounds_of(tile)] * len(boxes)
        return {**vars(Boxes.join(parts)), "views": np.reshape(views, (-1, 4)), "gapless": np.array(valid.all())}

    def merge(self, results: Sequence[Arrays]) -> Boxes:
        """From the results of all `blocks`, one box for each object in pixels of `whole`, best first."""
        results = list(results)
        for arrays in results:
            self.gapless &= bool(arrays.pop("gapless"))
        passes = []
        for factor in self.factors:
            own = [arrays for arrays, block in zip(results, self.blocks, strict=True) if block.factor == factor]
            views = np.concatenate([np.empty((0, 4), int), *(arrays.pop("views") for arrays in own)])
            seen = Boxes.join(Boxes(**arrays) for arrays in own)
            passes.append(merge(seen, views, self._size(factor), oriented=seen.oriented))
        boxes = passes[0].boxes
        if len(passes) > 1:
            coarse = passes[1].boxes.moved(scale=np.divide(self._size(1), self._size(self.factors[1])))
            boxes = add_large(passes[0], coarse[coarse.lengths >= self.large])
        boxes = boxes.clipped((0, 0, *self._size(1)), oriented=boxes.oriented)
        return boxes[np.argsort(-boxes.scores, kind="stable")]

    def _size(self, factor: int) -> tuple[int, int]:
        return math.ceil(self.whole.width / factor), math.ceil(self.whole.height / factor)

    def _detect(self, images: list[np.ndarray], block: TileBlock) -> list[Boxes]:
        height, width, bands = images[0].shape
        batch = np.full((len(images), *block.shape, bands), PADDING, np.uint8)
        for place, image in zip(batch, images, strict=True):
            place[:height, :width] = image
        settings = (self.predictor.info.classes, self.threshold, self.options.iou)
        network = self.predictor.for_one_shape() if block.recurs else self.predictor
        with self.stopwatch:
            views = run_flipped(network, batch) if self.options.tta else [network(batch)]
        if not self.options.tta:
            return [decode(output, *settings) for output in views[0]]
        return [decode_flips(outputs, block.shape[::-1], *settings) for outputs in zip(*views, strict=True)]


def _on_valid_pixels(boxes: Boxes, valid: np.ndarray) -> Boxes:
    """The boxes that lie mostly on a tile's valid pixels, judged at a lattice of points in each."""
    u, v = (np.mgrid[:7, :7].reshape(2, 1, -1, 1) + 0.5) / 7
    origin, along, _, across = boxes.corners.transpose(1, 0, 2)[:, :, None]
    x, y = np.floor(origin + u * (along - origin) + v * (across - origin)).astype(int).transpose(2, 0, 1)
    height, width = valid.shape
    on_tile = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    seen = on_tile & valid[y.clip(0, height - 1), x.clip(0, width - 1)]
    return boxes[seen.sum(1) > MIN_VALID * on_tile.sum(1)]
