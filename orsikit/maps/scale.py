"""How much of a scene a network that sees its input resized, as saliency's do, is shown at once.

What stands out depends on what else is in view. A photo of one subject must be seen whole at any size, and a scene
with many needs tiles. The network tells the two apart itself: it finds a sole subject however the picture is turned
or framed, and picks another of many each time. Where a scene has little detail for tiles to show, less evidence
will do.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.windows import Window

from orsikit.maps.options import MapOptions
from orsikit.runtime import Predictor
from orsikit.runtime.flips import mean_of_flips
from orsikit.scene import Source
from orsikit.scene.resample import mirror_gaps, resize
from orsikit.weights.model_info import ModelInfo

USUAL_SIDES = 600, 2146  # EORSSD's usual and largest, for weights that do not state those of their training images
TILE = 1.28  # times the median side, since tiles shrink to fit a scene
TILES_FADE_IN = 1.0, 1.1  # times the largest side seen in training
WHOLE_FADES_OUT = 3, 5  # likewise: from there on one view is too coarse for any outline
# Evidence counts from the first value of each pair and is sure at the second. All were chosen on validation images.
STEADY = 0.2, 0.4  # soft IoU of the turned and the reframed views
STEADY_TURNED = 0.3, 0.55  # of the turned ones alone
SOFT = 0.45, 0.65  # `_detail`; here the first is sure
SPECK = 1e-4  # of the view: less than this found is no subject


@dataclass(frozen=True)
class WholeView:
    """The network's result for all of a scene at once.

    Attributes:
        probabilities: float32 S x S x K, for the scene squeezed into the network's input.
        extent: The scene, in the pixels that tiles count in.
        weight: Its part in the map, above 0 and up to 1. Tiles give the rest.
    """

    probabilities: np.ndarray
    extent: Window
    weight: float

    def on(self, tile: Window) -> np.ndarray:
        """The weighted probabilities on a tile's pixels, float32 H x W x K."""
        extent, side = self.extent, len(self.probabilities)
        columns = (np.arange(tile.width) + tile.col_off - extent.col_off + 0.5) * side / extent.width - 0.5
        rows = (np.arange(tile.height) + tile.row_off - extent.row_off + 0.5) * side / extent.height - 0.5
        x, y = np.meshgrid(columns.astype(np.float32), rows.astype(np.float32))
        weighted = self.probabilities * np.float32(self.weight)
        return np.atleast_3d(cv2.remap(weighted, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


@dataclass(frozen=True)
class Scale:
    """How a scene is shown to a network.

    Attributes:
        tile: The largest side of a tile.
        resized: Whether each tile is resized to the network's training size.
        fixed: Whether tiles keep that side, and smaller ones are padded, so that the scale never changes.
        whole: What a view of all the scene adds.
        note: A line for the summary.
        overlap: The default overlap, where that is not an eighth of a tile.
    """

    tile: int
    resized: bool = False
    fixed: bool = False
    whole: WholeView | None = None
    note: str = ""
    overlap: int | None = None


def choose_scale(source: Source, predictor: Predictor, options: MapOptions, channel: int) -> Scale:
    """The scale for a network that sees its input resized.

    Args:
        source: The open scene.
        predictor: The network.
        options: The user's `--tile` and `--tta`.
        channel: Which of the network's outputs is mapped.

    Returns:
        Tiles, a view of the whole scene, or a blend of the two.
    """
    info, side = predictor.info, max(source.extent.width, source.extent.height)
    (median, largest), tile, predictor = _sides(info), options.tile, predictor.for_one_shape()
    if info.knows_one_scale and tile in (None, largest):
        note = f"Scale: tiles of {largest} px, as in training; --tile sets another" if side != largest else ""
        return Scale(largest, resized=True, fixed=True, note=note)
    if tile or side <= largest:
        return Scale(tile or largest, resized=True)
    tile, weight, whole = min(round(TILE * median), largest), np.interp(side / largest, WHOLE_FADES_OUT, (1, 0)), None
    if weight:
        pixels, valid = source.read_on(source.grid.crop(source.extent).resized(4 * info.size, 4 * info.size))
        pixels = mirror_gaps(pixels, valid)
        shown = resize(pixels, info.size, info.size)
        seen = resize(valid.astype(np.float32)[..., None], info.size, info.size)[..., 0] > 0
        views = _whole_views(shown, predictor) * seen
        weight *= max(_sole_subject(views[:, 0], pixels), np.interp(side / largest, TILES_FADE_IN, (1, 0)))
        if weight and options.tta:
            views = mean_of_flips(predictor, shown[None]) * seen
        if weight and (kept := views[0, channel : channel + 1]).size:
            whole = WholeView(np.ascontiguousarray(kept.transpose(1, 2, 0)), source.extent, float(weight))
    parts = {"one view of the whole": weight, f"tiles of up to {tile} px": 1 - weight}
    note = " and ".join(name if part == 1 else f"{part:.0%} {name}" for name, part in parts.items() if part)
    return Scale(tile, resized=True, whole=whole, note=f"Scale: {note}; --tile sets another")


def _sides(info: ModelInfo) -> tuple[int, int]:
    return (info.tile, info.largest_tile) if info.tile and info.largest_tile else USUAL_SIDES


def _sole_subject(views: np.ndarray, pixels: np.ndarray) -> float:
    """From 0 to 1: whether the 5 x S x S `_whole_views` of the 4S x 4S x C `pixels` agree on what stands out."""
    agreement, turned = (some.min(axis=0).mean() / (some.max(axis=0).mean() + SPECK) for some in (views, views[:4]))
    soft = np.interp(_detail(pixels), SOFT, (1, 0))
    return float(max(np.interp(agreement, STEADY, (0, 1)), soft * np.interp(turned, STEADY_TURNED, (0, 1))))


def _detail(pixels: np.ndarray) -> float:
    """The finest octave's contrast over that of the third: about 1 in sharp imagery, and far less in an enlargement."""
    grey, contrasts = pixels.mean(axis=2, dtype=np.float32), []
    for _ in range(3):
        coarse = cv2.pyrDown(grey)
        contrasts.append(np.abs(grey - cv2.pyrUp(coarse, dstsize=grey.shape[::-1])).mean())
        grey = coarse
    return float(contrasts[0] / (contrasts[2] + 1e-6))


def _whole_views(pixels: np.ndarray, predictor: Predictor) -> np.ndarray:
    """Probabilities 5 x K x S x S of S x S x C pixels: shown at each right angle, and from further off."""
    side, margin = len(pixels), len(pixels) // 8
    framed = np.pad(resize(pixels, *[side - 2 * margin] * 2), [(margin, margin)] * 2 + [(0, 0)], "edge")
    *turned, distant = predictor(np.stack([*(np.rot90(pixels, turns) for turns in range(4)), framed]))
    views = [np.rot90(result, -turns, (1, 2)) for turns, result in enumerate(turned)]
    views.append(np.stack([cv2.resize(plane[margin:-margin, margin:-margin], (side, side)) for plane in distant]))
    return np.stack(views)
