import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from ultralytics import YOLO
from ultralytics.cfg import entrypoint, get_cfg
from ultralytics.data.utils import check_det_dataset
from ultralytics.utils import DEFAULT_CFG
from ultralytics.utils.dist import generate_ddp_file

from orsikit.errors import OrsiError
from yolo_ext.bridge.side_effects import no_side_effects
from yolo_ext.training.aerial import AerialDataset
from yolo_ext.training.trainer import BoxTrainer
from yolo_ext.weights import load_network


class Enough(Exception):
    pass


@pytest.fixture
def arguments_of(monkeypatch, tmp_path):
    """The trainer's arguments for a `yolo` command, which is stopped before it trains."""

    def stop(trainer):
        raise Enough(trainer.args)

    def run(command):
        with pytest.raises(Enough) as stopped:
            entrypoint(f"yolo train save_dir=run {command}")
        return stopped.value.args[0]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(BoxTrainer, "train", stop)
    return run


def epochs_of(folder):
    return [line.split(",")[0] for line in (folder / "results.csv").read_text(encoding="utf-8").splitlines()[1:]]


def test_training_finds_the_squares_and_stores_its_settings(trained, tmp_path):
    assert YOLO(trained / "weights" / "best.pt").val(plots=False, save_dir=str(tmp_path)).box.map50 > 0.9
    info = load_network(trained / "weights" / "best.pt")[1]
    assert (info.classes, info.size, info.gsd, info.trained_on) == (("red", "绿"), 64, (0.2, 0.4), "Squares")
    assert 0.01 < info.threshold < 1 and info.threshold != 0.25


def test_without_data_the_sample_fills_only_what_is_unset(arguments_of, squares):
    small = arguments_of("model=esf-mnet-n-obb.yaml epochs=100")
    assert (small.imgsz, small.batch, small.epochs, small.task) == (128, 8, 100, "obb")
    assert set(yaml.safe_load(Path(small.data).read_bytes())["names"].values()) == {"vehicle", "ship", "building"}
    assert DEFAULT_CFG.data is None
    usual = arguments_of(f"model=esf-mnet-n.yaml data={squares}")
    assert (usual.imgsz, usual.batch, usual.epochs) == (640, 16, 100)


def test_recipes_resolve_by_bare_name(arguments_of, squares):
    paper = arguments_of(f"cfg=esf-mnet.yaml model=esf-mnet-n.yaml data={squares}")
    assert (paper.imgsz, paper.batch, paper.epochs, paper.model) == (640, 12, 300, "esf-mnet-n.yaml")
    assert arguments_of(f"cfg=esf-mnet-lite.yaml data={squares}").model == "esf-mnet-lite.yaml"


def test_a_missing_backbone_is_an_error_that_says_how_to_supply_it(brief, tmp_path, monkeypatch):
    import huggingface_hub.constants

    monkeypatch.delenv("ORSIKIT_MODELS", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OrsiError, match="set ORSIKIT_MODELS"):
        YOLO("esf-mnet-lite.yaml").train(**brief, save_dir=str(tmp_path))


def test_a_run_with_a_users_block_killed_in_a_save_resumes_elsewhere_and_exports(fresh, brief, examples, tmp_path):
    shutil.copytree(examples, tmp_path / "mine")
    killed = fresh(f"""
import os, pathlib
from ultralytics import YOLO
write, saves = pathlib.Path.write_bytes, []
def die_half_way(path, data):
    saves.extend([path] * (path.name == "last.pt"))
    write(path, data[: len(data) // len(saves or "1")])
    if len(saves) == 2:
        os._exit(9)
pathlib.Path.write_bytes = die_half_way
YOLO("mine/own_block.yaml").train(**{brief | {"epochs": 2}!r}, save_dir="run")
""")
    assert killed.returncode == 9, killed.stderr
    (tmp_path / "mine" / "own_block.py").rename(tmp_path / "own_block.py")
    resumed = fresh("""
from ultralytics.cfg import entrypoint
entrypoint("yolo train resume model=run/weights/last.pt")
entrypoint("yolo export model=run/weights/last.pt format=onnx")
entrypoint("yolo train resume model=run/weights/last.pt")
""")
    assert "from epoch 2 to 2" in resumed.stdout, resumed.stderr
    assert resumed.stderr.splitlines()[-1].startswith("error: run/weights/last.pt is not an unfinished run")
    assert epochs_of(tmp_path / "run") == ["1", "2"]
    assert sorted(file.name for file in (tmp_path / "run" / "weights").iterdir()) == ["best.pt", "last.onnx", "last.pt"]


@pytest.mark.parametrize("epoch", [0, 1])
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tiny, brief, tmp_path, epoch):
    def poison(trainer):
        if trainer.epoch == epoch:
            next(trainer.model.parameters()).data.fill_(float("nan"))

    model, last = YOLO(tiny), tmp_path / "weights" / "last.pt"
    model.add_callback("on_train_epoch_start", poison)
    with pytest.raises(OrsiError, match=f"NaN in epoch {epoch + 1}"):
        model.train(**brief | {"epochs": 3}, save_dir=str(tmp_path))
    assert last.exists() == bool(epoch)
    if epoch:
        assert YOLO(last).ckpt["epoch"] == 0


def test_a_full_disk_at_the_end_leaves_whole_checkpoints(tiny, brief, tmp_path, monkeypatch):
    def fill_up(value, file, save=torch.save):
        if not isinstance(file, str | Path):
            return save(value, file)
        Path(file).write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(torch, "save", fill_up)
    with pytest.raises(OSError, match="No space"):
        YOLO(tiny).train(**brief, save_dir=str(tmp_path))
    assert [YOLO(file).names[0] for file in (tmp_path / "weights").iterdir()] == ["red", "red"]


def test_the_script_of_a_multi_gpu_child_builds_and_trains_our_model(fresh, brief, tmp_path):
    trainer = BoxTrainer(overrides=brief | {"model": "esf-mnet-n.yaml", "save_dir": str(tmp_path / "run")})
    script = generate_ddp_file(trainer)
    result = fresh(f"import runpy; runpy.run_path({script!r}, run_name='__main__')")
    assert result.returncode == 0, result.stderr
    assert load_network(tmp_path / "run" / "weights" / "best.pt")[1].model == "esf-mnet-n"


@pytest.mark.parametrize("task", ["detect", "obb"])
def test_aerial_labels_follow_their_pixels(squares, task, monkeypatch):
    for name in ("vary_light", "vary_sensor"):  # the squares are told by their colour
        monkeypatch.setattr(f"yolo_ext.training.aerial.{name}", lambda pixels: pixels)
    random.seed(0), np.random.seed(0)
    hyp = get_cfg(overrides={"scale": [0.5, 1.5], "flipud": 0.5, "mosaic": 0.5, "copy_paste": 0.5, "hsv_v": 0.0})
    with no_side_effects():
        data = check_det_dataset(squares)
        dataset = AerialDataset(img_path=data["train"], imgsz=128, hyp=hyp, data=data, task=task)
    assert len(dataset) == 64
    sides = []
    for sample in (dataset[index] for index in range(64)):
        red, green, _ = sample["img"].numpy().astype(int)
        for label, (x, y, width, height) in zip(
            sample["cls"][:, 0], sample["bboxes"][:, :4].numpy() * 128, strict=True
        ):
            if task == "obb":
                width = height = min(width, height)
            inside = np.s_[round(y - height / 2) : round(y + height / 2), round(x - width / 2) : round(x + width / 2)]
            assert (((green - red) if label else (red - green))[inside] > 20).mean() > 0.9
            sides.append(max(width, height))
    assert len(sides) > 200 and min(sides) < 9 and max(sides) > 23  # 16 px squares at their own scale, not at imgsz


def test_the_lite_recipe_trains_oriented_boxes(tiny, brief, tmp_path):
    file = tmp_path / "oriented.yaml"
    file.write_text(f"base: {tiny}\nrows: {{11: [[10, 4, 9], 1, OBB, [nc, 1]]}}", encoding="utf-8")
    model = YOLO(file)
    model.train(
        cfg="esf-mnet-lite.yaml",
        **brief | {"epochs": 2, "batch": 32, "imgsz": 96},
        close_mosaic=1,
        save_dir=str(tmp_path),
    )
    assert isinstance(model.trainer.train_loader.dataset, AerialDataset)
    assert (model.trainer.test_loader.dataset.imgsz, model.trainer.args.imgsz) == (64, 96)  # never enlarged
    network, _ = load_network(tmp_path / "weights" / "best.pt")
    assert network(torch.zeros(1, 3, 32, 64)).shape == (1, 4 + 2 + 1, 8 * 16 + 4 * 8 + 2 * 4)


@pytest.mark.parametrize("overflows", [1, 99])
def test_an_overflow_that_the_scaler_skips_ends_no_run_unless_it_stays(tiny, brief, tmp_path, overflows):
    class Overflowing(BoxTrainer):
        def preprocess_batch(self, batch):
            if not self.scaler.is_enabled():
                self.scaler = torch.GradScaler("cpu", init_scale=4.0)
            batch = super().preprocess_batch(batch)
            return batch | {"img": batch["img"] * (float("inf") if 1 < self.batches_done <= 1 + overflows else 1)}

    def train():
        YOLO(tiny).train(Overflowing, **brief | {"epochs": 6}, val=False, save_dir=str(tmp_path))

    if overflows > 1:
        with pytest.raises(OrsiError, match="turned NaN"):
            train()
    else:
        train()
        assert len(epochs_of(tmp_path)) == 6 and "nan" not in (tmp_path / "results.csv").read_text(encoding="utf-8")


def test_a_run_lands_under_the_current_folder_not_in_the_clone_of_the_environment(tiny, brief, tmp_path, monkeypatch):
    (tmp_path / "clone" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ultralytics.cfg.TESTS_RUNNING", False)
    for setting, expected in (("clone/runs", "runs"), ("chosen", "chosen")):
        monkeypatch.setattr("ultralytics.cfg.SETTINGS", {"runs_dir": str(tmp_path / setting)})
        YOLO(tiny).train(**brief, name="ships")
        assert (tmp_path / expected / "detect" / "ships" / "weights" / "best.pt").is_file()


def test_ctrl_c_ends_the_command_without_a_traceback(squares, tmp_path, monkeypatch, capsys):
    def interrupt(trainer):
        raise KeyboardInterrupt

    monkeypatch.setattr(BoxTrainer, "train", interrupt)
    with pytest.raises(SystemExit, match="130"):
        entrypoint(f"yolo train model=esf-mnet-n.yaml data={squares} save_dir={tmp_path}")
    assert capsys.readouterr().err.endswith("Stopped.\n")


def test_a_run_does_not_resume_on_other_images(tiny, brief, squares, tmp_path):
    def stop(trainer):
        raise Enough

    data, model = shutil.copytree(squares.parent, tmp_path / "data"), YOLO(tiny)
    model.add_callback("on_model_save", stop)
    with pytest.raises(Enough):
        model.train(**brief | {"epochs": 2, "data": str(data / "data.yaml")}, save_dir=str(tmp_path / "run"))
    shutil.copy(data / "images" / "val" / "0.png", data / "images" / "train" / "0.png")
    with pytest.raises(OrsiError, match="have changed since this run began"):
        YOLO(tmp_path / "run" / "weights" / "last.pt").train(resume=True)
