"""Change as the signed difference of a normalised index, in fixed classes. The dates are never matched to each other,
so the result does not depend on how much of the scene changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from changedet.methods.bands import NIR, SWIR
from orsikit.errors import OrsiError
from orsikit.maps.decide import level_of
from orsikit.metadata import Colour
from orsikit.scene.resample import Masked

SURE = 5.5  # standard deviations of noise that a difference must exceed, alone or in the mean of 3 x 3 pixels
NOISIEST = 0.05  # of the bands' level; more than this between the dates' finest detail is not taken for noise


@dataclass(frozen=True)
class Index:
    """(first - second) / (first + second) of two bands' reflectance.

    Attributes:
        bands: The roles of the two.
        classes: For each name, the signed difference (later less earlier) at which it begins, and its colour. Those of
            one sign are in rising order of size; the first begins at the threshold.
        threshold: The least size of a difference that counts.
        crossing: Whether the index must also change its sign.
    """

    bands: tuple[str, str]
    classes: dict[str, tuple[float, Colour]]
    threshold: float
    crossing: bool = False


INDICES = {
    "nbr": Index(  # the customary ranges of dNBR, which has the opposite sign
        (NIR, SWIR),
        {
            "low severity": (-0.1, (255, 235, 60)),
            "moderate-low severity": (-0.27, (255, 165, 40)),
            "moderate-high severity": (-0.44, (240, 70, 20)),
            "high severity": (-0.66, (165, 30, 200)),
            "low regrowth": (0.1, (170, 220, 90)),
            "high regrowth": (0.25, (40, 150, 60)),
        },
        0.1,
    ),
    "ndvi": Index(
        (NIR, "red"), {"vegetation loss": (-0.2, (240, 70, 20)), "vegetation gain": (0.2, (60, 220, 80))}, 0.2
    ),
    "ndwi": Index(  # McFeeters (1996): open water is above 0
        ("green", NIR), {"new water": (0.1, (0, 170, 255)), "lost water": (-0.1, (255, 165, 40))}, 0.1, crossing=True
    ),
}


@dataclass(frozen=True)
class IndexChange:
    """An index's difference on one scene. The index's two bands are the last of each date.

    Attributes:
        name: A key of `INDICES`.
        threshold: The least size of a difference that counts.
        zeros: For each date, the value that means no reflectance.
        noise: For each date, the standard deviation of a band's noise.
    """

    name: str
    threshold: float
    zeros: tuple[float, ...]
    noise: tuple[float, ...]

    @classmethod
    def fit(cls, name: str, threshold: float, zeros: tuple[float, ...], patches: Sequence[Masked]) -> "IndexChange":
        """Measure the noise on patches from all over a scene.

        Args:
            name: A key of `INDICES`.
            threshold: The smallest difference of the index that counts as change.
            zeros: The value of zero reflectance on each date.
            patches: Values H x W x 2C, and their valid masks.

        Returns:
            The index, with each date's noise.
        """
        pairs = [(_reflectances(values, zeros), valid) for values, valid in patches]
        levels = np.concatenate([dates[:, valid] for dates, valid in pairs], axis=1).mean(axis=(1, 2))
        for date, zero, level in zip(("earlier", "later"), zeros, levels, strict=True):
            if zero and not level:
                raise OrsiError(
                    f"no value of the {date} date lies above the zero level of {zero:g}; leave --zero-level out or "
                    "give a lower one, as it counts after any scale and offset tags"
                )
        levels += 1e-12
        steps = np.concatenate(
            [
                np.diff(dates[1] / levels[1] - dates[0] / levels[0], axis=1)[valid[:, 1:] & valid[:, :-1]]
                for dates, valid in pairs
            ]
        )
        # A step between neighbours' differences holds the noise of four values. Changed ground has few large steps.
        noise = min(1.4826 * float(np.median(abs(steps))) / 2, NOISIEST) if steps.size else 0
        return cls(name, threshold, zeros, tuple((noise * levels).tolist()))

    @property
    def notes(self) -> list[str]:
        """Lines for the summary."""
        levels = f"{self.zeros[0]:.5g} on the earlier date and {self.zeros[1]:.5g} on the later"
        return [
            f"Method: the difference in {self.name.upper()}; the threshold and the scores are sizes of it",
            f"Offset: no reflectance is taken to be {levels}, after any scale tags; --zero-level sets others",
        ]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """float32 K x H x W for values H x W x 2C: the size of the difference, up to 1, in its class's plane."""
        index, dates = INDICES[self.name], _reflectances(values, self.zeros)
        first, second = dates[..., 0], dates[..., 1]
        lit = (first + second > 0).all(axis=0)
        total = np.where(lit, first + second, np.float32(np.inf))
        before, after = (first - second) / total
        difference = after - before
        error = 2 * np.array(self.noise, np.float32)[:, None, None] * np.hypot(first / total, second / total) / total
        error = np.hypot(*error)
        sure = abs(difference) >= SURE * error
        sure |= abs(cv2.blur(difference, (3, 3))) >= SURE / 3 * np.sqrt(cv2.blur(error * error, (3, 3)).clip(0))
        if index.crossing:
            sure &= (before > 0) != (after > 0)
        size = abs(difference) * sure
        level = np.float32(level_of(self.threshold))  # so that rounding to a map's 255 levels moves no pixel across it
        kept = np.where(size >= self.threshold, (size * 255).clip(level, 255), np.minimum(size * 255, level - 1))
        chosen = np.zeros(size.shape, np.uint8)
        for number, (start, _) in enumerate(index.classes.values()):
            chosen[difference * np.sign(start) >= (abs(start) if abs(start) > index.threshold else 0)] = number
        return (chosen == np.arange(len(index.classes))[:, None, None]) * (np.rint(kept) / np.float32(255))


def _reflectances(values: np.ndarray, zeros: tuple[float, ...]) -> np.ndarray:
    """float32 dates x H x W x 2, in any unit. What atmospheric correction leaves below zero is none."""
    dates = np.stack([date[..., -2:] for date in np.dsplit(values, 2)], dtype=np.float32)
    return np.maximum(dates - np.array(zeros, np.float32)[:, None, None, None], 0)
