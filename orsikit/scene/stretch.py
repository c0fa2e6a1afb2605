"""From a sensor's values to 8 bits, by one rule for a whole scene."""

from dataclasses import dataclass

import numpy as np

USUAL_DEPTHS = (8, 10, 11, 12, 16)
WELL_EXPOSED = 1 / 3  # of a depth's range, which the 98th percentile must reach
CUT = (2, 98)  # percentiles, as in the default rendering of QGIS and ENVI


@dataclass(frozen=True)
class Stretch:
    """A straight line for each band: `low` becomes 0 and `high` 256, and what falls outside is clipped."""

    low: tuple[float, ...] = (0.0,)
    high: tuple[float, ...] = (256.0,)

    @classmethod
    def fit(cls, sample: np.ndarray) -> "Stretch":
        """The stretch for a scene whose observed pixels are like the N x C `sample`.

        A picture that fills a usual bit depth (or 0..1) only loses its low bits, which keeps its exposure and colour.
        Values that use a small part of their range, as raw sensor data does, are cut at 2% and 98% in each band.
        """
        if sample.dtype == np.uint8 or not sample.size:
            return cls()
        if sample.dtype.kind in "iu":  # glints are flagged with the type's largest value, whatever the sensor's depth
            flagged = (sample == np.iinfo(sample.dtype).max).any(axis=1)
            sample = sample[~flagged] if 100 * flagged.mean() < CUT[0] else sample
        if sample.min() >= 0 and 2**10 <= sample.max() < 2**11:  # 11 bits, however dark: open water with a ship
            return cls(high=(2.0**11,))
        least, bright, most = np.percentile(sample, (0.01, CUT[1], 99.99))
        ranges = ([1.0] if sample.dtype.kind == "f" else []) + [float(2**depth) for depth in USUAL_DEPTHS]
        full = next((full for full in ranges if most <= full), np.inf)
        if least >= 0 and (bright >= WELL_EXPOSED * full or (full == 256 and sample.dtype.kind != "f")):
            return cls(high=(full,))
        low, high = np.percentile(sample, CUT, axis=0)
        high = np.where(high > low, high, np.maximum(sample.max(axis=0), low + 1))
        return cls(tuple(low.tolist()), tuple(high.tolist()))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Finite values of ... x C, as uint8."""
        if values.dtype == np.uint8 and self == Stretch():
            return values
        low, high = np.array(self.low, np.float32), np.array(self.high, np.float32)
        scaled = np.clip(values, low, high, dtype=np.float32)
        scaled -= low
        scaled *= 256 / (high - low)
        return np.minimum(scaled, 255, out=scaled).astype(np.uint8)
