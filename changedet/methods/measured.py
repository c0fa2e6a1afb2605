"""Run IR-MAD or an index over a pair: fit it to the whole scene, then hand it to the tiler in a network's place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np
from rasterio.windows import Window, subdivide

from changedet.methods.bands import Spectrum
from changedet.methods.indices import INDICES, IndexChange
from changedet.methods.offsets import zero_levels
from changedet.methods.spectral import Spectral
from changedet.pair import Pair, open_pair
from changedet.pair.source import Correction
from orsikit.errors import OrsiError
from orsikit.maps import MapOptions
from orsikit.maps.predict import predict_map
from orsikit.maps.scale import Scale
from orsikit.predicting.jobs import Job
from orsikit.predicting.results import Prediction
from orsikit.predicting.stopwatch import Stopwatch
from orsikit.runtime import Compute, Predictor
from orsikit.scene import Reading
from orsikit.scene.resample import Masked, fill_gaps
from orsikit.scene.source import Fill
from orsikit.tiling import PATCH, moved, sample_windows
from orsikit.weights.model_info import ModelInfo

TILE = 512
PIECE = 256  # the largest side of a patch that is held for the statistics
SAMPLED = 1 << 20  # pixels in all such patches, about


@dataclass(frozen=True)
class _Formula:
    """An engine that is a function of one tile's values, H x W x 2C, giving float32 K x H x W."""

    info: ModelInfo
    function: Callable[[np.ndarray], np.ndarray] = np.asarray
    batch: int = 1
    fixed_size: tuple[int, int] | None = None

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return np.stack([self.function(tile) for tile in pixels])


@dataclass(frozen=True)
class Unlearned(Predictor):
    """A predictor without a network. It has a function only once `predict_measured` has fitted one to a scene."""

    formula: _Formula

    @classmethod
    def named(cls, method: str, compute: Compute) -> "Unlearned":
        """For 'spectral' or a key of `INDICES`."""
        index = INDICES.get(method)
        classes, threshold = (tuple(index.classes), index.threshold) if index else (("change",), 0.5)
        info = ModelInfo("changedet", method, ("unchanged", *classes), TILE, threshold=threshold)
        return cls(Path(f"--method {method}"), "changedet", compute, _no_network, method, _Formula(info))

    def engine(self) -> _Formula:  # type: ignore[override]
        return self.formula


def _no_network(source: Path, model: str | None) -> NoReturn:
    raise OrsiError(f"{source} has no network")


class _MeasuredPair(Pair):
    """An open pair whose tiles hold measured values, float32 H x W x 2C. `read_on` still gives a picture of it."""

    def __init__(self, pair: Pair) -> None:
        vars(self).update(vars(pair))
        self.notes = [note for note in pair.notes if not note.startswith(("Stretch", "Radiometry"))]

    def read_tiles(self, windows: Sequence[Window], fill: Fill = fill_gaps) -> Iterator[Masked]:
        for window in windows:
            values, valid = self._measured(window, fill)
            yield values, valid & self.aoi.covers(self.grid.crop(window)) if self.aoi else valid

    def patches(self) -> list[Masked]:
        """Patches with valid pixels from all over the overlap, whatever window was asked for."""
        width, height = self.extent.width, self.extent.height
        spread = [piece for window in sample_windows(height, width) for piece in subdivide(window, PIECE, PIECE)]
        patches = list(self._valid_ones(spread, SAMPLED))
        if sum(valid.sum() for _, valid in patches) < 16 * PATCH**2 < width * height:  # nearly all nodata
            everywhere = subdivide(Window(0, 0, width, height), PIECE, PIECE)
            patches = list(islice(self._valid_ones(everywhere, width * height), SAMPLED // PIECE**2))
        return patches

    def _valid_ones(self, windows: list[Window], pixels: int) -> Iterator[Masked]:
        """Of windows that count from the overlap's corner, about `pixels` in a fixed random choice."""
        windows = self.with_data([moved(window, self.extent) for window in windows], self.grid)
        count = round(len(windows) * pixels / max(sum(window.width * window.height for window in windows), pixels))
        chosen = np.sort(np.random.default_rng(0).permutation(len(windows))[:count])
        return (patch for index in chosen if (patch := self._measured(windows[index], fill_gaps))[1].any())

    def _measured(self, window: Window, fill: Fill) -> Masked:
        (before, before_valid), (after, after_valid) = (date.read_on(self.grid.crop(window)) for date in self.dates)
        valid = before_valid & after_valid
        return fill(np.concatenate([before, after], axis=2, dtype=np.float32), valid), valid


def predict_measured(
    predictor: Unlearned,
    reading: Reading,
    options: MapOptions,
    after_bands: tuple[int, ...] | None,
    shift: Correction,
    probabilities: bool,
    zero_level: tuple[float, ...] | None,
    job: Job,
) -> Prediction:
    """Map one pair. The arguments are those of `changedet.predict.predict`."""
    info, (before, after) = predictor.info, job.images
    index, dates = INDICES.get(info.model), (Spectrum.of(before), Spectrum.of(after))
    asked = reading.bands, after_bands or reading.bands
    if index:
        own = [date.find(index.bands, bands, info.model) for date, bands in zip(dates, asked, strict=True)]
        shown = all(date.rgb for date in dates)  # for the preview, the alignment and the offset
        bands = [(*(date.rgb if shown else ()), *two) for date, two in zip(dates, own, strict=True)]
    else:
        own = bands = [given or date.imagery for date, given in zip(dates, asked, strict=True)]
        if (counts := sorted(map(len, bands)))[0] != counts[1] and counts != [1, 3]:
            raise OrsiError(
                f"{dates[0].name} and {dates[1].name} have {len(bands[0])} and {len(bands[1])} bands; "
                "name as many of each with --bands and --after-bands"
            )
    taken, reading = replace(info, bands=max(map(len, bands))), replace(reading, bands=bands[0])
    with open_pair(before, after, reading, taken, after_bands=bands[1], shift=shift) as opened:
        pair = _MeasuredPair(opened)
        patches, notes = pair.patches(), []
        if patches:  # else no tile is computed
            fitted: Spectral | IndexChange
            if index:
                zeros = (zero_level * 2)[:2] if zero_level else zero_levels(dates, patches, reading)
                fitted = IndexChange.fit(info.model, options.threshold or info.threshold, zeros, patches)
            else:
                fitted = Spectral.fit(patches)
            predictor, notes = replace(predictor, formula=_Formula(info, fitted)), fitted.notes
        del patches
        if index and not all(asked):
            listed = " and ".join(dict.fromkeys(",".join(map(str, two)) for two in own))
            notes.append(f"Bands: {listed} ({', '.join(index.bands)}, by their names); --bands sets others")
        scale = Scale(options.tile or TILE)
        return predict_map(
            replace(job, stopwatch=Stopwatch()),  # the job's own times a network, and there is none
            pair,
            predictor,
            options,
            scale,
            dict(enumerate(info.classes[1:])),
            probabilities=probabilities,
            notes=notes,
            colours=[colour for _, colour in index.classes.values()] if index else None,
        )
