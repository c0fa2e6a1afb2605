"""Checked and decoded data sets, kept from one run to the next.

An entry is named after all that decides it: the bytes of each file that is read, the settings, and the code.
"""

import dataclasses
import gzip
import io
import os
import pickle
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import PIL
import rasterio
from filelock import FileLock, Timeout

from orsikit.config import task_spec
from orsikit.dataset import Dataset, Sample, open_dataset, survey
from orsikit.dataset.descriptions import find_dataset
from orsikit.dataset.layout import read_layout
from orsikit.errors import OrsiError
from orsikit.files import atomic, cache_folder, content_fingerprint, fingerprint
from orsikit.masks.voc import labelmap_of
from orsikit.sample import sample_folder
from orsikit.scene.storage import open_storage
from orsikit.training.job import TrainingJob
from orsikit.training.recipe import Recipe
from orsikit.training.store import Decoded, Decoder

T = TypeVar("T")

KEPT_BYTES = 20 * 10**9  # over all entries that no run is using
ENTRY = re.compile(r"[0-9a-f]{20}")  # `ORSIKIT_CACHE` may name a folder with a `training` of the user's own
PLAIN_TYPES = ("PosixPath", "WindowsPath", "Window", "dtype", "_frombuffer", "ndarray", "_reconstruct", "scalar")


@dataclasses.dataclass(frozen=True)
class CachedData:
    """A recipe's data set, with what takes decoding to tell. `verify` raises if its files have changed since."""

    job: TrainingJob
    recipe: Recipe
    folder: Path
    dataset: Dataset
    survey: str
    file_layout: str
    verify: Callable[[], None]

    def decode(self, samples: Sequence[Sample], name: str, *, training: bool) -> list[Decoded]:
        """Decode samples, unless an earlier run has.

        Args:
            samples: The data set's, or unlabelled images from elsewhere.
            name: Of their split, for the progress bar.
            training: Whether masks are resized with their images.

        Returns:
            The samples, whose arrays stay on disk until `open_data` is left.
        """
        reading = self.dataset.reading(self.recipe.bands, self.recipe.stretch)
        decoder = Decoder(self.job, self.dataset, reading, self.recipe.size)
        foreign = [image for sample in samples if not sample.label for image in sample.images]
        content, verify = _watch(foreign)
        folder = self.folder / fingerprint(samples, content, reading, self.job.resizes and decoder.size, training)

        def make() -> list[Decoded]:
            try:
                decoded = decoder.decode(samples, folder / name, training=training)
            except BaseException:  # a part is of no use, and may be what fills the disk
                shutil.rmtree(folder / name, ignore_errors=True)
                raise
            verify()
            self.verify()
            return decoded

        return _remembered(folder / "index", make, lambda decoded: all(sample.is_intact() for sample in decoded))


@contextmanager
def open_data(job: TrainingJob, recipe: Recipe) -> Iterator[CachedData]:
    """Open the recipe's data set. Its splits do not depend on the seed, so runs of several seeds can be compared.

    Args:
        job: The task.
        recipe: Names the data, and says how to read and split it.

    Yields:
        The data, which no other run deletes meanwhile.
    """
    task = job.zoo.task
    data, shares = recipe.data or sample_folder() / task, (recipe.val_share, recipe.test_share)
    root, description = find_dataset(data, task)
    layout = read_layout(root, task_spec(task), description)
    files = [file for split in layout.samples.values() for one in split for file in (*one.images, *one.labels)]
    labelmaps = filter(None, map(labelmap_of, dict.fromkeys(file.parent for file in files)))
    content, verify = _watch([*files, *layout.originals.values(), *labelmaps])

    def check() -> tuple[Dataset, str, str]:
        dataset = open_dataset(data, task, recipe.masks, val_share=shares[0], test_share=shares[1])
        checked = dataset, survey(dataset), dataset.file_layout
        verify()
        return checked

    cache = cache_folder("training")
    settings = (str(cache), str(root), description, layout, recipe.masks, shares)
    with _holding(cache / fingerprint(*settings, content, *_code(job))) as folder:
        yield CachedData(job, recipe, folder, *_remembered(folder / "dataset", check), verify)


def _watch(files: list[Path]) -> tuple[str, Callable[[], None]]:
    """The fingerprint of the files' content, and a check that it still holds, for whatever is stored under it."""
    files = [file for file in files if os.access(file, os.R_OK)]  # opening the data set names any other

    def stamps() -> list[tuple[int, int]]:
        return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files)]

    def verify() -> None:
        if stamps() != before:
            raise OrsiError(f"{os.path.commonpath(files)} changed while it was being read; run the command again")

    before = stamps()
    return fingerprint(content_fingerprint(files), *map(_band_set, filter(Path.is_dir, files))), verify


def _band_set(folder: Path) -> str | None:
    """What tells one version of a folder of band files from another. Their scaling is in the product's metadata."""
    with suppress(OrsiError), closing(open_storage(folder)) as storage:  # opening the data set names any fault
        return storage.identity
    return None


def _code(job: TrainingJob) -> list[object]:
    """Whatever might decode the same files otherwise."""
    modules = (sys.modules[name.partition(".")[0]] for name in (__name__, job.zoo.task))
    sources = [file for module in modules for folder in module.__path__ for file in sorted(Path(folder).rglob("*.py"))]
    return [type(job), *sources, rasterio.__gdal_version__, *(lib.__version__ for lib in (cv2, np, PIL, rasterio))]


class _DataUnpickler(pickle.Unpickler):
    """Builds our dataclasses, paths and arrays and nothing else, so that a shared cache cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if module in sys.modules and package in ("orsikit", "pathlib", "numpy", "rasterio"):
            found = super().find_class(module, name)
            if name in PLAIN_TYPES or (package == "orsikit" and dataclasses.is_dataclass(found)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name}")


def _remembered(path: Path, make: Callable[[], T], intact: Callable[[T], bool] = bool) -> T:
    """What `path` holds if that is `intact`, else what `make` gives. Of runs that start together, one makes it."""
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
            whole = gzip.decompress(path.read_bytes())  # for its checksum
            if intact(value := _DataUnpickler(io.BytesIO(whole)).load()):
                return value
        value = make()
        with atomic(path) as scratch:
            scratch.write_bytes(gzip.compress(pickle.dumps(value), 0))
        return value


@contextmanager
def _holding(entry: Path) -> Iterator[Path]:
    """Mark an entry as in use. Afterwards, delete the least recently used ones beyond `KEPT_BYTES`."""
    everything, mark = FileLock(entry.parent / "lock"), entry / f"{secrets.token_hex(8)}.user"
    with everything:
        entry.mkdir(exist_ok=True)
        user = FileLock(mark).acquire()
    try:
        with user:
            yield entry
    finally:
        with everything:
            mark.unlink(missing_ok=True)  # which also makes it the most recently used
            _evict(entry.parent)


def _evict(cache: Path) -> None:
    total, entries = 0, [path for path in cache.iterdir() if ENTRY.fullmatch(path.name)]
    for entry in sorted(entries, key=lambda folder: -folder.stat().st_mtime_ns):
        with suppress(Timeout, OSError):
            for mark in entry.glob("*.user"):
                with FileLock(mark, blocking=False):
                    pass
            size = sum(file.stat().st_size for file in entry.rglob("*.npy"))
            if not size or total + size > KEPT_BYTES:
                shutil.rmtree(entry)
            else:
                total += size
