"""Map what changed between two dates: two scenes, or two folders of them."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from changedet.methods import Method
from orsikit.cli import run
from orsikit.errors import OrsiError, refuse_unused
from orsikit.maps import MapOptions
from orsikit.predicting import Output
from orsikit.runtime import Compute, Predictor
from orsikit.scene import Reading

if TYPE_CHECKING:
    from changedet.pair.source import Correction
    from orsikit.predicting.jobs import Images, Job
    from orsikit.predicting.results import Prediction, Predictions

LITE = ("fca-ef-lite", "fca-ef-deep", "fca-ef-dual")
LITE_TILE = 512  # they do as well or better in larger tiles than their training crops were
LITE_OVERLAP = 32  # a tile's edge disturbs them no further in


def predict(
    before: "str | Images",
    after: "str | Images",
    *,
    out: Path | str | None = None,
    method: Method = "model",
    weights: Path | str | None = None,
    after_bands: tuple[int, ...] | None = None,
    shift: Literal["auto", "always", "never"] = "auto",
    zero_level: tuple[float, ...] | None = None,
    probabilities: bool = False,
    options: MapOptions = MapOptions(),
    reading: Reading = Reading(),
    output: Output = Output(),
    compute: Compute = Compute(),
) -> "Prediction | Predictions":
    """Map what changed between two dates: two scenes, or two folders of them.

    The later date is brought onto the earlier one's pixels, aligned, and matched in brightness and colour. The map
    covers their overlap and holds 0/255, or class ids. For one pair, --preview may also name an .html page.

    Args:
        before: The earlier image, or a folder of them. From Python also an H x W x C array in RGB order, or a list.
        after: The later one, given in the same way. Folders are paired by file name.
        out: A .tif or .png for the map; a .gpkg, .geojson, .kml, .shp or .csv for polygons; a folder for several pairs.
        method: 'model' runs --weights. The others need no training: 'spectral' finds any change in any bands, and
            'features' in RGB of 3 m or finer; 'nbr' maps burns (--bands NIR,SWIR), 'ndvi' vegetation (NIR,red) and
            'ndwi' water (green,NIR).
        weights: A bundled model's name (python -m changedet lists them), a checkpoint, a run folder or an exported
            model (default: buildings).
        after_bands: The later date's bands, where they differ from --bands.
        shift: Whether to correct the measured shift, turn and scale between the dates; 'auto' does when it is sure.
        zero_level: For an index, the stored value that means no reflectance, or one for each date: 1000 in Sentinel-2
            since 2022, 7273 in Landsat Collection 2 (default: by the product's metadata or band names, else 0).
        probabilities: Give the probability of change in 0..255 in place of the classes.

    Returns:
        The `summary`, and as `data` the map: `values` (uint8 H x W), `valid` (bool H x W) and `grid`.
        For a folder or a list, a sequence of such results, with a line in `failures` for each that failed.
    """
    from changedet.methods.indices import INDICES
    from changedet.weights import ZOO, load_predictor
    from orsikit import vectors
    from orsikit.maps.predict import FORMATS
    from orsikit.predicting.driver import predict_scenes

    unused = f"with --method {method}"
    if method not in get_args(Method):
        raise OrsiError(f"unknown method '{method}'; choose from {', '.join(get_args(Method))}")
    if method != "model":
        refuse_unused(unused, weights=weights, model=compute.model)
    if method in INDICES:
        refuse_unused(unused, probabilities=probabilities)
    else:
        refuse_unused(unused, zero_level=zero_level)
    if f".{(output.format or str(out)).rpartition('.')[2].lower()}" in vectors.SUFFIXES:
        refuse_unused("for polygons, which have a score each", probabilities=probabilities)
    if zero_level is not None and (len(zero_level) not in (1, 2) or not all(map(math.isfinite, zero_level))):
        raise OrsiError("--zero-level takes one value, or one for each date, as in --zero-level 0,1000")

    settings = reading, options, after_bands, shift, probabilities
    if method == "model":
        predictor = load_predictor(weights, compute)
        predict_pair = partial(_predict_pair, predictor, *settings, weights is None or ZOO.is_bundled(weights))
    elif method == "features":
        from changedet.methods.features import feature_predictor

        predictor = feature_predictor(compute)
        predict_pair = partial(_predict_pair, predictor, *settings, True)
    else:
        from changedet.methods.measured import Unlearned, predict_measured

        refuse_unused(
            unused, replace(compute, scheduler=None, device=compute.device.replace("cpu", "auto")), tta=options.tta
        )
        predictor = Unlearned.named(method, compute)
        predict_pair = partial(predict_measured, predictor, *settings, zero_level)
    return predict_scenes(
        predict_pair,
        [before, after],
        out,
        predictor,
        reading,
        output,
        options=(options, after_bands, shift, zero_level, probabilities),
        formats=FORMATS,
    )


def _predict_pair(
    predictor: Predictor,
    reading: Reading,
    options: MapOptions,
    after_bands: tuple[int, ...] | None,
    shift: "Correction",
    probabilities: bool,
    ours: bool,
    job: "Job",
) -> "Prediction":
    """Map one pair with a network. Where that is `ours` and does not suit the imagery, say which method does."""
    from changedet.methods.advice import advise, misfit
    from changedet.methods.features import NOTE, SaturatedAlike
    from changedet.pair import open_pair
    from orsikit.maps.predict import predict_map
    from orsikit.maps.scale import Scale

    info = predictor.info
    lite = info.model in LITE
    tile = options.tile or (max(info.size, LITE_TILE) if lite else info.size)
    scale = Scale(tile, overlap=min(tile // 8, LITE_OVERLAP) if lite else None)
    classes = dict(enumerate(info.classes[1:], 1 if info.outputs > 1 else 0))  # a binary network has one output
    knows = (
        f"The model knows {', '.join(info.classes[1:])} only, as labelled in {info.trained_on or 'its training set'}"
    )
    before, after = job.images
    if ours:
        knows += "; --method features or spectral finds change of any kind"
    notes = [knows]
    try:
        pair = open_pair(before, after, reading, info, after_bands=after_bands, shift=shift)
    except OrsiError as error:
        if ours and (advice := advise(before, reading, info)):
            raise OrsiError(f"{error}; {advice}") from None
        raise
    with pair:
        if info.model == "features":
            notes, pair.radiometry = [NOTE], SaturatedAlike(**vars(pair.radiometry))
        first = pair.dates[0].raster
        unsuited = ours and misfit(max(first.grid.gsd or (0,)), len(set(first.bands)), info)  # opens no file again
        if unsuited and (advice := advise(before, reading, info)):
            notes.append(f"Imagery: unlike what the network is meant for; {advice}")
        return predict_map(job, pair, predictor, options, scale, classes, probabilities=probabilities, notes=notes)


if __name__ == "__main__":
    run(predict)
