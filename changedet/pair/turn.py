"""Measure how the later date is turned and scaled against the earlier one, from the shifts of many patches."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from changedet.pair.shift import AGREEMENT, Patch, correlate
from orsikit.tiling import centre_of, tiles

Placed = tuple[tuple[float, float], Patch]  # with its centre's x and y

VIEW = 512  # pixels a side of the overview on which it is sought
PATCH = 128
ENOUGH = 10  # patches that must agree, of up to 49
CLEAR = 1.5  # times as many as agree on any mere shift
ROUNDS = 4  # each takes out the last fit, so that more patches match


@dataclass(frozen=True)
class Turn:
    """The later date shows the ground of a pixel at `motion @ pixel`.

    Attributes:
        agreeing: The patches that tell it.
        patches: All that were measured.
    """

    motion: Affine
    agreeing: int
    patches: int

    @property
    def degrees(self) -> float:
        """Anticlockwise, as seen in the image."""
        return math.degrees(math.atan2(self.motion.b - self.motion.d, self.motion.a + self.motion.e))

    @property
    def scale(self) -> float:
        """How much larger the later date shows the ground."""
        return math.sqrt(abs(self.motion.determinant))

    def reach(self, width: int, height: int) -> float:
        """The pixels by which a corner of an image lies off, once its centre is aligned."""
        a, b, _, d, e, _ = self.motion[:6]
        return max(math.hypot((a - 1) * width + b * y, d * width + (e - 1) * y) for y in (height, -height)) / 2


def measure_turn(view: Callable[[Affine], Patch]) -> Turn | None:
    """The motion on which clearly more patches agree than on any shift, or None.

    Args:
        view: Gives both dates, at most `VIEW` pixels a side, with a motion of those pixels taken out of the later one.
    """
    plain = view(Affine.identity())
    places, found = matches(_overlapping(plain))
    shifts = found - places
    shifted = (np.linalg.norm(shifts[:, None] - shifts, axis=2) <= AGREEMENT).sum(axis=1).max(initial=0)
    needed = max(ENOUGH, CLEAR * shifted)
    if needed > len(places):
        return None
    turn = fit_turn(places, found)
    if turn is None or turn.agreeing < ENOUGH:  # patches no longer match beyond about 6 degrees
        turn = _from_keypoints(*plain) or turn
    for _ in range(ROUNDS):
        if turn is None or (rest := fit_turn(*matches(_overlapping(view(turn.motion))))) is None:
            return None
        turn = Turn(turn.motion @ rest.motion, rest.agreeing, rest.patches)
        if rest.reach(VIEW, VIEW) < 1 or rest.agreeing <= ENOUGH / 2:
            break
    return turn if turn and turn.agreeing >= needed else None


def matches(patches: Iterable[Placed]) -> tuple[np.ndarray, np.ndarray]:
    """N x 2 centres of the patches that could be measured, and N x 2 places where the later date shows them."""
    placed = list(patches)
    shifts = correlate(patch for _, patch in placed)[:, :2]
    measured = np.isfinite(shifts[:, 0])
    places = np.reshape([centre for centre, _ in placed], (-1, 2))[measured]
    return places, places + shifts[measured]


def fit_turn(places: np.ndarray, found: np.ndarray, tolerance: float = AGREEMENT) -> Turn | None:
    """The motion that takes most of N x 2 `places` to `found`: turn and scale, and shear where far more then agree."""
    if len(places) < 4:
        return None
    fits = []
    for estimate in (cv2.estimateAffinePartial2D, cv2.estimateAffine2D):
        matrix, inliers = estimate(places.copy(), found.copy(), ransacReprojThreshold=tolerance)
        if matrix is not None:
            fits.append(Turn(Affine(*matrix.ravel().tolist()), int(inliers.sum()), len(places)))
    fits = [fit for fit in fits if 0.5 < fit.scale < 2 and fit.motion.determinant > 0]
    if len(fits) == 2 and fits[1].agreeing < max(ENOUGH, len(places) / 2, CLEAR * fits[0].agreeing):
        return fits[0]  # a cluster of patches fits any shear
    return fits[-1] if fits else None


def _overlapping(view: Patch) -> Iterable[Placed]:
    height, width = view[2].shape
    side = max(16, min(PATCH, max(height, width) // 4, min(height, width) // 2))
    for window in tiles(width, height, side, side // 2):
        before, after, valid = (array[window.toslices()] for array in view)
        yield centre_of(window), (before, after, valid)


def _from_keypoints(before: np.ndarray, after: np.ndarray, valid: np.ndarray) -> Turn | None:
    """A first guess at any angle, for dates that are much alike."""
    found = []
    for image in (before, after):
        ranks = np.searchsorted(np.percentile((grey := image.mean(axis=2))[valid], np.linspace(0, 100, 255)), grey)
        found.append(cv2.SIFT.create(1500).detectAndCompute(ranks.astype(np.uint8), valid.view(np.uint8)))
    (first, first_features), (second, second_features) = found
    if min(len(first), len(second)) < ENOUGH:
        return None
    pairs = cv2.BFMatcher().knnMatch(first_features, second_features, k=2)
    sure = [best for best, other in pairs if best.distance < 0.8 * other.distance]
    places = np.array([(first[one.queryIdx].pt, second[one.trainIdx].pt) for one in sure]).reshape(-1, 4) + 0.5
    turn = fit_turn(places[:, :2], places[:, 2:], 2 * AGREEMENT)
    return turn if turn and turn.agreeing > ENOUGH / 2 else None
