"""Training decodes each file once, and a later run reuses that only while it is right."""

import gzip
import itertools
import os
import pickle
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from PIL import ImageFile

from changedet.job import ChangeJob
from changedet.train import train
from orsikit.errors import OrsiError
from orsikit.masks import MaskOptions
from orsikit.training import Recipe, Training, cache
from orsikit.training.cache import open_data
from orsikit.training.store import Decoder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORSIKIT_CACHE", str(tmp_path / "cache"))


def pairs(root, suffix=".bmp"):
    rng = np.random.default_rng(0)
    for index in range(6):
        label = np.zeros((64, 64), np.uint8)
        label[index : index + 20, 10:30] = 255
        for folder in ("A", "B", "label"):
            (root / folder).mkdir(parents=True, exist_ok=True)
            picture = label if folder == "label" else rng.integers(20, 230, (64, 64, 3), np.uint8)
            cv2.imwrite(root / folder / f"{'abcdef'[index]}{suffix}", picture)
    return Recipe("fc-ef", size=64, data=str(root))


def arrays(recipe):
    with open_data(ChangeJob(), recipe) as source:
        decoded = source.decode(source.dataset.train, "train", training=True)
        return {sample.name: np.concatenate([sample.planes(), sample.mask()[None]]) for sample in decoded}


def same(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_each_file_is_decoded_once_and_a_second_run_decodes_none(suffix, tmp_path, monkeypatch):
    recipe, decoded = pairs(tmp_path / "data", suffix), Counter()

    def counting(function, name):
        def counted(self, *arguments, **flags):
            decoded.update(filter(None, [name(self)]))
            return function(self, *arguments, **flags)

        return counted

    load, read = ImageFile.ImageFile.load, rasterio.io.DatasetReader.read
    monkeypatch.setattr(ImageFile.ImageFile, "load", counting(load, lambda image: image.tile and image.filename))
    monkeypatch.setattr(rasterio.io.DatasetReader, "read", counting(read, lambda file: file.name))
    for seed in (0, 1):
        train(
            data=recipe.data,
            out=tmp_path / f"run-{seed}",
            options=Training(model="fc-ef", seed=seed, size=64, epochs=1),
        )
        assert list(decoded.values()) == [1] * 18


@pytest.mark.parametrize("change", ["image", "label", "removed", "bands", "masks", "share", "cache file", "index"])
def test_whatever_changes_the_result_is_that_of_a_fresh_cache(change, tmp_path, monkeypatch):
    recipe = pairs(root := tmp_path / "data")
    before = arrays(recipe)
    name = f"{min(before)}.bmp"
    if change in ("image", "label"):  # under the same size and time
        status = (file := root / ("label" if change == "label" else "B") / name).stat()
        cv2.imwrite(file, cv2.imread(file, cv2.IMREAD_UNCHANGED)[::-1])
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    for file in root.glob(f"*/{name}") if change == "removed" else ():
        file.unlink()
    for file in (tmp_path / "cache").rglob({"cache file": "*.npy", "index": "index"}.get(change, "nothing")):
        file.write_bytes(file.read_bytes()[:-900] + bytes([7] * 900))
    settings = {"bands": {"bands": (3, 2, 1)}, "share": {"val_share": 0.5}}
    settings["masks"] = {"masks": MaskOptions(background="255")}
    recipe = replace(recipe, **settings.get(change, {}))
    after = arrays(recipe)
    assert same(before, after) == (change in ("cache file", "index"))
    monkeypatch.setenv("ORSIKIT_CACHE", str(tmp_path / "fresh"))
    assert same(after, arrays(recipe))


def test_an_edited_labelmap_is_read_anew(tmp_path):
    recipe = pairs(root := tmp_path / "data")
    (root / "label").rename(root / "SegmentationClass")
    for name in ("roof", "pond"):
        (root / "labelmap.txt").write_text(f"background:0,0,0::\n{name}:255,255,255::\n")
        with open_data(ChangeJob(), recipe) as source:
            assert source.dataset.classes == ("background", name)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_band_files_are_decoded_anew_when_their_products_metadata_changes(tmp_path):
    rng, root, entries = np.random.default_rng(0), tmp_path / "data", set()
    for city in ("lyon", "oslo"):
        for date, band in itertools.product(("imgs_1", "imgs_2"), (2, 3, 4)):
            (root / city / date).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(root / city / date / f"LC08_B{band}.tif", rng.integers(8000, 20000, (64, 64), np.uint16))
        cv2.imwrite(root / city / "cm.png", np.tri(64, dtype=np.uint8) * 255)
    for offset in (0, -0.2, 0):
        text = f"REFLECTANCE_MULT_BAND_2 = 2e-5\nREFLECTANCE_ADD_BAND_2 = {offset}\n"
        (root / "lyon/imgs_1/LC08_MTL.txt").write_text(text)
        with open_data(ChangeJob(), Recipe("fc-ef", size=64, data=str(root), val_share=0)) as source:
            assert [one.shape for one in source.decode(source.dataset.train, "train", training=True)] == [
                (6, 64, 64)
            ] * 2
            entries.add(source.folder)
    assert len(entries) == 2


def test_the_users_own_folders_beside_the_entries_stay(tmp_path):
    (notes := tmp_path / "cache/training/survey/notes.txt").parent.mkdir(parents=True)
    notes.touch()
    arrays(pairs(tmp_path / "data"))
    assert notes.exists()


def test_files_that_change_while_they_are_read_are_not_remembered(tmp_path):
    with open_data(ChangeJob(), pairs(tmp_path / "data")) as source:
        cv2.imwrite(source.dataset.train[0].images[0], np.full((64, 64, 3), 99, np.uint8))
        with pytest.raises(OrsiError, match="changed while it was being read"):
            source.decode(source.dataset.train, "train", training=True)


def test_the_least_recently_used_entry_goes_but_not_one_in_use(tmp_path, monkeypatch):
    held, old, new = (pairs(tmp_path / name) for name in ("held", "old", "new"))
    monkeypatch.setattr(cache, "KEPT_BYTES", 200_000)  # one entry
    with open_data(ChangeJob(), held) as source:
        first, *_ = source.decode(source.dataset.train, "train", training=True)
        arrays(old)
        arrays(new)
        assert first.is_intact()
        monkeypatch.delattr(Decoder, "decode")
        arrays(new)
        with pytest.raises(AttributeError, match="decode"):
            arrays(old)


def test_the_cache_runs_no_code(tmp_path):
    class Deletes:
        def __reduce__(self):
            return os.remove, (str(tmp_path / "mine"),)

    (tmp_path / "mine").touch()
    before = arrays(recipe := pairs(tmp_path / "data"))
    indexes = [file for name in ("index", "dataset") for file in (tmp_path / "cache").rglob(name)]
    for file in indexes:
        file.write_bytes(gzip.compress(pickle.dumps(Deletes())))
    assert len(indexes) == 2 and same(before, arrays(recipe))
    assert (tmp_path / "mine").exists()
