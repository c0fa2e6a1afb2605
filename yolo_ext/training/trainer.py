"""Ultralytics' trainers with what our models need: ImageNet weights, aerial crops, safe saving and stored settings."""

import functools
import math
import statistics
import time
from copy import copy
from pathlib import Path
from typing import Any

from torch import nn
from ultralytics.data.utils import get_split_fraction, img2label_paths
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.models.yolo.obb import OBBTrainer, OBBValidator
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import LOGGER, RANK
from ultralytics.utils.patches import override_configs

from orsikit.errors import OrsiError
from orsikit.files import atomic
from orsikit.files.inputs import content_fingerprint
from orsikit.files.writing import sweep
from orsikit.nn.accelerate import accelerated
from orsikit.nn.allocator import reusing_memory
from yolo_ext.bridge.settings import store_info
from yolo_ext.bridge.side_effects import no_side_effects
from yolo_ext.bridge.versions import unfit
from yolo_ext.nn import PhaseOBB
from yolo_ext.training.aerial import AerialDataset
from yolo_ext.training.loss import POSITIVES, PhaseLoss

LARGEST_VALIDATION = 1024  # px, unless imgsz is larger
SAVE_SECONDS = 30  # between the saves of a run that does not validate its epochs
MOST_OVERFLOWS = 10  # steps in a row
LONGEST_WARMUP = 0.1  # fraction of a run with aerial crops
# Were one of these renamed, our method of that name would never be called.
OVERRIDDEN = (
    "_setup_train",
    "get_model",
    "get_dataloader",
    "build_dataset",
    "set_model_attributes",
    "preprocess_batch",
    "optimizer_step",
    "validate",
    "_handle_nan_recovery",
    "save_model",
    "resume_training",
)


def validation_load(train: Any, crop: int, batch: int) -> tuple[int, int]:
    """The `imgsz` and batch for validating beside aerial crops of the data set `train`.

    Images stay near their own resolution, and a batch has no more pixels than `batch` crops, so that it fits in memory.
    """
    side = statistics.median_low(max(label["shape"]) for label in train.labels)
    size = min(math.ceil(side / 32) * 32, max(crop, LARGEST_VALIDATION))
    return size, min(max(batch * crop**2 // size**2, 1), batch)


class BoxTrainer(DetectionTrainer):
    """Trains horizontal boxes. Each process of a multi-GPU run makes its own, so it enters `no_side_effects`."""

    last: Path
    best: Path
    model: Any
    ema: Any
    tloss: Any
    validator: Any
    optimizer: Any
    lf: Any
    amp: Any
    loss: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if missing := [name for name in OVERRIDDEN if not hasattr(DetectionTrainer, name)]:
            raise unfit(f"its trainer has no {missing[0]}")
        with no_side_effects():
            super().__init__(*args, **kwargs)
        self.planned_epochs, self.batches_done = self.epochs, 0
        self.finite_loss, self.overflows, self.next_save = None, 0, 0.0

    def train(self) -> None:
        with no_side_effects(), reusing_memory(self.device):
            try:
                super().train()
            finally:
                if isinstance(self.model, DetectionModel):
                    vars(self.model).pop("predict", None)

    def _setup_train(self) -> None:
        """Speed up the CPU's passes. The moving average, which is what gets saved, has been copied by then."""
        super()._setup_train()
        if self.device.type == "cpu" and isinstance(self.model, DetectionModel):  # not compiled or distilled
            mixed = self.args.amp not in {False, "fp32"}
            vars(self.model)["predict"] = functools.partial(accelerated, self.model.predict, mixed=mixed)

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Any:
        model = super().get_model(cfg, weights, verbose)
        if weights is None and self.args.pretrained and (name := model.yaml.get("imagenet")):
            from yolo_ext.training.imagenet import load_imagenet

            load_imagenet(model.model[: len(model.yaml["backbone"])], name)
            LOGGER.info(f"The backbone starts from timm's {name}")
        return model

    def get_dataloader(self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train") -> Any:
        size = self.args.imgsz
        if self.args.auto_augment == "aerial" and mode != "train":
            size, batch_size = validation_load(self.train_loader.dataset, size, batch_size)
        with override_configs(self.args, {"imgsz": size}):
            return super().get_dataloader(dataset_path, batch_size, rank, mode)

    def build_dataset(self, img_path: str, mode: str = "train", batch: Any = None) -> Any:
        args = self.args
        if args.auto_augment != "aerial" or mode != "train":
            return super().build_dataset(img_path, mode, batch)
        return AerialDataset(
            img_path=img_path,
            imgsz=args.imgsz,
            batch_size=batch,
            hyp=args,
            cache="ram" if args.cache in (True, "ram") else None,
            single_cls=args.single_cls,
            prefix="train: ",
            task=args.task,
            classes=args.classes,
            data=self.data,
            fraction=get_split_fraction(args.fraction, "train"),
        )

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Let batch norm's statistics follow quickly at first. With Ultralytics' pace a short run validates at zero."""
        # After 130 steps it is down to Ultralytics' 0.03. A compiled network would compile anew for each value.
        if self.ema and self.ema.updates <= 130 and not self.args.compile:
            for module in self.model.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.momentum = max(4 / (4 + self.ema.updates), 0.03)
        if self.args.compile and self.batches_done == 1:  # compiling takes minutes, which are no part of `time`
            self.train_time_start = time.time()
        self.batches_done += 1
        return super().preprocess_batch(batch)

    def optimizer_step(self) -> None:
        """An epoch of aerial crops is long, so the rate follows its schedule by the step or the clock."""
        args = self.args
        if args.auto_augment == "aerial":
            epoch = self.start_epoch + self.batches_done / len(self.train_loader)
            progress = epoch / self.epochs
            if args.time:
                begun = self.start_epoch / self.planned_epochs
                progress = begun + (1 - begun) * (time.time() - self.train_time_start) / (3600 * args.time)
            warm = max(epoch / args.warmup_epochs, progress / LONGEST_WARMUP) if args.warmup_epochs else 1
            for group in self.optimizer.param_groups:
                group["lr"] = group["initial_lr"] * min(warm, 1) * self.lf(min(progress, 1) * self.epochs)
        self._forget_overflow()
        super().optimizer_step()

    def _forget_overflow(self) -> None:
        """In float16 the scaler skips a batch that overflowed. Take it out of the mean loss and the statistics too."""
        if not self.scaler.is_enabled():
            return
        if math.isfinite(sum(self.tloss.values())):
            self.finite_loss = self.tloss
            if self.loss.isfinite():
                self.overflows = 0
        elif self.overflows < MOST_OVERFLOWS:
            self.tloss = self.finite_loss or {name: value.nan_to_num(0, 0, 0) for name, value in self.tloss.items()}
            self.overflows += 1
            for buffer, average in zip(self.model.buffers(), self.ema.ema.buffers(), strict=True):
                buffer.copy_(buffer.where(buffer.isfinite(), average))

    def validate(self) -> Any:
        """Ultralytics would validate in float16 after training in bfloat16, whose range is wider."""
        amp, self.amp = self.amp, self.amp and self.args.amp != "bf16"
        try:
            return super().validate()
        finally:
            self.amp = amp

    def _handle_nan_recovery(self, epoch: int) -> bool:
        """Stop before a broken epoch is saved. Ultralytics would save it in a first epoch, with zeros for NaN."""
        self._forget_overflow()
        if not all(value.isfinite().all() for value in (*self.tloss.values(), *self.ema.ema.state_dict().values())):
            kept = f"{self.last} holds the last good epoch" if self.last.exists() else "nothing was saved"
            raise OrsiError(f"the loss turned NaN in epoch {epoch + 1}; {kept}. Try a lower lr0, or amp=False")
        return False

    def save_model(self) -> bool:
        if not (self.args.val or self.stop) and time.monotonic() < self.next_save:
            return False  # on a few images, saving takes longer than an epoch
        self.next_save = time.monotonic() + SAVE_SECONDS
        store_info(self.ema.ema, self.args.imgsz, self.data, self.validator.metrics.box)
        folder, last, best = self.wdir, self.last, self.best
        with atomic(last) as scratch:  # `last.pt` moves into place after the others
            self.wdir, self.last, self.best = scratch.parent, scratch, scratch.with_name(best.name)
            try:
                return super().save_model()
            finally:
                self.wdir, self.last, self.best = folder, last, best

    def resume_training(self, ckpt: Any) -> None:
        """Also clear what a kill during a save leaves: its scratch folder, and a row for the epoch that runs again.

        A run continues only on the images and labels that it began with.
        """
        super().resume_training(ckpt)
        images = self.train_loader.dataset.im_files
        digest = content_fingerprint(file for file in map(Path, [*images, *img2label_paths(images)]) if file.is_file())
        if self.start_epoch and getattr(ckpt["ema"], "data_digest", digest) != digest:
            raise OrsiError(
                f"{self.args.data}: the training images or labels have changed since this run began; restore them, or"
                f" start a new run with model={self.args.model} and without resume"
            )
        self.ema.ema.data_digest = digest
        if self.start_epoch and RANK in {-1, 0}:
            sweep(self.wdir)
            if self.csv.exists():
                rows = self.csv.read_bytes().splitlines(keepends=True)
                with atomic(self.csv) as scratch:
                    scratch.write_bytes(b"".join(rows[: self.start_epoch + 1]))


class OrientedValidator(OBBValidator):
    """Suppresses among the best anchors only. Ultralytics compares all pairs, and stride 4 can give it 30,000."""

    def postprocess(self, preds: Any) -> Any:
        rows = preds[0] if isinstance(preds, list | tuple) else preds
        if not self.end2end:
            best = rows[:, 4:-1].amax(1, True).topk(min(POSITIVES * self.args.max_det, rows.shape[2])).indices
            rows = rows.gather(2, best.expand(-1, rows.shape[1], -1))
        return super().postprocess(rows)


class OrientedTrainer(BoxTrainer, OBBTrainer):
    """Trains oriented boxes."""

    def build_dataset(self, img_path: str, mode: str = "train", batch: Any = None) -> Any:
        try:
            return super().build_dataset(img_path, mode, batch)
        except ValueError as error:  # how Ultralytics refuses labels
            raise OrsiError(
                f"{self.args.data}: {error} For horizontal boxes, use the command that yolo_ext.prepare printed; for"
                " rotated ones, prepare the data with --oriented"
            ) from None

    def get_validator(self) -> OrientedValidator:
        return OrientedValidator(self.test_loader, self.save_dir, copy(self.args), self.callbacks)

    def set_model_attributes(self) -> None:
        super().set_model_attributes()
        if isinstance(head := self.model.model[-1], PhaseOBB):
            self.model.criterion = PhaseLoss(head.stride, self.args)
