"""Bring the later date's values onto the earlier date's, judging only by ground that did not change.

Matching whole histograms would let a cloud recolour the rest of the scene, and would erase the change in a tile that
changed almost wholly. So gain and offset are fitted on cells whose texture is the same on both dates, which no colour
cast can hide and no cloud or new surface can imitate. Where too few cells are, the values stay as they are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from orsikit.scene import Stretch

BOX = 4  # pixels averaged along each side, so that noise, sharpness and a shift of a pixel or two matter little
CELL = 8  # boxes along a cell's side
SAME_TEXTURE = 0.55  # correlation of gradients; cells of unrelated ground seldom reach it
SAMPLE = 100_000  # pixels that decide a stretch
ENOUGH_CELLS = 24  # or half of a small image's


@dataclass(frozen=True)
class Radiometry:
    """The lines from each date's values to 8 bits, under which unchanged ground looks the same on both.

    Attributes:
        unchanged: The fraction of cells on which they were matched; 0 where they were not.
    """

    before: Stretch
    after: Stretch
    unchanged: float

    def __call__(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Two H x W x C images as one of uint8 H x W x 2C."""
        if after.dtype == np.uint8:
            after = cv2.LUT(after, self.after(np.arange(256)[None, :, None].repeat(after.shape[2], 2) + 0.5))
        else:
            after = self.after(after)
        return cv2.merge([self.before(before), after])  # np.dstack copies pixel by pixel

    def __str__(self) -> str:
        if not self.unchanged:
            return "Radiometry: not matched, as too little ground has the same texture on both dates"
        return f"Radiometry: matched on the {self.unchanged:.0%} of the ground that has the same texture on both dates"


def fit_radiometry(
    before: np.ndarray, after: np.ndarray, valid: np.ndarray, stretches: Sequence[Callable[[np.ndarray], Stretch]]
) -> Radiometry:
    """Match two dates on the ground whose texture has not changed.

    Args:
        before: Aligned H x W x C samples of the earlier date, of any type.
        after: Likewise of the later one.
        valid: bool H x W, true where both are.
        stretches: For each date, gives the stretch for N x C values in its units.

    Returns:
        Both dates' stretches to 8 bits.
    """
    places = np.flatnonzero(valid)[:: np.count_nonzero(valid) // SAMPLE | 1]
    first, second = (date.reshape(-1, date.shape[2])[places] for date in (before, after))
    own = stretches[0](first), stretches[1](second)
    if own[0] == own[1]:  # finished pictures of one bit depth, or a range that was given
        gain, offset, fraction = _match(own[0](before), own[1](after), valid)
        low, high = np.array(own[0].low), np.array(own[0].high)
        return Radiometry(own[0], _through(own[0], gain, low * (1 - gain) + offset * (high - low) / 256), fraction)
    gain, offset, fraction = _match(before, after, valid)
    if not fraction and not _same_units(first, second):
        return Radiometry(own[0], own[1], fraction)
    shared = own[0]
    if before.dtype != np.uint8:
        shared = stretches[0](_cloudless(first, second * gain + offset))
    return Radiometry(shared, _through(shared, gain, offset), fraction)


def _through(stretch: Stretch, gain: np.ndarray, offset: np.ndarray) -> Stretch:
    """The stretch that does to a value what `stretch` does to `value * gain + offset`."""
    low, high = (((np.array(end) - offset) / gain).tolist() for end in (stretch.low, stretch.high))
    return Stretch(tuple(low), tuple(high))


def _same_units(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether N x C values are of one type and about one size, so that a difference may be real."""
    first, second = np.median(before), np.median(after)
    return bool(before.dtype == after.dtype and first / 3 <= second <= first * 3)


def _cloudless(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Both dates' N x C values on one scale, less the places that are far brighter than the rest on one date only."""
    brightness = np.stack([before.mean(1), after.mean(1)])
    dark, middle, bright = np.percentile(brightness, (2, 50, 85))
    glaring = brightness > middle + 3 * (bright - dark)
    clear = glaring[0] == glaring[1]
    return np.concatenate([before[clear], after[clear]]).astype(np.result_type(before.dtype, np.int32))


def _match(before: np.ndarray, after: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The gain and offset of each band that bring `after` onto `before`, and the fraction of cells that told them."""
    unmatched = np.ones(before.shape[2]), np.zeros(before.shape[2]), 0.0
    if min(valid.shape) < BOX * CELL:
        return unmatched
    whole = ~_cells(np.uint8(255) * ~valid).any((1, 2, 3))
    first, second = _cells(before)[whole], _cells(after)[whole]
    unchanged, textured = _compare_textures(first, second)
    # The match fades in with the evidence, so that one cell more or less cannot flip the result.
    strength = min(2 * unchanged.sum() / max(min(ENOUGH_CELLS, textured / 2), 1) - 1, 1)
    if strength <= 0:
        return unmatched
    fraction = float(unchanged.sum() / textured)
    clipped = _cells(_clipped(before) | _clipped(after))[whole][unchanged] > 0
    gain, target, centre = _fit_unclipped(first[unchanged], second[unchanged], clipped)
    if before.dtype == after.dtype == np.uint8:  # other types may differ in units, where half a match is none
        gain **= strength * min(2 * fraction, 1) ** 0.5  # a few cells tell a cast better than a contrast
        target = centre + strength * (target - centre)
    return gain, target - gain * centre, fraction


def _cells(image: np.ndarray) -> np.ndarray:
    """Means of boxes, as float32 N x CELL x CELL x C."""
    rows, columns = (side // (BOX * CELL) for side in image.shape[:2])
    image = image[: rows * BOX * CELL, : columns * BOX * CELL]
    image = image if image.dtype == np.uint8 else image.astype(np.float32)
    boxes = cv2.resize(image, (columns * CELL, rows * CELL), interpolation=cv2.INTER_AREA).astype(np.float32)
    return boxes.reshape(rows, CELL, columns, CELL, -1).swapaxes(1, 2).reshape(rows * columns, CELL, CELL, -1)


def _clipped(image: np.ndarray) -> np.ndarray:
    """255 where an 8-bit value is at an end of its range, and so says nothing of gain; else 0."""
    if image.dtype != np.uint8:
        return np.zeros(image.shape, np.uint8)
    return np.invert(cv2.inRange(image.reshape(len(image), -1), np.ones(1), np.full(1, 254.0))).reshape(image.shape)


def _compare_textures(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, int]:
    """Which cells have the same texture on both dates, and how many have any."""
    a, b = (_gradients(cells) for cells in (first, second))
    length_a, length_b = np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)
    return (a * b).sum(1) > SAME_TEXTURE * length_a * length_b, int(np.count_nonzero(length_a + length_b))


def _gradients(cells: np.ndarray) -> np.ndarray:
    grey = cells @ np.ones(cells.shape[-1], np.float32)
    steps = grey[:, 2:] - grey[:, :-2], grey[:, :, 2:] - grey[:, :, :-2]
    return np.hstack([step.reshape(len(cells), CELL * (CELL - 2)) for step in steps])


def _fit_unclipped(first: np.ndarray, second: np.ndarray, clipped: np.ndarray) -> np.ndarray:
    """`_fit` on the boxes that are clipped in no band, or where those are few, on each band's own.

    A band that is clipped nearly everywhere keeps its contrast.
    """
    if (usable := ~clipped.any(-1)).sum() >= CELL**2:
        return np.array(_fit(first[usable], second[usable]))
    if (bands := first.shape[-1]) == 1:
        return np.array([[1], [first.mean()], [second.mean()]])
    return np.hstack([_fit_unclipped(*(part[..., [i]] for part in (first, second, clipped))) for i in range(bands)])


def _fit(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gain that gives N x C values `second` the spread of `first`, and the mean of each, leaving out misfits."""
    first, second = (np.ascontiguousarray(values.T, np.float64) for values in (first, second))
    keep = np.ones(first.shape[1], bool)
    for values in (first, second):  # at first without the extremes, as a cloud's rim would outweigh all the rest
        brightness = values.sum(0)
        low, high = np.percentile(brightness, (5, 90))
        keep &= (low <= brightness) & (brightness <= high)
    for _ in range(4):
        a, b = first.compress(keep, 1), second.compress(keep, 1)
        spread_a, spread_b = a.std(1), b.std(1)
        gain = np.divide(spread_a, spread_b, out=np.ones(len(a)), where=spread_a * spread_b > 0)
        offset = a.mean(1) - gain * b.mean(1)
        misfit = np.abs(second * gain[:, None] + offset[:, None] - first).sum(0)
        keep = misfit <= 3 * np.median(misfit)
    return gain, a.mean(1), b.mean(1)
