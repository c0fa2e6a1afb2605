"""Detector runs as rows of an experiment: one recipe, one data set, and the same scores for each."""

import functools
import math
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor, nn
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset
from ultralytics.nn.tasks import DetectionModel, yaml_model_load
from ultralytics.utils import LOGGER, RANK
from ultralytics.utils.torch_utils import strip_optimizer

from orsikit.config import find_yaml, package_data
from orsikit.dataset.descriptions import find_dataset, known_descriptions
from orsikit.errors import OrsiError
from orsikit.experiments.folder import claim_experiment, take_turn
from orsikit.experiments.speed import frames_per_second, speed_note
from orsikit.experiments.table import protocol_notes
from orsikit.files import content_fingerprint, fingerprint
from orsikit.listing import is_image
from orsikit.nn.size import measure
from orsikit.runtime.devices import pick_device
from orsikit.training import Budget
from orsikit.weights.plugins import is_plugin, plugin_file
from yolo_ext.bridge.loading import open_checkpoint, safe_loading
from yolo_ext.bridge.side_effects import no_side_effects
from yolo_ext.prepare import prepare
from yolo_ext.published import BY_CLASS, SMALL
from yolo_ext.training.trainer import BoxTrainer, validation_load
from yolo_ext.weights import find_weights

TOTALS = ("P", "R", "mAP50", "mAP50-95")
PAPER_RECIPE = "esf-mnet.yaml"


class DetectorExperiment:
    """An experiment in the making, in the folder `out`."""

    def __init__(self, data: Path | str, out: Path, budget: Budget) -> None:
        self.out, self.device = out.resolve(), None if budget.device == "auto" else budget.device
        self.timed_on = pick_device(budget.device.partition(",")[0])
        self.validations = budget.validations
        self.loading = {} if budget.workers is None else {"workers": budget.workers}
        paper = _read_recipe(PAPER_RECIPE)
        cuts = {"epochs": budget.epochs, "batch": budget.batch, "imgsz": budget.size}
        self.recipe: dict[str, Any] = _read_recipe(budget.config or PAPER_RECIPE)
        self.recipe |= {key: value for key, value in cuts.items() if value is not None}
        if min(self.recipe[key] for key in cuts) <= 0 or self.recipe.get("time"):
            raise OrsiError("rows need equal, positive --epochs, --batch and --size, and a recipe without a time")
        source = Path(data)
        own = source / "data.yaml" if source.is_dir() else source
        prepared = own.is_file() and own.suffix == ".yaml" and "names" in yaml.safe_load(own.read_bytes())
        self.data = own.resolve() if prepared else self.out / "data" / "data.yaml"
        if not source.exists():
            source = find_dataset(data, "yolo_ext")[0]
        folders = [self.data.parent / name for name in ("images", "labels")] if prepared else []
        inputs = [file for folder in folders for file in folder.rglob("*.*") if is_image(file) or file.suffix == ".txt"]
        settings = {"data": self.data if prepared else source.resolve(), "validations": self.validations}
        claim_experiment(self.out, self.recipe | settings, inputs, dict.fromkeys(self.recipe | settings))
        with take_turn(self.out):
            if not self.data.is_file():
                prepare(source, out=self.data.parent, overwrite=True)
            train = _cache_labels(self.data)
        self.scored_at, self.scored_batch = self.recipe["imgsz"], self.recipe["batch"]
        if self.recipe.get("auto_augment") == "aerial":
            self.scored_at, self.scored_batch = validation_load(train, self.scored_at, self.scored_batch)

        described = yaml.safe_load(self.data.read_bytes())
        self.title, self.names = str(described.get("title", self.data.parent.name)), described["names"]
        self.split = "test" if described.get("test") else "val"
        self.small = next((d.small_classes for d in known_descriptions().values() if d.title == self.title), ())
        changed = [f"{key} is {self.recipe[key]:g}, not {paper[key]}" for key in cuts if self.recipe[key] != paper[key]]
        changed += [f"the recipe is {budget.config}"] if budget.config else []
        changed += [f"validations is {self.validations}, not one an epoch"] if self.validations else []
        changed += ["the data set is not one of the paper's"] if self.title not in BY_CLASS else []
        changed += ["there is no test split, so these are validation figures"] if self.split == "val" else []
        self.protocol = [
            f"{self.title}: {self.recipe['epochs']:g} epochs at {self.recipe['imgsz']} px, batch {self.recipe['batch']}"
            f". Scores are Ultralytics' on the {self.split} images or tiles at {self.scored_at} px, for the best epoch"
            " in validation.",
            "Sizes are before fusing, at 640 px, with Ultralytics' anchor-free head; the paper's head uses anchors.",
            speed_note(self.timed_on, self.recipe["imgsz"]),
            *protocol_notes(changed),
        ]

    def scores(self, model: str, seed: int) -> dict[str, float]:
        """Train a row, or go on where an earlier call stopped, and score it.

        Args:
            model: A model's YAML file, or a checkpoint.
            seed: Of the run.

        Returns:
            The `TOTALS`, and AP50 as `AP <class>` for each class and for the small ones, all from 0 to 1.
        """
        folder = self.out / "runs" / f"{Path(model).stem}-{fingerprint(model)[:4]}-seed-{seed}"
        with safe_loading(_named_code(model)), _logs_to_stderr():
            self._train(model, seed, folder)
            metrics = YOLO(folder / "weights" / "best.pt").val(
                data=str(self.data),
                split=self.split,
                imgsz=self.scored_at,
                batch=self.scored_batch,
                device=self.device,
                save_dir=str(folder / "scored"),
                plots=False,
                **self.loading,
            )
        box = metrics.box
        by_class = {metrics.names[index]: ap for index, ap in zip(box.ap_class_index, box.ap50, strict=True)}
        if small := [by_class[name] for name in self.small if name in by_class]:
            by_class[SMALL] = statistics.fmean(small)
        return dict(zip(TOTALS, box.mean_results(), strict=True)) | {f"AP {name}": ap for name, ap in by_class.items()}

    def speed(self, model: str) -> float:
        """Frames per second of `model`, fused, with its boxes decoded but not suppressed."""
        with _built(model, len(self.names)) as network:
            return frames_per_second(network.fuse(verbose=False), 3, self.recipe["imgsz"], self.timed_on)

    def _train(self, model: str, seed: int, folder: Path) -> None:
        last, epochs = folder / "weights" / "last.pt", self.recipe["epochs"]
        arguments: dict[str, Any]
        if last.is_file():
            yolo, arguments = YOLO(last), {"resume": True}
            if not 0 < yolo.ckpt["epoch"] + 1 < math.ceil(epochs):  # -1 once finished
                return
        else:
            (folder / "results.csv").unlink(missing_ok=True)  # of a run killed in its first epoch; rows are appended
            yolo = YOLO(model)
            arguments = self.recipe | {"epochs": math.ceil(epochs), "seed": seed, "save_dir": str(folder)}
        if epochs % 1:
            yolo.add_callback("on_train_batch_end", _StopWithin(epochs))
        if self.validations:
            yolo.add_callback("on_train_epoch_start", functools.partial(_validate_seldom, self.validations))
        yolo.train(RowTrainer, data=str(self.data), device=self.device, **arguments | self.loading)


class RowTrainer(BoxTrainer):
    """Ends without validating the best epoch again, since the row is scored next."""

    def final_eval(self) -> None:
        for file in (self.last, self.best):
            if RANK in {-1, 0} and file.exists():
                strip_optimizer(file)


def _validate_seldom(count: int, trainer: Any) -> None:
    """Validate `count` epochs, evenly spread. The others have no fitness, so they cannot pass for the best."""
    trainer.args.val = (trainer.epoch + 1) * count // trainer.epochs > trainer.epoch * count // trainer.epochs
    trainer.fitness = None


def _cache_labels(file: Path) -> YOLODataset:
    """The training split, with all label caches written now. Rows that run at once would delete each other's."""
    with no_side_effects(), _logs_to_stderr():
        data = check_det_dataset(str(file), autodownload=False)
        splits = filter(data.get, ("train", "val", "test"))
        train, *_ = (YOLODataset(img_path=data[split], data=data, augment=False) for split in splits)
        return train


class _StopWithin:
    """Ends training part of the way through its last epoch."""

    def __init__(self, epochs: float) -> None:
        self.epochs, self.batches = epochs, 0

    def __call__(self, trainer: Any) -> None:
        self.batches += 1
        trainer.stop |= trainer.start_epoch + self.batches / len(trainer.train_loader) >= self.epochs


class _Undecoded(nn.Module):
    """A detector up to its head's last convolutions. Decoding boxes reads values, which a count of FLOPs has not."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Any:
        self.network.model[-1].training = True
        return self.network(x)


def measure_model(model: str, classes: int) -> dict[str, float]:
    """Millions of parameters and GFLOPs at 640 px of a model YAML or checkpoint with that many classes."""
    with _built(model, classes) as network:
        return measure(_Undecoded(network), 3, 640)


@contextmanager
def _built(model: str, classes: int) -> Iterator[DetectionModel]:
    with safe_loading(_named_code(model)), _logs_to_stderr():
        try:
            description = model if model.endswith(".yaml") else open_checkpoint(find_weights(model))[0].yaml
            yield DetectionModel(description, nc=classes, verbose=False)
        except FileNotFoundError:
            raise OrsiError(f"{model}: no such model; give a model's YAML file, or a checkpoint") from None
        except TypeError as error:  # how Ultralytics refuses a description that would run code
            raise OrsiError(f"{model}: {str(error).removeprefix('ERROR ')}") from None


def own_code(model: str) -> str:
    """A digest of a row that is the user's own YAML file or checkpoint. Any other row has none."""
    if not Path(model).is_file():
        return ""
    files = _named_code(model) if model.endswith(".yaml") else [Path(model)]
    layers = {key: value for key, value in _own_description(model).items() if key != "yaml_file"}
    return fingerprint(layers, content_fingerprint(files))


def _own_description(model: str) -> dict[str, Any]:
    return yaml_model_load(model) if model.endswith(".yaml") and Path(model).is_file() else {}


def _named_code(model: str) -> list[Path]:
    """The Python files of a row that is the user's own YAML file. A checkpoint may name none."""
    description = _own_description(model)
    rows = [*description.get("backbone", ()), *description.get("head", ())]
    return [plugin_file(row[2]) for row in rows if is_plugin(row[2])]


def _read_recipe(name: Path | str) -> dict[str, Any]:
    file = find_yaml(name, package_data("cfg") / "yolo_ext")
    recipe = yaml.safe_load(file.read_bytes())
    try:
        whole = get_cfg(overrides=recipe)
    except (SyntaxError, TypeError, ValueError) as error:  # how Ultralytics refuses a key or a value
        raise OrsiError(f"{file}: {str(error).splitlines()[0]}") from None
    kept = {key: value for key, value in recipe.items() if key not in ("model", "data", "device")}
    return {"epochs": whole.epochs, "batch": whole.batch, "imgsz": whole.imgsz} | kept


@contextmanager
def _logs_to_stderr() -> Iterator[None]:
    """Ultralytics logs to standard output, which is for our results."""
    handler: Any = LOGGER.handlers[0]
    stream, handler.stream = handler.stream, sys.stderr
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        handler.stream = stream
