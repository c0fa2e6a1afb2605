"""Learning from a teacher, mixing crops, and what keeps a run sound on other hardware."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from changedet.job import ChangeJob
from changedet.loss import change_loss
from changedet.weights import ZOO as CHANGE
from orsikit.errors import OrsiError
from orsikit.masks import IGNORE, MaskOptions
from orsikit.nn.losses import targets
from orsikit.training import Recipe, Training
from orsikit.training.batches import Batches
from orsikit.training.settings import resolve_settings
from orsikit.training.store import Decoded
from orsikit.weights.model_info import ModelInfo
from sod.loss import saliency_loss
from sod.weights import ZOO as SALIENCY

from .test_training import MODELS, TRAIN, before_step, both, draw, options

ZOOS = {"sod": SALIENCY, "changedet": CHANGE}


def recipe_file(folder, task, **keys):
    lines = [f"{key}: {value}" for key, value in {"model": f"'{MODELS[task]}'", **keys}.items()]
    (folder / "recipe.yaml").write_text("\n".join(lines), encoding="utf-8")
    return folder / "recipe.yaml"


def flat_samples(folder, values):
    """Pairs of one band in which the earlier date, the later date less 100, and the mask all hold one value."""
    for value in values:
        np.save(folder / f"{value}-pixels.npy", np.uint8([value, value + 100])[:, None, None] * np.ones((64, 64), "u1"))
        np.save(folder / f"{value}-mask.npy", np.full((64, 64), value, np.uint8))
    return [Decoded(str(value), folder / str(value), (2, 64, 64), np.zeros((0, 2))) for value in values]


def test_a_teacher_shares_the_truth_with_a_label_and_stands_in_for_a_missing_one():
    mask = torch.tensor([[[1, 0, IGNORE]]], dtype=torch.uint8)
    truth, known = targets(mask, 1, torch.full((1, 1, 1, 3), 0.4), teacher_weight=0.25)
    assert truth.flatten().tolist() == pytest.approx([0.85, 0.1, 0.4])
    assert known.all()


@pytest.mark.parametrize(
    "loss",
    [lambda logits, mask, taught: saliency_loss([logits], mask, 1, 1, taught), lambda x, m, t: change_loss([x], m, t)],
)
def test_a_teachers_faint_doubt_is_not_blown_up(loss):
    mask, taught = torch.full((1, 32, 32), IGNORE, dtype=torch.uint8), torch.full((1, 1, 32, 32), 0.1)
    guesses = [0.02, 0.1, 0.3, 0.9]
    assert min(guesses, key=lambda guess: loss(torch.full_like(taught, guess).logit(), mask, taught)) == 0.1


@both
def test_a_student_learns_from_unlabelled_images_alone(task, tmp_path, monkeypatch):
    class Brightness(torch.nn.Module):
        def forward(self, pixels):
            return 40 * (pixels[:, -1:] - 0.7)

    data = draw(tmp_path / "data", task)
    folders = [shutil.copytree(path, tmp_path / path.name) for path in sorted(data.glob("train/[ABi]*"))]
    for label in data.glob("train/[lm]*/*.png"):  # whoever learned from these would mark the background
        cv2.imwrite(label, np.pad(np.full((60, 60), 255, np.uint8), 2) - cv2.imread(label, 0) // 255 * 255)
    monkeypatch.setattr(
        "orsikit.runtime.zoo.Zoo.load", lambda *_: (Brightness(), ModelInfo(task, "own", ("a", "b"), 96))
    )
    taught = options(
        task,
        epochs=20,
        config=recipe_file(tmp_path, task, unlabelled_share=1),
        teacher="bundled",
        unlabelled=tuple(map(str, folders)),
    )
    masks = MaskOptions(foreground=("255",))
    assert TRAIN[task](data=data, out=tmp_path / "run", options=taught, masks=masks).best["iou"] > 0.75


def test_a_teacher_of_other_bands_is_refused(tmp_path):
    with pytest.raises(OrsiError, match="knows 3 bands and 2 classes, but the data has 2 and 2"):
        taught = options("changedet", teacher="buildings", bands=(1, 2))
        TRAIN["changedet"](data=draw(tmp_path / "data", "changedet"), out=tmp_path / "run", options=taught)


def test_a_mixed_crop_keeps_its_dates_and_label_together(tmp_path):
    pixels, masks = Batches(flat_samples(tmp_path, range(4)), ChangeJob(), Recipe("own", size=64, batch=4, mix=1))[0]
    assert [len(mask.unique()) for mask in masks] == [2] * 4
    assert torch.equal(pixels[:, 0], masks) and torch.equal(pixels[:, 1], masks + 100)


def test_a_mismatched_pair_has_no_label(tmp_path):
    recipe = Recipe("own", size=64, batch=4, mismatch=1)
    pixels, masks = Batches(flat_samples(tmp_path, range(4)), ChangeJob(), recipe)[0]
    assert (pixels[:, 0] + 100 != pixels[:, 1]).all() and (masks == IGNORE).all()


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("sod", {"swap": 0.5}, "swap does nothing for this job"),
        ("changedet", {"alpha": 0.7}, "alpha does nothing for this job"),
        ("changedet", {"mismatch": 0.1}, "mismatch does nothing without teacher"),
        ("sod", {"unlabelled": "[.]"}, "unlabelled does nothing without teacher"),
        ("sod", {"adapters": 4}, "adapters does nothing without freeze_backbone"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(task, keys, message, tmp_path):
    with pytest.raises(OrsiError, match=message):
        TRAIN[task](data=tmp_path, out=tmp_path / "run", options=Training(config=recipe_file(tmp_path, task, **keys)))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("zoo", ZOOS.values(), ids=list(ZOOS))
def test_a_bundled_model_goes_by_name_unless_the_user_has_a_run_of_that_name(zoo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    default = next(iter(zoo.bundled))
    assert zoo.find(None) == zoo.find("bundled") == zoo.find(default)
    assert sorted(map(zoo.find, zoo.bundled)) == sorted(zoo.find(None).parent.glob("*.safetensors"))
    Path(default).mkdir()  # a data set may be called so
    assert resolve_settings(zoo, default, "run", Training(weights=default), MaskOptions())[1].weights == default
    (Path(default) / "best.safetensors").touch()
    assert zoo.find(default) == Path(default) / "best.safetensors"
    with pytest.raises(OrsiError, match=f"bundled models: {default}"):
        zoo.find("nothing")


def test_a_run_does_not_resume_on_replaced_images(tmp_path):
    data = draw(tmp_path / "data", "sod")
    TRAIN["sod"](data=data, out=tmp_path / "run", options=options("sod", epochs=1))
    image = data / "train" / "images" / "train0.png"
    cv2.imwrite(image, cv2.imread(image) // 2)
    with pytest.raises(OrsiError, match="started on other data"):
        TRAIN["sod"](out=tmp_path / "run", options=Training(resume=True, epochs=2))


def test_bands_from_a_description_and_the_scale_are_stored(tmp_path):
    data = draw(tmp_path / "data", "sod")
    (data / "dataset.yaml").write_text("bands: [3, 1]\n", encoding="utf-8")
    TRAIN["sod"](data=data, out=tmp_path / "run", options=options("sod", epochs=1, size=96, stretch="10,240"))
    info = SALIENCY.load(tmp_path / "run", MODELS["sod"])[1]
    assert (info.band_order, info.stretch, info.size, info.tile) == ((3, 1), "10,240", 96, 64)


@pytest.mark.parametrize(("overflows", "survives"), [({4}, True), (set(range(4, 99)), False)])
def test_in_float16_a_batch_that_overflows_is_skipped(overflows, survives, tmp_path, monkeypatch):
    def overflow_on_cue(state):
        def blow_up(_, inputs):
            return inputs[0] * (torch.inf if state.progress.step in overflows else 1)

        state.network.register_forward_pre_hook(blow_up)

    monkeypatch.setattr("orsikit.training.step.mixed_precision", lambda _: torch.float16)
    before_step(monkeypatch, 0, overflow_on_cue)
    run = {"data": draw(tmp_path / "data", "sod"), "out": tmp_path / "run", "options": options("sod", epochs=12)}
    if survives:
        assert TRAIN["sod"](**run).best["s_measure"] > 0.6
    else:
        with pytest.raises(OrsiError, match="NaN"):
            TRAIN["sod"](**run)
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "run" / "last.safetensors").values())


@pytest.mark.skipif(sys.platform == "win32", reason="no process groups")
def test_sigterm_to_the_process_group_saves_a_run_with_workers(tmp_path):
    flags = ["--model", MODELS["sod"], "--size", "64", "--batch", "4", "--epochs", "400", "--workers", "2"]
    command = [sys.executable, "-m", "sod.train", "--data", draw(tmp_path / "data", "sod"), "--out", tmp_path / "run"]
    with subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        next(line for line in process.stderr if "validation s_measure" in line)
        os.killpg(process.pid, signal.SIGTERM)
        rest = process.stderr.read()
    assert "Saved. Continue with" in rest and "Traceback" not in rest


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")
def test_a_cuda_graph_learns_as_plain_steps_do(tmp_path):
    data, losses = draw(tmp_path / "data", "changedet"), []
    for graph in (True, False):
        chosen = options("changedet", model="fc-ef", lr=1e-3, epochs=8, device="cuda", cuda_graph=graph)
        result = TRAIN["changedet"](data=data, out=tmp_path / str(graph), options=chosen)
        losses.append(np.loadtxt(result.folder / "metrics.csv", delimiter=",", skiprows=1, encoding="utf-8-sig")[:, 2])
    np.testing.assert_allclose(*losses, rtol=0.05)


def test_training_keeps_from_cudnns_attention(tmp_path, monkeypatch):
    allowed = []

    def watch(state):
        state.network.register_forward_hook(lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled()))

    before_step(monkeypatch, 0, watch)
    TRAIN["sod"](data=draw(tmp_path / "data", "sod"), out=tmp_path / "run", options=options("sod", epochs=1))
    assert allowed == [False] * 3 and torch.backends.cuda.cudnn_sdp_enabled()
