"""Fill a data set: check it, work through the windows that are not done yet, and write the new data set."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from changedet.filling.decide import Verdict
from changedet.filling.labels import (
    describe_labels,
    original_of,
    paint,
    read_ids,
    read_label,
    stored_values,
    write_label,
)
from changedet.filling.options import Filling
from changedet.filling.result import FillResult, report
from changedet.filling.sam import find_weights
from changedet.filling.scorers import BUNDLED
from changedet.filling.store import FILE_NAME, Settings, Store, open_store
from changedet.filling.windows import frame_regions
from changedet.filling.work import Piece, Worker, opened_pair
from orsikit.cluster import spread
from orsikit.dataset import Dataset, Sample, descriptions, open_dataset
from orsikit.dataset.layout import Layout, read_layout
from orsikit.errors import OrsiError
from orsikit.files import fingerprint, guard_output
from orsikit.masks import MaskOptions
from orsikit.scene import Reading
from orsikit.scene.storage import MAX_WHOLE_PIXELS, grid_of

log = logging.getLogger(__name__)


def fill(data: Path | str, out: Path, options: Filling, masks: MaskOptions) -> FillResult:
    """See `changedet.fill_labels.fill_labels`."""
    dataset = open_dataset(data, "changedet", masks, val_share=0)
    layout = read_layout(dataset.root.resolve(), "changedet", dataset.description)  # whole scenes, and none left out
    files = _label_files(dataset.root.resolve(), layout)
    wanted = {sample.label for split in options.splits for sample in layout.samples[split]}
    chosen = {file: sample for file, sample in files.items() if sample.label in wanted}
    if not chosen:
        raise OrsiError(f"{dataset.root}: no labels in {' or '.join(options.splits)}; choose other --splits")
    sources = [path for sample in files.values() for path in (*sample.images, *sample.labels)]
    _guard(out, dataset.root, sources, files, options)
    log.info("%s: filling %d of %d labels (%s)", dataset.title, len(chosen), len(files), dataset.encoding)

    weights, reading = find_weights(options.weights), Reading(bands=options.bands or dataset.bands)
    inputs = fingerprint(
        *sources, *chosen, dataset.encoding, reading, options.method, options.propose, weights, BUNDLED.read_bytes()
    )
    worker = Worker(inputs, dataset.encoding, reading, options.method, options.propose, weights, options.device)
    settings = Settings(inputs, list(dataset.classes), stored_values(dataset.encoding), list(files), options.threshold)
    with open_store(out) as store:
        _begin(out, store, settings, options)
        _find_changes(store, worker, chosen, options.scheduler)
        result, by_file = report(out, store, settings)
        _write_data_set(out, dataset, layout, files, by_file, settings.values)
        store.keep_settings(replace(settings, finished=True))
    return result


def _label_files(root: Path, layout: Layout) -> dict[str, Sample]:
    """Each labelled sample by its label's path in the output: PNG, or GeoTIFF where it needs to be."""
    files = {}
    for sample in (sample for split in layout.samples.values() for sample in split if sample.label):
        label = sample.labels[0]
        if not label.is_relative_to(root) or ".." in label.parts:
            raise OrsiError(f"{label}: the labels lie outside {root}; give a folder that holds them")
        grid = grid_of(label)
        suffixes = (".tif", ".tiff") if grid.georeferenced or math.prod(grid.shape) > MAX_WHOLE_PIXELS else (".png",)
        path = label if label.suffix.lower() in suffixes else label.with_suffix(suffixes[0])
        files[path.relative_to(root).as_posix()] = sample
    return files


def _guard(out: Path, root: Path, sources: Sequence[Path], files: Mapping[str, Sample], options: Filling) -> None:
    read = {folder.resolve() for folder in (root, *{path.parent for path in sources})}
    written = {out, *((out / path).parent for file in files for path in (file, original_of(file)))}
    for folder in read:
        if any(place.resolve().is_relative_to(folder) for place in written):
            raise OrsiError(f"{out}: the output would lie in the source {folder}; choose an --out outside it")
    guard_output(out, inputs=read, overwrite=options.overwrite or (out / FILE_NAME).is_file())


def _begin(out: Path, store: Store, settings: Settings, options: Filling) -> None:
    """Continue the run that is in `out`, or with `overwrite` remove what it wrote."""
    if (earlier := store.settings) and options.overwrite:
        for file in earlier.files:
            for path in (out / file, out / original_of(file)):
                if path.resolve().is_relative_to(out.resolve()):
                    path.unlink(missing_ok=True)
        store.clear()
    elif earlier and earlier.inputs != settings.inputs and (earlier.finished or store.done()):
        raise OrsiError(f"{out} holds a run on other files or options; choose another --out, or pass --overwrite")
    elif earlier and earlier.finished and not options.resume:
        raise OrsiError(
            f"{out} already holds this run; pass --resume to write it again without SAM, or --overwrite to start anew"
        )
    store.keep_settings(settings)
    (out / descriptions.FILE_NAME).unlink(missing_ok=True)  # without it, a half-written folder is no data set


def _find_changes(store: Store, worker: Worker, chosen: Mapping[str, Sample], scheduler: str | None) -> None:
    def framed() -> Iterator[Piece]:
        for file, sample in tqdm(chosen.items(), "Finding regions", leave=False, delay=1, disable=None):
            yield from (
                Piece(file, sample, frame) for frame in frame_regions(read_label(sample, worker.encoding), file)
            )

    pieces, done = list(framed()), store.done()
    if done:
        log.info("Continuing: %d of %d windows are done", len(done), len(pieces))
    results = spread(worker, [piece for piece in pieces if piece.key not in done], scheduler)
    try:
        for key, changes in tqdm(results, "Filling", len(pieces), initial=len(done), unit="window", mininterval=1):
            store.keep_window(key, changes)
    finally:
        opened_pair.cache_clear()


def _write_data_set(
    out: Path,
    dataset: Dataset,
    layout: Layout,
    files: Mapping[str, Sample],
    by_file: Mapping[str, Sequence[Verdict]],
    values: Sequence[int],
) -> None:
    for file, sample in tqdm(files.items(), "Writing labels", leave=False, delay=1, disable=None):
        ids, grid = read_label(sample, dataset.encoding), grid_of(sample.labels[0])
        first = layout.originals.get(sample.labels[0])  # where the source is itself a filled data set
        write_label(out / original_of(file), read_ids(first, dataset.encoding) if first else ids, grid, values)
        paint(ids, by_file.get(file, ()))
        write_label(out / file, ids, grid, values)
    describe_labels(out, dataset, "filled", values)
