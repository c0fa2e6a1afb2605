"""Run a prediction over a file, an array, a folder or a list, without losing or mixing results."""

import logging
import time
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from orsikit.errors import OrsiError, explain, raise_all, refuse_unused
from orsikit.files import Contents, OutputFolder, claim_file, claim_folder, input_fingerprint
from orsikit.listing import COMBINED, PICTURE_SUFFIXES
from orsikit.maps.rasters import SUFFIXES as MAP_FORMATS
from orsikit.parallel import parallel_map
from orsikit.predicting.combined import ENDINGS, write_combined, write_sheets
from orsikit.predicting.jobs import (
    Images,
    Job,
    as_image,
    as_one_scene,
    find_scenes,
    folder_jobs,
    folders_among,
    is_single,
)
from orsikit.predicting.journal import Journal
from orsikit.predicting.output import Output
from orsikit.predicting.results import Prediction, Predictions
from orsikit.predicting.tally import claim_zones_table
from orsikit.predicting.zones import NO_ZONE
from orsikit.runtime import Predictor
from orsikit.scene import Reading
from orsikit.scene.remote import Address

log = logging.getLogger(__name__)
PredictScene = Callable[[Job], Prediction]
Attempt = tuple[Prediction | None, list[str]]  # a result, and a line for each file that failed

SMALL_BYTES = 8 << 20  # scenes up to this size run side by side; larger ones in turn, their blocks side by side
BY_IMAGE = (".json", ".zip")  # COCO and DOTA
PREVIEWS = (*PICTURE_SUFFIXES, ".html")


def predict_scenes(
    predict_scene: PredictScene,
    sources: Sequence[Images],
    out: Path | str | None,
    predictor: Predictor,
    reading: Reading,
    output: Output,
    *,
    options: object,
    formats: Collection[str],
) -> Prediction | Predictions:
    """Check the outputs' names, then call `predict_scene` for each scene.

    Args:
        predict_scene: Predicts one scene and writes its files. It must pickle: a `partial` of a module's function.
        sources: For each date a file, an array, a folder or a list.
        out: A file for one scene, a folder for several, or None to keep the results in memory.
        predictor: The network that `predict_scene` uses.
        reading: How `predict_scene` reads.
        output: The shared flags.
        options: All else that shapes the result; its `repr` goes into the fingerprint.
        formats: The suffixes that `predict_scene` can write.

    Returns:
        One result for a file or an array, and a sequence of them for a folder or a list.
    """
    local = [one for source in sources if isinstance(source, str | Path) and isinstance(one := as_image(source), Path)]
    raise_all(f"{path}: no such file or folder; check the path" for path in local if not path.exists())
    out, preview, zones = (Path(path).absolute() if path else None for path in (out, output.preview, output.zones))
    suffix = output.suffix
    if not folders_among(sources):
        refuse_unused("without a folder", mosaic=output.mosaic != "auto")
    elif reading.window or suffix in BY_IMAGE:
        refuse_unused("where each image's own pixels count", mosaic=output.mosaic == "always")
        output = replace(output, mosaic="never")
    if folders_among(sources) and (out is None or (out.suffix.lower() in formats and not out.is_dir())):
        sources = as_one_scene(sources, output.mosaic) or sources
    single = all(map(is_single, sources))
    if out is None:
        refuse_unused("without --out", format=suffix, resume=output.resume, overwrite=output.overwrite and not preview)
    if zones is None:
        refuse_unused("without --zones", zone_name=output.zone_name, encoding=output.encoding)
    if single and out:
        if out.is_dir():
            raise OrsiError(f"{out} is a folder; for one scene, --out names a file ending in {', '.join(formats)}")
        refuse_unused(f"as {out.name} names its own format", format=suffix not in (None, out.suffix.lower()))
        suffix = out.suffix or out.name
        if suffix.lower() == ".shp" and not suffix.islower():  # GDAL would write to another name
            raise OrsiError(f"{out}: a Shapefile's suffix must be in lower case; end --out in .shp")
    elif out and out.suffix.lower() in formats and not out.is_dir():
        raise OrsiError(f"{out}: several scenes get a file each; give --out a folder, with --format {out.suffix[1:]}")
    if suffix and suffix.lower() not in formats:
        raise OrsiError(f"{out}: cannot write '{suffix}'; choose from {', '.join(formats)}")
    if single and preview and (preview.suffix.lower() not in PREVIEWS or preview == out):
        raise OrsiError(f"{preview}: --preview takes a file of its own that ends in {', '.join(PREVIEWS)}")
    if not single and preview and preview.suffix.lower() in PREVIEWS and not preview.is_dir():
        raise OrsiError(
            f"{preview}: several scenes get a picture each; give --preview a folder, or for one mosaic --out a file"
        )
    compute = replace(predictor.compute, scheduler=None)
    key = input_fingerprint(
        predictor.key, compute, reading, *reading.files, options, suffix, zones, output.zone_name, output.encoding
    )
    if out and preview and preview.resolve() == out.resolve():
        preview = out  # one folder under two names
    output = replace(output, format=suffix, preview=preview, zones=zones)
    run = Job((), "", out, output, key, predictor.compute.scheduler)
    others = [predictor.source, *reading.files, *([zones] if zones else [])]
    if not single:
        return _predict_many(predict_scene, sources, run, predictor, others, formats)
    images = tuple(map(as_image, sources))
    job = replace(run, images=images, name="array" if isinstance(images[0], np.ndarray) else images[0].stem)
    inputs = [*job.files, *others]
    with ExitStack() as claims:
        for path in filter(None, (out, preview)):
            claims.enter_context(claim_file(path, inputs=inputs, overwrite=output.overwrite))
        if job.zones_table:
            claims.enter_context(claim_zones_table(job.zones_table, inputs, output.overwrite))
        _announce(predictor)
        if out is None:
            log.info("No --out was given, so the result is summed up but not saved")
        return _timed(predict_scene, job)


def _predict_many(
    predict_scene: PredictScene,
    sources: Sequence[Images],
    run: Job,
    predictor: Predictor,
    others: list[Path],
    formats: Collection[str],
) -> Predictions:
    source = next(iter(folders_among(sources)), None)
    if source and run.out is None:
        raise OrsiError(f"{source} is a folder; name a folder for the results with --out")
    scenes, failures = find_scenes(sources, run.output.mosaic)
    jobs = folder_jobs(run, scenes, formats)
    several = len(jobs) > 1 or any(job.sheets for job in jobs)
    combined = run.out / f"{source.name}.combined" if source and run.out and run.output.format not in BY_IMAGE else None
    inputs = [*(file for job in jobs for file in job.files), *others]
    allowed = run.output.overwrite or bool(run.out and run.output.resume and Journal.exists(run.out))
    with ExitStack() as claims:
        folders = [
            claims.enter_context(claim_folder(path, Contents(), inputs=inputs, overwrite=allowed))
            for path in dict.fromkeys(Path(path) for path in (run.out, run.output.preview) if path)
        ]
        journal = run.out and Journal(run.out, run.key, jobs, run.output.resume)
        results = {job.name: Prediction(summary) for job in jobs if journal and (summary := journal.finished(job))}
        waiting = [job for job in jobs if job.name not in results]
        targets = [file for job in waiting for file in job.possible_outputs(formats)]
        planned = [Path(f"{combined}{ending}") for ending in ENDINGS if combined and several]
        for folder in folders:
            folder.check(_inside(folder, [*targets, *planned]))
        _announce(predictor)
        if results:
            log.info("Continuing after %d of %d scenes", len(results), len(jobs))
        if journal:
            for folder in folders:  # what the stopped run made of inputs that have changed since
                folder.remove(journal.written.intersection(_inside(folder, targets)))
            journal.start()
        outcomes = claims.enter_context(closing(_outcomes(predict_scene, waiting, predictor.batch + 1, run.scheduler)))
        superseded = []
        for job, (outcome, problems) in zip(
            tqdm(waiting, unit="scene", delay=2, mininterval=1, leave=False), outcomes, strict=True
        ):
            failures += problems
            if outcome is None:
                continue
            results[job.name] = outcome
            superseded += job.possible_outputs(formats)
            if journal and not problems:
                journal.add(job, outcome.summary)
        done = [(job, results[job.name].summary) for job in jobs if job.name in results]
        if run.output.zones and done and not any(summary.zones for _, summary in done):
            failures.append(f"{run.output.zones}: {NO_ZONE}")
        written = {Path(file) for _, summary in done for file in summary.files}
        if combined and done:
            superseded += [file for folder in folders for file in _spanning(folder.path, combined.stem, written)]
            pictures = any(not summary.metric and summary.files[0].endswith(MAP_FORMATS) for _, summary in done)
            if several and (not pictures or any(job.sheets for job in jobs)):
                written.update(write_combined(combined, done))
                together = sorted(file.name for file in written if file.name.startswith(f"{combined.name}."))
                log.info("All scenes together: %s", ", ".join(together))
        for folder in folders:  # an earlier PNG of a scene that now has a GeoTIFF
            folder.remove(_inside(folder, [file for file in superseded if file not in written]))
        if journal and not failures:
            journal.clear()
    return Predictions([results[job.name] for job in jobs if job.name in results], failures, run.out)


def _inside(folder: OutputFolder, files: list[Path]) -> list[Path]:
    return [file for file in files if file.parent == folder.path]


def _spanning(folder: Path, name: str, written: Collection[Path]) -> list[Path]:
    """The combined files and mosaics of any run on the input folder `name`, less the sidecars of those just written."""
    found = (file for file in folder.iterdir() if file.name.startswith(name) and COMBINED.match(file.name, len(name)))
    return [
        file
        for file in found
        if file.suffix != ".xml" and not (file.suffix == ".qml" and file.with_suffix(".tif") in written)
    ]


def _outcomes(
    predict_scene: PredictScene, jobs: list[Job], threads: int, scheduler: str | None
) -> Generator[Attempt, None, None]:
    for small, group in groupby(jobs, _is_small):
        if small:
            yield from parallel_map(
                partial(_tried, predict_scene), (replace(job, scheduler=None) for job in group), threads, scheduler
            )
        else:
            yield from (_tried(predict_scene, job) for job in group)


def _is_small(job: Job) -> bool:
    if any(isinstance(image, Address) for image in job.images) or any(
        file.suffix.lower() == ".vrt" or file.is_dir() for file in job.files
    ):
        return False
    arrays = sum(image.nbytes for image in job.images if isinstance(image, np.ndarray))
    return arrays + sum(file.stat().st_size for file in job.files if file.is_file()) <= SMALL_BYTES


def _tried(predict_scene: PredictScene, job: Job) -> Attempt:
    """The result has no data where a file holds that. A mosaic is done again without a sheet that proves damaged."""
    try:
        result = _timed(predict_scene, job)
        if job.sheets:
            result.summary.files.extend(write_sheets(job, result.summary))
    except (OrsiError, PermissionError, UnicodeEncodeError) as error:
        cause = explain(error)
        if rest := job.without(cause):
            outcome, problems = _tried(predict_scene, rest)
            return outcome, [cause, *problems]
        named = any(str(image) in cause for image in job.images if not isinstance(image, np.ndarray))
        return None, [cause if named else f"{job.name}: {cause}"]
    return replace(result, data=None) if job.out else result, []


def _timed(predict_scene: PredictScene, job: Job) -> Prediction:
    start = time.perf_counter()
    result = predict_scene(job)
    summary = replace(result.summary, seconds=time.perf_counter() - start, network_seconds=job.stopwatch.seconds)
    return replace(result, summary=summary)


def _announce(predictor: Predictor) -> None:
    info = predictor.info
    log.info("Model: %s%s", info.model, f", trained on {info.trained_on}" if info.trained_on else "")
