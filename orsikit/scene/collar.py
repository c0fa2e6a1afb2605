"""The black border that many scenes have without declaring it as nodata."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.windows import Window

from orsikit.scene.storage import Storage
from orsikit.tiling import grown, shared

SURVEY_SIDE = 2048  # the collar's outline is found on at most this many pixels a side
MIN_CONTACT = 1 / 8  # of the shorter side: a shadow touches the image's edge along less
MIN_PICTURE = 128**2  # pixels in one piece, or a fifth of a small image: less is objects on a black ground
FAINT, DARK = 12, 32  # of 255: JPEG's ringing beside black stays mostly below the one, nearly all below the other
FRINGE = 16  # pixels that the ringing reaches: one JPEG block
BLEND = 2  # pixels beyond it, where black and picture are mixed
MARGIN = FRINGE + BLEND


@dataclass(frozen=True)
class Collar:
    """Black that reaches in from the image's edge. It is found once, so that all windows agree on it.

    Attributes:
        outline: A coarse mask of the whole image that covers the collar.
        shape: The image's rows and columns.
        fringed: Whether lossy compression has smeared it.
    """

    outline: np.ndarray
    shape: tuple[int, int]
    fringed: bool

    def covers(self, values: np.ndarray, window: Window) -> np.ndarray:
        """Which of the H x W x C `values` of `window` are collar. Right except within `MARGIN` of a cut edge."""
        rows, columns = (
            np.arange(*span) * cells // side
            for span, cells, side in zip(window.toranges(), self.outline.shape, self.shape, strict=True)
        )
        if not self.outline[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].any():
            return np.zeros(values.shape[:2], bool)
        level = _level(values)
        black = self.outline[rows][:, columns] & (level == 0)
        if not self.fringed:
            return black
        reach, dark = black.view(np.uint8), (level <= DARK).view(np.uint8)
        for _ in range(FRINGE):
            reach = _dilate(reach, 1) & dark
        return _dilate(reach, BLEND) > 0


def find_collar(storage: Storage, bands: Sequence[int]) -> Collar | None:
    """Look for pure black that lies along the image's edge and ends abruptly, as no shadow or dark water does."""
    height, width = storage.grid.shape
    sides = [Window(0, 0, width, 1), Window(0, height - 1, width, 1)]
    sides += [Window(0, 0, 1, height), Window(width - 1, 0, 1, height)]
    step = -(-max(width, height) // SURVEY_SIDE)
    edges = [_level(storage.read(bands, side, step)).ravel() == 0 for side in sides]
    if step * sum(map(np.count_nonzero, edges)) < MIN_CONTACT * min(width, height):
        return None
    eight_bit, level = storage.dtype == np.uint8, _level(storage.read(bands, storage.grid.window, step))
    for line, edge in zip(_rim(level), edges, strict=True):  # a collar may be thinner than the step
        line[edge] = 0
    black = level == 0
    labels = cv2.connectedComponents((level <= FAINT * eight_bit).view(np.uint8), connectivity=4)[1]
    contact = np.bincount(np.concatenate(_rim(labels * black)))
    plain, outline = not storage.grid.georeferenced, np.zeros_like(black)
    for label in np.flatnonzero(contact[1:] >= MIN_CONTACT * min(black.shape)) + 1:
        part = labels == label
        if not plain or contact[label] >= min(black.shape) or _is_cut_off(part):  # in a photo, else a shadow
            outline |= part & black
    if not outline.any() or _largest_piece(~outline) < min(MIN_PICTURE / step**2, outline.size / 5):
        return None
    beside, beyond = _levels_near(storage, bands, outline, step)
    if eight_bit and beyond.size and np.median(beyond) <= FAINT:
        return None
    fringed = bool(eight_bit and beside.size and np.median(beside) <= FAINT)
    return Collar(_dilate(outline.view(np.uint8), 2) > 0 if step > 1 else outline, (height, width), fringed)


def _levels_near(
    storage: Storage, bands: Sequence[int], outline: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """The brightness right beside the black and past any fringe, at full resolution, at places along its border."""
    border = np.argwhere((_dilate(outline.view(np.uint8), 1) > 0) & ~outline)
    beside, beyond = [np.empty(0)], [np.empty(0)]
    for row, column in border[:: len(border) // 24 + 1] * storage.grid.shape // outline.shape:
        if window := shared(grown(Window(int(column), int(row), 1, 1), step + 2 * FRINGE), storage.grid.window):
            level = _level(storage.read(bands, window))
            distance = cv2.distanceTransform((level > 0).view(np.uint8), cv2.DIST_C, 3)
            beside.append(level[distance == 1])
            beyond.append(level[(distance > FRINGE / 2) & (distance <= FRINGE)])
    return np.concatenate(beside), np.concatenate(beyond)


def _is_cut_off(part: np.ndarray) -> bool:
    """Whether straight lines part it from the picture, as with a turned scene's wedges or a mosaic's missing corner."""
    rest = cv2.morphologyEx((~part).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))  # less JPEG's specks
    if not rest.any():
        return False
    hull = cv2.convexHull(np.concatenate(cv2.findContours(rest, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]))
    outside = cv2.fillConvexPoly(part.astype(np.uint8), hull, 0)
    corner = part[[0, 0, -1, -1], [0, -1, 0, -1]].any()
    width, height = cv2.boundingRect(part.view(np.uint8))[2:]
    return bool(outside.sum() >= 0.7 * part.sum() or (corner and part.sum() >= 0.95 * width * height))


def _largest_piece(mask: np.ndarray) -> int:
    return int(cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:, cv2.CC_STAT_AREA].max(initial=0))


def _level(values: np.ndarray) -> np.ndarray:
    """The brightest band of each pixel; 0 only where all are 0."""
    return np.maximum.reduce([np.abs(band) for band in values.transpose(2, 0, 1)])


def _rim(image: np.ndarray) -> list[np.ndarray]:
    return [image[0], image[-1], image[:, 0], image[:, -1]]


def _dilate(mask: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(mask, np.ones((2 * reach + 1,) * 2, np.uint8))
