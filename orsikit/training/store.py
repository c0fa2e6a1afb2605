"""Samples decoded once to disk, so that a crop costs a few pages of a mapped file and memory stays small."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from orsikit.dataset import Dataset, Sample
from orsikit.errors import OrsiError, collecting, raise_all
from orsikit.masks import IGNORE
from orsikit.parallel import READER_THREADS, parallel_map
from orsikit.scene import Reading, read_image
from orsikit.scene.resample import resize
from orsikit.training.job import TrainingJob

MAPPED_FROM = 512 * 512  # pixels; a sample up to this size is read whole, which is quicker than mapping it
CENTRES = 256  # foreground pixels remembered for each sample, for crops that aim at one


@dataclass(frozen=True)
class Decoded:
    """One sample on disk.

    Attributes:
        name: The sample's.
        stem: Where its arrays lie.
        shape: Channels, height and width of its pixels.
        centres: Some foreground pixels, as x and y.
        checksum: Of its mask.
        pixel_checksum: Of its pixels.
        side: The longer side of the image before any resizing.
    """

    name: str
    stem: Path
    shape: tuple[int, ...]
    centres: np.ndarray
    checksum: int = 0
    pixel_checksum: int = 0
    side: int = 0

    def planes(self) -> np.ndarray:
        """uint8 C x H x W."""
        return self._load("pixels")

    def mask(self) -> np.ndarray:
        """Class ids, IGNORE where the label or the imagery has no value."""
        return self._load("mask")

    def is_intact(self) -> bool:
        """Whether its files still hold what was written."""
        return (_checksum(self.mask()), _checksum(self.planes())) == (self.checksum, self.pixel_checksum)

    def _load(self, part: str) -> np.ndarray:
        return np.load(f"{self.stem}-{part}.npy", "r" if self.shape[1] * self.shape[2] > MAPPED_FROM else None)


@dataclass(frozen=True)
class Decoder:
    """Reads a data set's samples for a job. Where the job sees whole images they are resized to `size`."""

    job: TrainingJob
    dataset: Dataset
    reading: Reading
    size: int

    def decode(self, samples: Sequence[Sample], folder: Path, *, training: bool) -> list[Decoded]:
        """Decode samples to disk.

        Args:
            samples: What to read. Every problem among them is reported in one error.
            folder: Takes their arrays.
            training: Whether masks are resized with their images. Scores are taken at a mask's own size.

        Returns:
            The samples, in the same order.
        """
        folder.mkdir(parents=True, exist_ok=True)
        scenes = defaultdict(list)
        for index, sample in enumerate(samples):
            scenes[sample.images].append((index, sample))
        done: dict[int, Decoded] = {}
        problems: list[str] = []

        def work(group: list[tuple[int, Sample]]) -> None:
            with collecting(problems):
                for (index, sample), read in zip(group, self._read([sample for _, sample in group]), strict=True):
                    done[index] = self._write(sample, *read, folder / str(index), training)
                    bar.update()

        with tqdm(total=len(samples), desc=f"Reading {folder.name}", leave=False, disable=None) as bar:
            list(parallel_map(work, scenes.values(), READER_THREADS))
        raise_all(sorted(problems))
        return [done[index] for index in range(len(samples))]

    def _read(self, group: list[Sample]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Pixels and validity of samples that share their image files."""
        images = group[0].images
        if self.dataset.prepared and group[0].label:  # stretched and matched as whole scenes already
            pixels, valid = zip(*(read_image(path, self.reading) for path in images), strict=True)
            yield np.dstack(pixels), np.all(valid, axis=0)
        elif group[0].window is None:
            yield self.job.read(images, self.reading)
        else:
            with self.job.open(images, self.reading) as source:
                yield from (source.read(sample.window) for sample in group)

    def _write(self, sample: Sample, pixels: np.ndarray, valid: np.ndarray, stem: Path, training: bool) -> Decoded:
        mask = self.dataset.read_label(sample) if sample.label else np.full(valid.shape, IGNORE, np.uint8)
        if mask.shape != valid.shape:
            raise OrsiError(f"{sample.label} has shape {mask.shape}, its imagery {valid.shape}; run prepare on them")
        mask = np.where(valid, mask, np.uint8(IGNORE))
        if self.job.resizes:
            pixels = resize(pixels, self.size, self.size)
            if training:
                mask = cv2.resize(mask, (self.size, self.size), interpolation=cv2.INTER_NEAREST_EXACT)
        planes = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1))
        try:
            np.save(f"{stem}-pixels.npy", planes)
            np.save(f"{stem}-mask.npy", mask)
        except OSError as error:  # not an OrsiError, which would be collected for each sample in turn
            raise OSError(
                f"{stem.parent}: cannot store the decoded images ({error}); free some disk space, or set ORSIKIT_CACHE"
            ) from error
        found = np.flatnonzero((mask != 0) & (mask != IGNORE))
        rows, columns = np.unravel_index(found[:: len(found) // CENTRES + 1], mask.shape)
        centres, side = np.column_stack([columns, rows]), max(valid.shape)
        return Decoded(sample.name, stem, planes.shape, centres, _checksum(mask), _checksum(planes), side)


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)
