"""Run a prediction over a file, an array, a folder or a list, without losing or mixing results."""

import json
import logging
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from orsikit.errors import OrsiError
from orsikit.files import fingerprint, guard_output
from orsikit.predicting.jobs import Images, Job, as_image, find_scenes, is_single
from orsikit.predicting.output import Output
from orsikit.predicting.results import Prediction, Predictions, Summary
from orsikit.predicting.state import state_folder, stopped_runs
from orsikit.predicting.threads import side_by_side
from orsikit.runtime import Predictor
from orsikit.scene import Reading

log = logging.getLogger(__name__)
Work = Callable[[Job], Prediction]

SMALL_BYTES = 8 << 20  # scenes up to this size run side by side; larger ones in turn, their blocks side by side
PICTURES = (".png", ".jpg", ".jpeg")


def predict_scenes(
    work: Work,
    sources: Sequence[Images],
    out: Path | str | None,
    predictor: Predictor,
    reading: Reading,
    output: Output,
    *,
    options: object,
    formats: Collection[str],
    previews: Collection[str] = PICTURES,
) -> Prediction | Predictions:
    """Check the outputs' names, then call `work` for each scene.

    Args:
        work: Predicts one scene and writes its files. It must pickle: a `partial` of a module's function.
        sources: For each date a file, an array, a folder or a list.
        out: A file for one scene, a folder for several, or None to keep the results in memory.
        predictor: The network that `work` uses.
        reading: How `work` reads.
        output: The shared flags.
        options: All else that shapes the result; its `repr` goes into the fingerprint.
        formats: The suffixes that `work` can write.
        previews: The suffixes of the previews that it can draw.
    """
    out, preview, zones = (Path(path).absolute() if path else None for path in (out, output.preview, output.zones))
    single = all(map(is_single, sources))
    suffix = output.format and f".{output.format.lstrip('.').lower()}"
    if single and out:
        if out.is_dir():
            raise OrsiError(f"{out} is a folder; for one scene, --out names a file ending in {', '.join(formats)}")
        suffix = out.suffix or out.name
        if suffix.lower() == ".shp" and not suffix.islower():  # GDAL would write to another name
            raise OrsiError(f"{out}: a Shapefile's suffix must be in lower case; end --out in .shp")
    elif out and out.suffix.lower() in formats and not out.is_dir():
        raise OrsiError(f"{out}: several scenes get a file each; give --out a folder, with --format {out.suffix[1:]}")
    if suffix and suffix.lower() not in formats:
        raise OrsiError(f"{out}: cannot write '{suffix}'; choose from {', '.join(formats)}")
    if single and preview and (preview.suffix.lower() not in previews or preview == out):
        raise OrsiError(f"{preview}: --preview takes a file of its own that ends in {', '.join(previews)}")
    compute = replace(predictor.compute, scheduler=None)
    key = fingerprint(predictor.key, compute, reading, *reading.files, options, suffix, zones, output.zone_name)
    output = replace(output, format=suffix, preview=preview, zones=zones)
    run = Job((), "", out, output, key, predictor.compute.scheduler)
    others = [predictor.source, *reading.files, *([zones] if zones else [])]
    if not single:
        return _predict_many(work, sources, run, predictor, others)
    images = tuple(map(as_image, sources))
    job = replace(run, images=images, name=images[0].stem if isinstance(images[0], Path) else "array")
    continued = output.resume and out is not None and bool(stopped_runs(out))  # what exists is then its own
    for path in filter(None, (out, preview, job.zones_table)):
        guard_output(path, inputs=[*job.inputs, *others], overwrite=output.overwrite or continued)
    _announce(predictor)
    if out is None:
        log.info("No --out was given, so the result is summed up but not saved")
    return _timed(work, job)


def _predict_many(
    work: Work, sources: Sequence[Images], run: Job, predictor: Predictor, others: list[Path]
) -> Predictions:
    if run.out is None and any(isinstance(source, str | Path) for source in sources):
        raise OrsiError(f"{sources[0]} is a folder; name a folder for the results with --out")
    scenes, failures = find_scenes(sources)
    jobs = [run.in_folder(images, name) for name, images in scenes.items()]
    journal = run.out and _Journal(run.out, run.key, run.output.resume)
    inputs = [*{file.parent for job in jobs for file in job.inputs}, *others]
    for folder in map(Path, filter(None, (run.out, run.output.preview))):
        if folder.is_file():
            raise OrsiError(f"{folder} is a file; the results of several scenes need a folder")
        guard_output(folder, inputs=inputs, overwrite=run.output.overwrite or bool(journal and journal.continued))
    _announce(predictor)
    results = {job.name: Prediction(summary) for job in jobs if journal and (summary := journal.finished(job))}
    if results:
        log.info("Continuing after %d of %d scenes", len(results), len(jobs))
    waiting = [job for job in jobs if job.name not in results]
    if journal:
        journal.start()
    with closing(_outcomes(work, waiting, predictor.batch + 1, run.scheduler)) as outcomes:  # type: ignore[type-var]
        for job, outcome in zip(
            tqdm(waiting, unit="scene", delay=2, mininterval=1, leave=False), outcomes, strict=True
        ):
            if isinstance(outcome, str):
                failures.append(outcome)
                continue
            results[job.name] = outcome
            if journal:
                journal.add(job, outcome.summary)
    if journal and not failures:
        journal.clear()
    return Predictions([results[job.name] for job in jobs if job.name in results], failures, run.out)


def _outcomes(work: Work, jobs: list[Job], threads: int, scheduler: str | None) -> Iterator[Prediction | str]:
    for small, group in groupby(jobs, _is_small):
        if small:
            yield from side_by_side(
                partial(_tried, work), (replace(job, scheduler=None) for job in group), threads, scheduler
            )
        else:
            yield from (_tried(work, job) for job in group)


def _is_small(job: Job) -> bool:
    if any(file.suffix.lower() == ".vrt" for file in job.files):
        return False
    arrays = sum(image.nbytes for image in job.images if not isinstance(image, Path))
    return arrays + sum(file.stat().st_size for file in job.files if file.is_file()) <= SMALL_BYTES


def _tried(work: Work, job: Job) -> Prediction | str:
    """The result, without its data where a file holds that, or why there is none."""
    try:
        result = _timed(work, job)
    except (OrsiError, PermissionError) as error:
        return str(error) if job.name in str(error) else f"{job.name}: {error}"
    return replace(result, data=None) if job.out else result


def _timed(work: Work, job: Job) -> Prediction:
    start = time.perf_counter()
    result = work(job)
    summary = replace(result.summary, seconds=time.perf_counter() - start, network_seconds=job.network.seconds)
    return replace(result, summary=summary)


def _announce(predictor: Predictor) -> None:
    info = predictor.info
    log.info("Model: %s%s", info.model, f", trained on {info.trained_on}" if info.trained_on else "")


class _Journal:
    """The scenes that a run over a folder has finished, a line of JSON each."""

    def __init__(self, out: Path, key: str, resume: bool) -> None:
        self._file = state_folder(out / "scenes", key, resume) / "finished.jsonl"
        self.continued = self._file.exists()
        lines = self._file.read_bytes().split(b"\n") if self.continued else []
        self._lines = lines[:-1]  # the last is empty, or was cut short
        self._summaries = dict(map(json.loads, self._lines))

    def finished(self, job: Job) -> Summary | None:
        """The summary of a scene whose inputs are unchanged and whose files are still there."""
        values = self._summaries.get(self._key(job))
        return Summary(**values) if values and job.files and all(Path(f).exists() for f in values["files"]) else None

    def start(self) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._file.open("ab") as file:
            file.truncate(sum(len(line) + 1 for line in self._lines))

    def add(self, job: Job, summary: Summary) -> None:
        with self._file.open("ab") as file:
            file.write(json.dumps([self._key(job), asdict(summary)]).encode() + b"\n")

    def clear(self) -> None:
        shutil.rmtree(self._file.parent)

    @staticmethod
    def _key(job: Job) -> str:
        return fingerprint(job.name, str(job.output.preview), *job.files)
