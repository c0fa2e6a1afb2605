"""Measure how far the later date lies from the earlier one, by phase correlation on many patches."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

Patch = tuple[np.ndarray, np.ndarray, np.ndarray]  # before and after, H x W x C, and where both are valid

AGREEMENT = 1.5  # pixels within which two patches tell the same shift
ALIKE = 0.35  # likeness from which even a small shift is the scene's own, and not that of its roofs and shadows
TOLERATED = 6.0  # pixels; well registered aerial pairs differ by up to this from relief and viewing angle
STACK_PIXELS = 2**18  # of the patches that are correlated together; more would leave the CPU's cache


@dataclass(frozen=True)
class Shift:
    """The later date shows the ground `x` pixels further right and `y` further down than the earlier one.

    Attributes:
        agreeing: The patches that tell this shift.
        patches: All that were measured.
        likeness: How well the agreeing ones match once shifted: 1 for a copy, near 0 for unrelated ground.
    """

    x: float
    y: float
    agreeing: int
    patches: int
    likeness: float

    @property
    def sure(self) -> bool:
        """Whether the shift is the scene's: the dates are much alike, or it exceeds what viewing angles explain."""
        return self.likeness >= ALIKE or math.hypot(self.x, self.y) >= TOLERATED


def measure_shift(patches: Iterable[Patch]) -> Shift | None:
    """The shift on which patches agree, or None where too few do."""
    peaks = correlate(patches)
    found = peaks[np.isfinite(peaks[:, 0])]
    near = np.linalg.norm(found[:, None, :2] - found[:, :2], axis=2) <= AGREEMENT
    if near.sum(1).max(initial=0) < max(3, len(found) / 4):
        return None
    agreeing = found[near[near.sum(1).argmax()]]
    x, y, likeness = np.median(agreeing, axis=0).tolist()
    return Shift(x, y, len(agreeing), len(found), likeness)


def correlate(patches: Iterable[Patch]) -> np.ndarray:
    """Find the peak of each patch's phase correlation.

    Patches of one shape go through NumPy together. Many small calls would have a folder's threads queue for the GIL.

    Returns:
        N x 3: the peak's x and y in pixels, and its height from 0 to 1. NaN for a blank or mostly invalid patch.
    """
    peaks = [np.empty((0, 3))]
    for shape, alike in itertools.groupby(patches, lambda patch: patch[2].shape):
        while stack := list(itertools.islice(alike, max(STACK_PIXELS // max(math.prod(shape), 1), 1))):
            peaks.append(_peaks(*map(np.stack, zip(*stack, strict=True))))
    return np.concatenate(peaks)


def _peaks(before: np.ndarray, after: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """As `correlate`, for stacks N x H x W x C and N x H x W."""
    count, height, width = valid.shape
    valid = valid[:1] if valid.all() else valid
    # The weights fade towards the rim and towards nodata, whose edges the dates share and would vote for no shift.
    framed = np.pad(valid, ((0, 0), (1, 1), (1, 1))).view(np.uint8)
    distances = cv2.distanceTransform(framed.reshape(-1, width + 2), cv2.DIST_L2, 3).reshape(framed.shape)
    weights = np.minimum(distances[:, 1:-1, 1:-1] / 16, 1)
    areas = valid.sum((1, 2), keepdims=True, dtype=np.float32)
    usable = (areas.ravel() >= height * width / 2) & (min(height, width) >= 16)
    spectra = []
    for image in (before, after):
        grey = np.where(valid, image.astype(np.float32) @ np.ones(image.shape[3], np.float32), 0)
        usable = usable & (np.where(valid, grey, -np.inf).max((1, 2)) > np.where(valid, grey, np.inf).min((1, 2)))
        spectra.append(np.fft.rfft2((grey - grey.sum((1, 2), keepdims=True) / areas.clip(1)) * weights))
    cross = spectra[1] * spectra[0].conj()
    # The finest detail is mostly noise and compression blocks, so the peak is smoothed by about a pixel.
    frequency_squared = np.fft.fftfreq(height)[:, None] ** 2 + np.fft.rfftfreq(width) ** 2
    smoothing = np.exp(-2 * np.pi**2 * frequency_squared, dtype=np.float32)
    surfaces = np.fft.irfft2(cross * (smoothing / (np.abs(cross) + 1e-20)), (height, width))
    each, (y, x) = np.arange(count), np.divmod(surfaces.reshape(count, -1).argmax(1), width)
    peaks = [_summits(surfaces[each, y], x), _summits(surfaces[each, :, x], y), surfaces[each, y, x] * 2 * math.pi]
    return np.where(usable[:, None], np.stack(peaks, 1), np.nan)


def _summits(lines: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The signed place of the peak in each circular line, between samples by a parabola."""
    length = lines.shape[1]
    left, top, right = np.take_along_axis(lines, (indices[:, None] + (-1, 0, 1)) % length, 1).T
    bend = 2 * (2 * top - left - right)
    return (indices + length // 2) % length - length // 2 + (right - left) / np.where(bend, bend, 1)
