"""The training loop, through both train commands, with the example's small networks."""

import csv
import os
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import changedet.train
import sod.train
from changedet.reproduce import reproduce as reproduce_change
from changedet.weights import ZOO as CHANGE
from orsikit.errors import OrsiError
from orsikit.files import cache_folder
from orsikit.masks import MaskOptions
from orsikit.runtime import Compute
from orsikit.training import Budget, Recipe, Training
from orsikit.training.batches import Batches
from orsikit.training.cache import CachedData
from orsikit.training.loop import Trainer
from orsikit.training.settings import resolve_settings
from orsikit.training.state import State
from orsikit.training.store import Decoded
from orsikit.training.world import World
from orsikit.weights.checkpoint import write_checkpoint
from orsikit.weights.model_info import ModelInfo
from sod.job import SaliencyJob
from sod.reproduce import reproduce as reproduce_saliency
from sod.weights import ZOO as SALIENCY

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_network.py"
MODELS = {"sod": f"{EXAMPLE}:Small", "changedet": f"{EXAMPLE}:SmallPair"}
TRAIN = {"sod": sod.train.train, "changedet": changedet.train.train}
both = pytest.mark.parametrize("task", list(TRAIN))


def draw(root, task, classes=1):
    """Bright squares on noise; for change, they appear at the second date, in a colour for each class."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 12), ("val", 5), ("test", 3)):
        for index in range(count):
            before = rng.integers(40, 110, (64, 64, 3), np.uint8)
            after, label = before.copy(), np.zeros((64, 64), np.uint8)
            x, y = rng.integers(0, 20, 2) * 2
            label[y : y + 22, x : x + 22] = 255 if classes == 1 else index % classes + 1
            after[label > 0, index % classes if classes > 1 else slice(None)] = 230
            files = {"images": after, "masks": label} if task == "sod" else {"A": before, "B": after, "label": label}
            for folder, picture in files.items():
                (root / split / folder).mkdir(parents=True, exist_ok=True)
                cv2.imwrite(root / split / folder / f"{split}{index}.png", picture)
    return root


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return {task: draw(tmp_path_factory.mktemp(task), task) for task in TRAIN}


def options(task, **changes):
    return replace(Training(model=MODELS[task], size=64, batch=4, epochs=4, lr=0.03, device="cpu"), **changes)


def same_weights(first, second):
    first, second = (load_file(folder / "last.safetensors") for folder in (first, second))
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def before_step(monkeypatch, number, action):
    """Call `action` with the run's `State` as each run is about to take that step."""
    set_rate = State.set_rate

    def wrapped(state, rate):
        if state.progress.step == number:
            action(state)
        set_rate(state, rate)

    monkeypatch.setattr(State, "set_rate", wrapped)


@both
def test_own_network_learns_exports_and_predicts(task, data, tmp_path):
    zoo, monitor = (SALIENCY, "s_measure") if task == "sod" else (CHANGE, "f1")
    result = TRAIN[task](data=data[task], out=tmp_path, options=options(task, epochs=20))
    assert result.best[monitor] > 0.85
    files = {"best.safetensors", "last.safetensors", "config.yaml", "metrics.csv", "curves.png", "samples.png"}
    assert {file.name for file in tmp_path.iterdir()} == files | {".orsikit-files"}

    with pytest.raises(OrsiError, match="to run that code, add --model"):
        zoo.load(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (1, 50, 70, 3 if task == "sod" else 6), np.uint8)
    expected = zoo.predictor(tmp_path, Compute(runtime="torch", model=MODELS[task]))(pixels)
    for form in ("onnx", "openvino"):
        exported = zoo.predictor(zoo.export(tmp_path, None, form, MODELS[task], overwrite=False))
        np.testing.assert_allclose(exported(pixels), expected, atol=1e-3)
        assert exported.info.threshold == result.best["threshold"]
    with pytest.raises(OrsiError, match="already exists"):
        zoo.export(tmp_path, None, "onnx", MODELS[task], overwrite=False)


@both
@pytest.mark.parametrize("stop", ["ctrl-c", "kill", "kill in a save"])
def test_a_stopped_run_resumes_to_the_same_weights(task, stop, data, tmp_path, monkeypatch):
    def die(*_):
        raise SystemExit

    def die_in_the_next_save(_):
        patch.setattr(Path, "write_bytes", lambda path, content: (path.write_text("half", encoding="utf-8"), die()))

    TRAIN[task](data=data[task], out=tmp_path / "whole", options=options(task))
    actions = {
        "ctrl-c": lambda _: signal.raise_signal(signal.SIGINT),
        "kill": die,
        "kill in a save": die_in_the_next_save,
    }
    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SystemExit)):
        before_step(patch, 7, actions[stop])
        TRAIN[task](data=data[task], out=tmp_path / "broken", options=options(task))
    saved_step = load_file(tmp_path / "broken" / "last.safetensors")["resume.optimizer.0.step"]
    assert saved_step == (8 if stop == "ctrl-c" else 6)

    TRAIN[task](out=tmp_path / "broken", options=Training(resume=True, device="cpu"))
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_the_seed_decides_the_run_and_the_saved_recipe_repeats_it(data, tmp_path):
    sod.train.train(data=data["sod"], out=tmp_path / "a", options=options("sod", epochs=1))
    sod.train.train(data=data["sod"], out=tmp_path / "b", options=options("sod", epochs=1, seed=1))
    sod.train.train(out=tmp_path / "c", options=Training(config=tmp_path / "a" / "config.yaml", device="cpu"))
    assert same_weights(tmp_path / "a", tmp_path / "c")
    assert not same_weights(tmp_path / "a", tmp_path / "b")


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch):
    before_step(monkeypatch, 4, lambda state: next(state.network.parameters()).data.fill_(float("nan")))
    with pytest.raises(OrsiError, match="NaN by step 6"):
        sod.train.train(data=data["sod"], out=tmp_path, options=options("sod"))
    for name in ("best", "last"):
        assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / f"{name}.safetensors").values())


@pytest.mark.parametrize(("reading", "steps"), [(0, 20), (9, 17), (900, 10)])
def test_minutes_run_the_whole_schedule(reading, steps, data, tmp_path, monkeypatch):
    clock, rates = [0.0], []
    for module in ("loop", "session"):
        monkeypatch.setattr(f"orsikit.training.{module}.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    decode = CachedData.decode

    def decode_slowly(*arguments, **flags):
        clock[0] += reading / 3
        return decode(*arguments, **flags)

    monkeypatch.setattr(CachedData, "decode", decode_slowly)

    def take_three_seconds(self, rate):
        clock[0] += 3
        rates.append(rate)

    monkeypatch.setattr("orsikit.training.state.State.set_rate", take_three_seconds)
    sod.train.train(data=data["sod"], out=tmp_path, options=options("sod", epochs=None, minutes=1))
    assert len(rates) == steps
    assert max(rates) > 0.029
    assert rates[-1] < (0.001 if steps > 10 else 0.002)


def test_the_papers_schedule_drops_tenfold_every_30_of_70_epochs():
    recipe = Recipe("eglanet", drop_every=0.42857)
    assert [recipe.rate_factor(epoch / 70) for epoch in (0, 29.9, 30, 59.9, 60)] == pytest.approx(
        [1, 1, 0.1, 0.1, 0.01]
    )


def test_an_epoch_of_eight_repeats_holds_each_flip_and_turn_once(tmp_path):
    plane = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)
    np.save(tmp_path / "0-pixels.npy", plane[None])
    np.save(tmp_path / "0-mask.npy", plane)
    sample = Decoded("0", tmp_path / "0", (1, 64, 64), np.zeros((0, 2)))
    pixels, masks = Batches([sample], SaliencyJob(), Recipe("eglanet", size=64, batch=8, repeats=8))[0]
    expected = {np.rot90(side, turns).tobytes() for side in (plane, plane.T) for turns in range(4)}
    assert {crop.numpy().tobytes() for crop in pixels} == expected
    assert torch.equal(pixels[:, 0], masks)


def test_fine_tuning_to_other_classes_and_bands(data, tmp_path):
    changedet.train.train(data=data["changedet"], out=tmp_path / "binary", options=options("changedet", epochs=1))
    tuning = options("changedet", epochs=20, weights=tmp_path / "binary", bands=(3, 2))
    result = changedet.train.train(data=draw(tmp_path / "data", "changedet", 2), out=tmp_path / "tuned", options=tuning)
    info = CHANGE.load(result.folder, MODELS["changedet"])[1]
    assert (len(info.classes), info.bands, info.band_order) == (3, 2, (3, 2))
    assert result.best["class_mean_f1"] > 0.8


def test_nothing_is_lost_or_mixed(data, tmp_path):
    run = {"data": data["sod"], "out": tmp_path / "run"}
    sod.train.train(**run, options=options("sod", epochs=1))
    before = (tmp_path / "run" / "best.safetensors").read_bytes()
    (tmp_path / "bad.yaml").write_text("model: eglanet\nepoch: 3\nlr: fast\n", encoding="utf-8")
    for changes, message in [
        ({}, "already exists"),
        ({"resume": True, "batch": 2}, "started with batch 4"),
        ({"overwrite": True, "model": "eglanut"}, "choose from eglanet, eglanet-lite"),
        ({"overwrite": True, "batch": 0}, "batch is 0"),
        ({"overwrite": True, "workers": -1}, "workers is -1"),
        ({"overwrite": True, "device": "cuda:99"}, "no such device"),
        (
            {"overwrite": True, "config": tmp_path / "bad.yaml"},
            r"(?s)bad.yaml:2: .*did you mean 'epochs'.*bad.yaml:3: lr",
        ),
    ]:
        with pytest.raises(OrsiError, match=message):
            sod.train.train(**run, options=options("sod", **changes))
    other = draw(tmp_path / "other", "sod")
    for file in other.glob("train/*/train0.png"):
        file.unlink()
    with pytest.raises(OrsiError, match="started on other data"):
        sod.train.train(data=other, out=run["out"], options=Training(resume=True))
    with pytest.raises(OrsiError, match="is a sod model"):
        CHANGE.load(run["out"])
    assert (tmp_path / "run" / "best.safetensors").read_bytes() == before


def test_recipes_and_flags_that_would_do_nothing_are_refused(data, tmp_path):
    def recipe(name, keys):
        (tmp_path / name).write_text(f"model: '{MODELS['sod']}'\nsize: 64\nepochs: 1\n{keys}", encoding="utf-8")
        return tmp_path / name

    run = {"data": data["sod"], "out": tmp_path / "run"}
    with pytest.raises(OrsiError, match=r"(?s)backbone_lr does nothing .*frozen does nothing"):
        sod.train.train(**run, options=Training(config=recipe("idle.yaml", "frozen: 3\nbackbone_lr: 0.1")))
    started = Training(config=recipe("own.yaml", "lr: 0.01\nbatch: 8"), batch=4)
    sod.train.train(**run, options=started)
    sod.train.train(**run, options=replace(started, resume=True, epochs=2))
    assert load_file(run["out"] / "last.safetensors")["resume.optimizer.0.step"] == 6
    resumed = Training(resume=True, epochs=2)
    sod.train.train(**run, options=resumed, masks=MaskOptions(background="black"))
    with pytest.raises(OrsiError, match="started on other data"):
        sod.train.train(**run, options=resumed, masks=MaskOptions(background="white"))
    with pytest.raises(OrsiError, match=r"started with lr 0\.01; leave --config out"):
        sod.train.train(**run, options=Training(config=recipe("other.yaml", "lr: 0.5"), resume=True, epochs=2))
    with pytest.raises(OrsiError, match=r"--format openvino writes a file that ends in \.xml"):
        SALIENCY.export(None, tmp_path / "half.safetensors", "openvino", None, overwrite=False)


def test_a_run_does_not_resume_on_labels_whose_classes_changed(tmp_path):
    data = draw(tmp_path / "data", "changedet", classes=2)
    changedet.train.train(data=data, out=tmp_path / "run", options=options("changedet"))
    label = data / "train" / "label" / "train0.png"
    cv2.imwrite(label, 2 * cv2.imread(label, cv2.IMREAD_GRAYSCALE))
    with pytest.raises(OrsiError, match="started on other data"):
        changedet.train.train(out=tmp_path / "run", options=Training(resume=True))


def test_worker_threads_cut_the_same_batches_in_a_folder_with_a_chinese_name(data, tmp_path):
    flags = ["--data", data["changedet"], "--model", MODELS["changedet"], "--size", "64", "--epochs", "1"]
    subprocess.run(
        [sys.executable, "-m", "changedet.train", *flags, "--workers", "1", "--out", tmp_path / "训练"], check=True
    )
    alone = Training(model=MODELS["changedet"], size=64, epochs=1)
    changedet.train.train(data=data["changedet"], out=tmp_path / "alone", options=alone)
    threaded, expected = (load_file(tmp_path / name / "best.safetensors") for name in ("训练", "alone"))
    torch.testing.assert_close(threaded, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("weights", "runtime"), [("model.onnx", "auto"), (None, "openvino")])
def test_a_gpu_that_was_asked_for_is_not_passed_over(tmp_path, weights, runtime):
    (tmp_path / "model.onnx").touch()
    with pytest.raises(OrsiError, match="would run on the CPU, not on --device cuda"):
        _ = SALIENCY.predictor(weights and tmp_path / weights, Compute("cuda", runtime)).info


def test_a_run_in_progress_is_left_alone(data, tmp_path, monkeypatch):
    def intrude(_):
        monkeypatch.undo()
        for changes in ({}, {"overwrite": True}, {"resume": True}):
            with pytest.raises(OrsiError, match=r"already exists|in use by another run"):
                sod.train.train(data=data["sod"], out=tmp_path, options=options("sod", **changes))

    before_step(monkeypatch, 1, intrude)
    assert sod.train.train(data=data["sod"], out=tmp_path, options=options("sod", epochs=1)).best["epoch"] == 1


def test_earlier_weights_outlive_a_mistaken_restart(data, tmp_path):
    run = {"data": data["sod"], "out": tmp_path}
    sod.train.train(**run, options=options("sod", epochs=1))
    before = (tmp_path / "best.safetensors").read_bytes()
    with pytest.raises(OrsiError, match="would replace the input"):
        sod.train.train(**run, options=options("sod", weights=tmp_path, overwrite=True))
    (tmp_path / "last.safetensors").unlink()
    with pytest.raises(OrsiError, match=r"no last\.safetensors to resume from"):
        sod.train.train(out=tmp_path, options=Training(resume=True))
    (tmp_path / "last.safetensors").write_bytes(before)
    with pytest.raises(OrsiError, match="not the state of this run"):
        sod.train.train(out=tmp_path, options=Training(resume=True))
    assert (tmp_path / "best.safetensors").read_bytes() == before


def test_a_run_stopped_before_its_first_validation(data, tmp_path, monkeypatch):
    run = tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        before_step(patch, 1, lambda _: sys.exit())
        changedet.train.train(data=data["changedet"], out=run, options=options("changedet", minutes=9))
    with pytest.raises(OrsiError, match=r"has no best\.safetensors; .*--resume"):
        CHANGE.predictor(run)
    with monkeypatch.context() as patch, pytest.raises(OrsiError, match="not the state of this run's network"):
        patch.setattr(ModelInfo, "outputs", 3)  # as if the network's code had changed
        changedet.train.train(out=run, options=Training(resume=True))
    assert changedet.train.train(out=run, options=Training(resume=True, epochs=1, device="cpu")).best["epoch"] == 1
    assert "minutes: null" in (run / "config.yaml").read_text(encoding="utf-8")


def test_a_recipe_follows_the_weights_and_holds_in_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_checkpoint(Path("w.safetensors"), {}, ModelInfo("changedet", "fca-ef-base", ("a", "b"), 256))
    assert resolve_settings(CHANGE, "pairs", None, Training(weights="w.safetensors"), MaskOptions())[1].lr == 3e-4

    shutil.copy(EXAMPLE, "own.py")
    Path("pairs").mkdir()
    Path("own.yaml").write_text("model: own.py:SmallPair\ndata: pairs\nweights: w.safetensors\n", encoding="utf-8")
    recipe = resolve_settings(CHANGE, None, None, Training(config="own.yaml"), MaskOptions())[1]
    paths = [str(tmp_path.resolve() / name) for name in ("own.py:SmallPair", "pairs", "w.safetensors")]
    assert [recipe.model, recipe.data, recipe.weights] == paths


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def Net(bands): ...", r"cannot be called as Net\(bands=, outputs=\)"),
        ("def Net(bands, outputs): ...", "gives NoneType, not an nn.Module"),
        ("def Net(bands, outputs): return nn.Conv2d(6, 2, 1)", "returns 2 x 2 x 64 x 64 .* not 2 x 1 x 64 x 64"),
        ("def Net(bands, outputs): return nn.Conv2d(6, 1, 3)", "returns 2 x 1 x 62 x 62"),
        (
            "class Net(nn.Conv2d):\n def __init__(self, bands, outputs): super().__init__(6, 1, 1)\n"
            " def forward(self, x): return [super().forward(x)]",
            "returns a list in evaluation",
        ),
    ],
)
def test_a_misshapen_own_network_is_named_before_the_run_begins(code, message, data, tmp_path):
    (tmp_path / "own.py").write_text(f"from torch import nn\n{code}\n", encoding="utf-8")
    own = options("changedet", model=f"{tmp_path / 'own.py'}:Net", epochs=0.1)
    with pytest.raises(OrsiError, match=message):
        changedet.train.train(data=data["changedet"], out=tmp_path / "run", options=own)
    assert not (tmp_path / "run").exists()


def test_a_network_may_hold_3d_convolutions():
    network = torch.nn.ModuleList([torch.nn.Conv3d(2, 2, 3), torch.nn.Conv2d(2, 2, 3)])
    State(network, Recipe("own"), torch.device("cpu"))
    assert network[1].weight.is_contiguous(memory_format=torch.channels_last)


def test_a_full_disk_while_decoding_is_named(data, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ORSIKIT_CACHE", str(cache := tmp_path_factory.mktemp("empty")))
    save = np.save

    def fail(path, array):
        if "val" not in Path(path).parts:
            return save(path, array)
        Path(path).touch()
        raise OSError("12288 requested and 0 written")  # all that NumPy says

    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(OSError, match="free some disk space"):
        sod.train.train(data=data["sod"], out=tmp_path, options=options("sod"))
    assert not list(tmp_path.iterdir())
    assert {file.parent.name for file in cache.rglob("*.npy")} == {"train"}


@pytest.mark.parametrize("runtime", ["openvino", "onnx"])
def test_a_damaged_compiled_model_is_made_again(runtime, tmp_path):
    info, path = ModelInfo("sod", MODELS["sod"], ("a", "b"), 64), tmp_path / "w.safetensors"
    write_checkpoint(path, SALIENCY.build(info).state_dict(), info)
    compiled, eager = (SALIENCY.predictor(path, Compute("cpu", name, model=info.model)) for name in (runtime, "torch"))
    (cache_folder("compiled") / f"{compiled.key}.onnx").write_bytes(b"")
    pixels = np.full((1, 64, 64, 3), 200, np.uint8)
    np.testing.assert_allclose(compiled(pixels), eager(pixels), atol=1e-4)


def test_an_experiment_is_sized_for_its_bands_and_keeps_to_its_damaged_labels(data, tmp_path, monkeypatch):
    monkeypatch.setattr("changedet.filling_experiment.filling_experiment", lambda study, *_: study.row("own"))
    (tmp_path / "own.yaml").write_text(f"model: '{MODELS['changedet']}'\nbands: [1, 2]\n", encoding="utf-8")
    run = {"data": data["changedet"], "out": tmp_path / "out", "budget": Budget(config=tmp_path / "own.yaml")}
    assert reproduce_change("filling", **run).facts["M params"] == (4 * 16 * 9 + 16 * 16 * 9 + 2 * 32 + 17) / 1e6
    with pytest.raises(OrsiError, match=r"other settings \(damaged None\)"):
        reproduce_change("filling", **run, damaged=tmp_path)


@both
def test_torchrun_with_two_processes(task, data, tmp_path):
    def torchrun(*flags):
        launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
        port = str(20000 + os.getpid() % 10000)
        command = [*launch, "--master-port", port, "-m", f"{task}.train", "--out", tmp_path, "--device", "cpu", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)

    first = torchrun(
        "--data", data[task], "--model", MODELS[task], "--size", "64", "--batch", "4", "--epochs", "2", "--lr", "0.03"
    )
    assert first.stdout.count("Best on validation data") == 1
    assert "Resuming at step 6" in torchrun("--resume", "--epochs", "8").stderr
    with (tmp_path / "metrics.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["epoch"]) for row in rows] == list(range(1, 9))

    # One process alone, given no further step, scores the saved weights over the whole validation set.
    alone = options(task, weights=tmp_path / "last.safetensors", epochs=0.1, config=tmp_path / "config.yaml")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orsikit.training.state.State.update_average", lambda _: None)
        scores = TRAIN[task](data=data[task], out=tmp_path / "alone", options=alone).best
    for key in ("s_measure", "mae") if task == "sod" else ("oa", "f1"):
        assert 0 < float(rows[-1][key]) == pytest.approx(scores[key], abs=1e-4)


def test_several_processes_do_not_meet_at_every_step(data, tmp_path, monkeypatch):
    steps, met = [], set()

    class FirstOfTwo(World):
        def gather(self, value):
            met.add(len(steps))
            return [value]

        def wrap(self, network):
            return network

        broadcast_buffers = wrap

    monkeypatch.setattr("orsikit.training.session.join", lambda _: nullcontext(FirstOfTwo(torch.device("cpu"), 0, 2)))
    monkeypatch.setattr(State, "set_rate", lambda _, rate: steps.append(rate))
    sod.train.train(data=data["sod"], out=tmp_path, options=options("sod", batch=2, epochs=2.5))
    assert met == {0, 1, 10, 5, 15}  # to start, every tenth step, and the three validations


def test_an_experiment_tables_seeds_and_trains_nothing_twice(data, tmp_path, monkeypatch):
    budget = Budget(models=(MODELS["sod"],), seeds=(0, 1), epochs=0.04, batch=2, size=64, device="cpu")
    table = reproduce_saliency(data=data["sod"], out=tmp_path, budget=budget)
    assert [row["row"] for row in table.rows] == ["EGLANet", MODELS["sod"]]
    assert table.rows[0]["published s_measure"] == 0.9301
    assert table.rows[0]["mae_std"] > 0
    assert "Not the paper's protocol" in (tmp_path / "table.md").read_text(encoding="utf-8")

    monkeypatch.delattr(Trainer, "run")
    assert reproduce_saliency(data=data["sod"], out=tmp_path, budget=budget) == table
    with pytest.raises(OrsiError, match="other settings"):
        reproduce_saliency(data=data["sod"], out=tmp_path, budget=replace(budget, epochs=1))


def test_a_row_whose_code_was_edited_is_refused_and_keeps_its_scores(data, tmp_path):
    own = Path(shutil.copy(EXAMPLE, tmp_path / "my.py"))
    budget = Budget(rows=(f"{own}:SmallPair",), epochs=0.1, batch=2, size=64, device="cpu")
    run = {"data": data["changedet"], "out": tmp_path / "out", "budget": budget}
    first = reproduce_change(**run)
    own.write_bytes(own.read_bytes() + b"Other = SmallPair\n")
    with pytest.raises(OrsiError, match="edited after this row began") as refusal:
        reproduce_change(**run)
    Path(str(refusal.value).partition("delete ")[2]).unlink()
    assert reproduce_change(**run).rows == first.rows


def test_the_baseline_experiment_runs(data, tmp_path):
    budget = Budget(epochs=0.1, batch=2, size=64, device="cpu")
    rows = reproduce_change(data=data["changedet"], out=tmp_path, budget=budget).rows
    assert [(row["row"], round(row["M params"])) for row in rows] == [
        ("fca-ef-base", 27),
        ("fc-ef", 1),
        ("fc-siam-diff", 1),
        ("resunet", 8),
        ("snunet", 12),
    ]
    # Each row's figure is that of its own checkpoint on the test split.
    before, after, label = (
        np.stack([cv2.imread(file)[..., ::-1] for file in sorted(data["changedet"].glob(f"test/{folder}/*.png"))])
        for folder in ("A", "B", "label")
    )
    for row in rows:
        (run,) = tmp_path.glob(f"{row['row']}-????/seed-0")
        probability = CHANGE.predictor(run, Compute("cpu", "torch"))(np.concatenate([before, after], 3))[:, 0]
        assert row["oa"] == pytest.approx(np.mean((probability > 0.5) == (label[..., 0] > 0)), abs=1e-3)


def test_the_filling_experiment_trains_on_each_kind_of_label_and_tests_on_complete_ones(data, tmp_path, monkeypatch):
    def fill_nothing(*, data, out, options):
        shutil.copytree(data, out)

    monkeypatch.setattr("changedet.filling_experiment.fill_labels", fill_nothing)
    (tmp_path / "own.yaml").write_text(f"model: '{MODELS['changedet']}'\nlr: 0.03\n", encoding="utf-8")
    budget = Budget(config=tmp_path / "own.yaml", epochs=12, batch=4, size=64, device="cpu")
    table = reproduce_change("filling", data=data["changedet"], out=tmp_path / "out", budget=budget)
    damaged, filled, complete = (row["f1"] for row in table.rows)
    assert damaged == filled < complete
    assert "wins back 0% of the F1" in table.text
    areas = {
        split: [cv2.imread(file, 0).sum() / 255 for file in (tmp_path / "out").glob(f"damaged-labels/{split}/label/*")]
        for split in ("train", "val", "test")
    }
    assert 0.39 * 22**2 < min(areas["train"]) <= max(areas["train"]) < 0.71 * 22**2
    assert areas["val"] + areas["test"] == [22**2] * 8
