"""Check scenes and labels, then write their tiles and the description that training reads."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import get_args

import numpy as np
from rasterio.windows import Window, subdivide
from tqdm import tqdm

from orsikit.config import Task, TaskSpec, task_spec
from orsikit.dataset import Dataset, open_dataset, survey
from orsikit.dataset.checks import inspect_image, stack_thumbnails
from orsikit.dataset.descriptions import FILE_NAME, Description, write_description
from orsikit.dataset.files import drawn_only, list_labels
from orsikit.errors import OrsiError, collecting, raise_all, refuse_unused
from orsikit.files import Contents, OutputFolder, claim_folder, protect_inputs
from orsikit.files.layers import is_vector, split_layer
from orsikit.listing import list_images, pair_files, unicode_name
from orsikit.masks import IGNORE, MaskOptions
from orsikit.masks.labelme import is_labelme
from orsikit.masks.stored import histogram
from orsikit.parallel import read_each
from orsikit.preparing.hint import training_hint
from orsikit.preparing.labels import LabelledScene, SceneLabels
from orsikit.preparing.options import Labelling
from orsikit.scene import Reading, Source, layout_of
from orsikit.scene.band_files import band_folder
from orsikit.scene.geotiff import write_tile
from orsikit.scene.regions import Polygons
from orsikit.splits.assignment import SPLITS, Splitting
from orsikit.splits.sources import LEFT_OUT
from orsikit.splits.splitter import MIN_TILE, Block, SourceImage, Splits, split_images
from orsikit.tiling import moved, tiles

Opener = Callable[[tuple[Path, ...]], Source]

FOLDERS = [folder for task in get_args(Task) for folder in task_spec(task).folders]  # one task may replace another's
CONTENTS = Contents(
    (FILE_NAME, *(f"{split}/{folder}/*.tif" for split in SPLITS for folder in FOLDERS)),
    signature=(FILE_NAME, r"\nprepared: true"),
)
COUNTED_SIDE = 2048  # labels are counted in windows of this side
HALF_GREY = 128  # what an ignored pixel holds, beneath the mask band, where labels are 0 and 255


@dataclass(frozen=True)
class Prepared:
    """The result of `prepare`: the data set as training will find it, and what was decided or left out on the way."""

    dataset: Dataset
    notes: list[str]

    def __str__(self) -> str:
        start = f"python -m {self.dataset.description.task}.train --data "
        hint = training_hint(start, self.dataset.root, has_val=bool(self.dataset.val))
        return "\n".join([survey(self.dataset), *(f"Source: {note}" for note in self.notes), hint])


@dataclass(frozen=True)
class Cutter:
    """Makes a training set with `open_source`, the reader that prediction uses. The other fields are `prepare`'s."""

    task: TaskSpec
    open_source: Opener
    tile: int
    overlap: int
    labelling: Labelling
    masks: MaskOptions
    splitting: Splitting
    reading: Reading

    def run(self, imagery: Sequence[Path], labels: Path, out: Path, overwrite: bool) -> Prepared:
        """Cut scenes and labels into tiles. Nothing is written before all is checked.

        Args:
            imagery: One scene, or a folder of them, for each date.
            labels: Their labels: a file or a folder.
            out: The folder for the data set.
            overwrite: Replace an earlier data set there.

        Returns:
            The data set as it opens from `out`, and notes for the user.
        """
        if self.tile < MIN_TILE or not 0 <= self.overlap < self.tile:
            raise OrsiError(
                f"--tile must be at least {MIN_TILE} and above --overlap, not {self.tile} with {self.overlap}"
            )
        refuse_unused("in prepare, which keeps the resolution", resample=self.reading.resample != "auto")
        inputs = [*imagery, labels, *self.labelling.areas, *self.reading.files]
        raise_all(
            [f"{path}: no such file or folder; check the path" for path in inputs if not split_layer(path)[0].exists()]
        )
        with claim_folder(out, CONTENTS, inputs=inputs, overwrite=overwrite) as folder:
            notes = self._cut(imagery, labels, folder)
        return Prepared(open_dataset(out, self.task.name, val_share=0), notes)

    def _cut(self, imagery: Sequence[Path], labels: Path, out: OutputFolder) -> list[str]:
        """Returns what was decided or left out."""
        problems, notes = list[str](), list[str]()
        scenes = self._check(imagery, labels, problems, notes)
        protect_inputs(out.path, [path for scene in scenes for path in (*scene.images, scene.labels)])
        with collecting(problems):
            found = SceneLabels(scenes, self.task, self.labelling, self.masks) if scenes else None
        raise_all(problems)
        if found is None:
            raise OrsiError(f"{imagery[0]}: no images; check the path")
        splits = self._split(scenes, found)
        unit = f"spatial blocks of {splits.side} px" if splits.side else "scenes"
        drawn = ", ".join(f"{splits.drawn.count(split)} {split}" for split in SPLITS if split in splits.drawn)
        notes = [*found.notes, *notes]
        if drawn:
            notes.append(f"split by {unit} with seed {self.splitting.seed}: {drawn}")
        if splits.overlapping:
            notes.append(f"{LEFT_OUT}: {splits.overlapping}")
        with self.open_source(scenes[0].images) as first:
            notes += [f"{scenes[0].name}: {note}" for note in first.notes]
        area = sum(scene.window.width * scene.window.height for scene in scenes)
        if (fraction := sum(block.weight for block in splits.blocks) / area) < 1:
            notes.append(f"{fraction:.1%} of the imagery is labelled, and the rest is ignored")
        if splits.tile < self.tile:
            notes.append(f"tiles are {splits.tile} px, as too little is labelled to split into tiles of {self.tile}")
        with out.replacing(FILE_NAME) as scratch:
            counts = self._write(scenes, splits, found, scratch)
        return [*notes, *(f"{count} {what}" for what, count in counts.items() if count)]

    def _split(self, scenes: Sequence[LabelledScene], labels: SceneLabels) -> Splits:
        def measure(index: int, windows: Sequence[Window | None]) -> Iterator[tuple[int, set[int]]]:
            with labels.open(scenes[index]) as read:
                for window in windows:
                    pixels = np.zeros(256, np.int64)
                    for piece in subdivide(window or scenes[index].window, COUNTED_SIDE, COUNTED_SIDE):
                        np.add.at(pixels, *histogram(read(piece)))
                    yield int(pixels[:IGNORE].sum()), set(np.flatnonzero(pixels).tolist()) - {0, IGNORE}

        images = [SourceImage(one.name, one.images[0], one.grid, one.window, one.thumbnail) for one in scenes]
        splits = split_images(images, measure, self.splitting, self.tile)
        if not any(block.classes for block in splits.blocks):
            raise OrsiError(
                f"{scenes[0].labels}: no foreground on the imagery ({labels.notes[0]}); check the file, and that "
                "--area covers the labelled objects too: it takes several files, the labels among them"
            )
        if (self.splitting.val and "val" not in splits.drawn) or (self.splitting.test and "test" not in splits.drawn):
            raise OrsiError(f"{scenes[0].labels}: too little is labelled to hold any out; label more")
        return splits

    def _check(
        self, imagery: Sequence[Path], labels: Path, problems: list[str], notes: list[str]
    ) -> list[LabelledScene]:
        """The scenes that open. What is wrong with the others goes into `problems`."""
        groups = [list_images(path) if path.is_dir() and not band_folder(path) else [path] for path in imagery]
        if labels.is_dir():
            count, found = len(groups[0]), list_labels(labels)
            groups = [*(drawn_only(images, found) for images in groups), found]
            if left := count - len(groups[0]):
                notes.append(f"{left} images have no label file and are left out")
        rows, unpaired = pair_files(*groups)
        if all(len(group) == 1 for group in groups):
            rows, unpaired = {groups[0][0].stem: tuple(group[0] for group in groups)}, []
        files = [path for row in rows.values() for path in row[: len(imagery)]]
        on_map = all(is_vector(path) and not is_labelme(path) for path in (groups[-1] if labels.is_dir() else [labels]))
        infos, scenes = read_each(partial(inspect_image, unwarped=on_map), files, "images", problems), []
        problems += unpaired
        for name, row in rows.items():
            images, label = row[: len(imagery)], row[-1] if labels.is_dir() else labels
            if all(path in infos for path in images):
                with collecting(problems), self.open_source(images) as source:
                    grid, extent = source.grid, source.extent
                    window = Window(-extent.col_off, -extent.row_off, grid.width, grid.height)
                    whole, small = grid.crop(extent), stack_thumbnails(images, infos)
                    scenes.append(LabelledScene(unicode_name(name), images, label, whole, window, small))
        return scenes

    def _write(
        self, scenes: Sequence[LabelledScene], splits: Splits, labels: SceneLabels, folder: Path
    ) -> Counter[str]:
        *dates, label_folder = self.task.folders
        values = [0, 255] if len(labels.classes) == 2 else list(range(len(labels.classes)))
        ignored = HALF_GREY if len(values) == 2 else IGNORE
        stored = np.array(values + [ignored] * (256 - len(values)), np.uint8)
        counts, learnable = Counter[str](), False
        for index, blocks in groupby(tqdm(splits.blocks, "Cutting", unit="part", disable=None), attrgetter("image")):
            scene = scenes[index]
            with self.open_source(scene.images) as source, labels.open(scene) as read_label:
                for block, area, window in self._tiles(blocks, scene.window, splits.tile):
                    ids, grid = read_label(window), scene.grid.crop(window)
                    if block.split != "train":  # a last tile is moved back over its neighbour: score that strip once
                        ids[: (area.row_off - window.row_off) % splits.tile] = IGNORE
                        ids[:, : (area.col_off - window.col_off) % splits.tile] = IGNORE
                    if (ids != IGNORE).any():
                        pixels, valid = source.read(moved(window, source.extent))
                        held_out = np.array(block.held_out)
                        if len(held_out) and (lost := Polygons(held_out, scene.grid).covers(grid)).any():
                            pixels[lost], valid = 0, valid & ~lost
                            counts["tiles lose ground that another scene has in a held-out split"] += 1
                        ids[~valid] = IGNORE
                    if (ids == IGNORE).all():
                        counts["tiles are unlabelled or nodata, and are left out"] += 1
                        continue
                    learnable |= block.split == "train" and bool(((ids > 0) & (ids != IGNORE)).any())
                    name = f"{scene.name}_{window.row_off}_{window.col_off}.tif"
                    for date, bands in zip(dates, np.dsplit(pixels, len(dates)), strict=True):
                        write_tile(folder / block.split / date / name, bands, grid, valid)
                    write_tile(folder / block.split / label_folder / name, stored[ids], grid, ids != IGNORE)
        if not learnable:
            raise OrsiError(f"{scene.labels}: no foreground lies on valid pixels for training; check it and --mask")
        steps = [round(step, 4) for scene in scenes for step in scene.grid.gsd or ()]
        description = Description(
            title=", ".join(scene.name for scene in scenes[:3]),
            task=self.task.name,
            classes=labels.classes,
            gsd=(min(steps), max(steps)) if steps else None,
            masks=MaskOptions(class_values=tuple(values), ignore_value=(ignored,)),
            prepared=True,
            bands=None if bands.shape[2] == 3 else tuple(range(1, bands.shape[2] + 1)),
            band_order=self.reading.bands,
            stretch=self.reading.stretch,
            file_layout=layout_of(scenes[0].images[0]),
        )
        write_description(folder, description)
        return counts

    def _tiles(self, blocks: Iterable[Block], whole: Window, tile: int) -> Iterator[tuple[Block, Window, Window]]:
        """Each tile's block, the block's window and the tile's."""
        for block in blocks:
            area, overlap = block.window or whole, self.overlap * tile // self.tile if block.split == "train" else 0
            yield from ((block, area, moved(at, area)) for at in tiles(area.width, area.height, tile, overlap))
