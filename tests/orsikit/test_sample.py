import numpy as np

from orsikit.dataset import open_dataset
from orsikit.masks import read_mask
from orsikit.sample import sample_folder
from orsikit.sample.landscape import Landscape
from orsikit.scene import open_scene, read_image


def test_the_seed_settles_the_picture():
    first, again, other = (
        Landscape.town(128, np.random.default_rng(seed), coast=True).picture(1) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_saliency_sample_opens():
    dataset = open_dataset(sample_folder() / "sod", "sod")
    assert (len(dataset.train), len(dataset.val), dataset.gsd, dataset.notes) == (40, 8, (0.5, 0.5), [])
    assert all(dataset.read_label(sample).any() for sample in dataset.train)


def test_the_change_sample_has_incomplete_training_labels():
    dataset = open_dataset(sample_folder() / "changedet", "changedet")
    assert (len(dataset.train), len(dataset.val), dataset.notes) == (24, 8, [])
    labels = np.stack([dataset.read_label(sample) for sample in dataset.train])
    folder = sample_folder() / "complete-labels"
    complete = np.stack([read_mask(folder / sample.label.name, dataset.encoding) for sample in dataset.train])
    assert (labels <= complete).all()
    assert 0.6 < labels.sum() / complete.sum() < 0.85
    before, after = (np.stack([read_image(sample.images[date])[0] for sample in dataset.train]) for date in (0, 1))
    difference = np.abs(after.astype(int) - before).mean(axis=3)
    assert difference[complete > 0].mean() > 1.5 * difference[complete == 0].mean()


def test_the_detection_sample_has_all_classes_in_both_splits():
    for split in ("train", "val"):
        files = (sample_folder() / "detection" / split / "labelTxt").iterdir()
        lines = [line for file in files for line in file.read_text(encoding="utf-8").splitlines()[2:]]
        assert {line.split()[8] for line in lines} == {"vehicle", "ship", "building"}
    with open_scene(sample_folder() / "scene-after.tif") as scene:
        assert (scene.grid.shape, scene.grid.gsd) == ((768, 768), (0.5, 0.5))
