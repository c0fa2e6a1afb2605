"""The training loop."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from tqdm import tqdm

from orsikit.errors import OrsiError
from orsikit.nn.inference import Inference
from orsikit.tables import write_csv
from orsikit.training.batches import Batches
from orsikit.training.cuda_graph import Graphed
from orsikit.training.job import TrainingJob
from orsikit.training.run_folder import RunFolder
from orsikit.training.state import State
from orsikit.training.step import Step
from orsikit.training.store import Decoded
from orsikit.training.tensorboard import TensorBoardLog
from orsikit.training.validation import validate
from orsikit.training.world import World
from orsikit.weights.checkpoint import write_checkpoint
from orsikit.weights.model_info import ModelInfo

log = logging.getLogger(__name__)

SAVE_SECONDS = 60
DRAW_SECONDS = 30  # pictures cost about a second, which a run of quick epochs would notice
CHECK_STEPS = 10  # reading the loss makes a GPU wait, so it is read this seldom, and before every save
VALIDATION_FRACTION = 0.1  # of a run with a time limit, at most


@dataclass
class Trainer:
    """Takes a `State` to the end of its recipe, validating and saving on the way."""

    job: TrainingJob
    state: State
    info: ModelInfo
    batches: Batches
    held_out: list[Decoded]
    folder: RunFolder
    world: World
    step: Step
    graphed: bool
    workers: int
    curves: TensorBoardLog

    def __post_init__(self) -> None:
        device = self.world.device
        self.recipe, self.progress = self.state.recipe, self.state.progress
        self.model = Inference(self.state.average, self.info).to(device)
        self.learn: Callable[..., Tensor] = Graphed(self.step, self.state.optimizer) if self.graphed else self.step
        self.losses: list[Tensor] = []
        self.validation_seconds = self.validated_at = self.drawn_at = 0.0

    def run(self) -> None:
        """Train until the schedule ends. Ctrl-C saves, then raises KeyboardInterrupt."""
        progress, world = self.progress, self.world
        stream = self.batches.stream(progress.step, self.workers)
        started, saved_at = time.monotonic() - progress.seconds, progress.seconds
        fraction = self._fraction()
        if fraction < 1:  # a finished run may have been given more epochs or minutes
            progress.share = min(progress.share, fraction)
        elif world.rank == 0:
            log.info("Nothing is left to train: --epochs and --minutes count from the run's start")
        with closing(stream), _interruptions() as interrupted, self._bar(fraction) as bar:
            while progress.share < 1:
                if fraction < 1:
                    asked = time.monotonic()
                    batch = next(stream)
                    progress.waiting += time.monotonic() - asked
                    self._step(*batch, fraction)
                stops: tuple[bool, ...] = ()
                if self._meeting_due():
                    clocks, stops = zip(*world.gather((time.monotonic() - started, interrupted.is_set())), strict=True)
                    progress.seconds = clocks[0]
                if progress.step == 1 and not progress.lead_in:
                    progress.lead_in = progress.seconds
                fraction = self._fraction()
                bar.update(100 * fraction - bar.n)
                validating = self._validation_due(fraction) and not any(stops)
                saving = validating or any(stops) or progress.seconds - saved_at > SAVE_SECONDS
                if saving or progress.step % CHECK_STEPS == 0:
                    bar.set_postfix_str(f"epoch {self._epoch():.1f}, loss {self._checked_loss(saving):.3f}", False)
                if validating:
                    bar.clear()
                    self._validate(fraction)
                if saving:
                    world.once(self._save)
                    saved_at = progress.seconds
                if any(stops):
                    log.info("Saved. Continue with --out %s --resume", self.folder.path)
                    raise KeyboardInterrupt
        if world.rank == 0:
            samples, seconds = progress.step * self.batches.batch, progress.seconds - progress.lead_in
            log.info(
                "%d samples, %.1f a second with validation, after %.1f s to start",
                *(samples, samples / (seconds or progress.seconds), progress.lead_in),
            )

    def _save(self) -> None:
        self.state.save(self.folder.last, self.info)
        self.curves.flush()

    def _step(self, pixels: Tensor, mask: Tensor, fraction: float) -> None:
        device = self.world.device
        torch.manual_seed(hash((self.recipe.seed, self.progress.step, self.world.rank)))
        self.state.set_rate(rate := self.recipe.lr * self.recipe.rate_factor(fraction))
        if device.type == "cuda":
            pixels, mask = pixels.pin_memory(), mask.pin_memory()
        self.losses.append(
            self.learn(*(part.to(device, non_blocking=device.type == "cuda") for part in (pixels, mask)))
        )
        self.state.update_average()
        self.progress.step += 1
        if self.progress.step % CHECK_STEPS == 0 and len(latest := torch.cat(self.losses)[-CHECK_STEPS:]):
            self.curves.add("train", {"loss": latest.mean().item(), "lr": rate}, self.progress.step)

    def _fraction(self) -> float:
        """How much of the schedule has passed, by steps or by the clock, whichever is further on."""
        recipe = self.recipe
        by_steps = self._epoch() / recipe.epochs if recipe.epochs else 0
        by_clock, lead_in = 0.0, self.progress.lead_in
        if recipe.minutes and self.progress.step:
            spent, allowed = self.progress.seconds + self.validation_seconds - lead_in, 60 * recipe.minutes - lead_in
            by_clock = spent / allowed if allowed > 0 else 1
        return min(max(by_steps, by_clock), 1)

    def _epoch(self) -> float:
        return self.progress.step / self.batches.steps_per_epoch

    def _meeting_due(self) -> bool:
        """Whether the processes now agree on the clock and on stopping. That makes each wait, so it is seldom."""
        step = self.progress.step
        return self.world.size == 1 or step == 1 or step % CHECK_STEPS == 0 or self._validation_due(self._fraction())

    def _validation_due(self, fraction: float) -> bool:
        recipe = self.recipe
        count = min(recipe.validations, math.ceil(recipe.epochs or recipe.validations))
        rested = self.progress.seconds - self.validated_at >= self.validation_seconds / VALIDATION_FRACTION
        crossed = int(fraction * count + 1e-9) > int(self.progress.share * count + 1e-9)
        return fraction == 1 or (crossed and (rested or not recipe.minutes))

    def _checked_loss(self, weights_too: bool) -> float:
        """The mean loss since the last validation; NaN in it, or in the weights, ends the run."""
        losses = torch.cat(self.losses) if self.losses else torch.empty(0)  # a skipped batch has none
        self.losses, loss = [losses.to(self.world.device)], losses.sum().item() / max(len(losses), 1)
        if not all(self.world.gather(math.isfinite(loss) and (not weights_too or self.state.is_finite()))):
            kept = f"{self.folder.last} is the last good state"
            raise OrsiError(f"the loss became NaN by step {self.progress.step}; {kept}; train with a lower --lr")
        return loss

    def _validate(self, fraction: float) -> None:
        progress, began = self.progress, time.monotonic()
        self.world.broadcast_buffers(self.state.average)
        with self.step.autocast(), cudnn_benchmark(False):  # its few batches would not repay the search
            result = validate(self.model, self.held_out, self.job, self.world, self.step.mixed)
        row = {"epoch": round(self._epoch(), 2), "minutes": round(progress.seconds / 60, 2)}
        row |= {"loss": self._checked_loss(False), **result.scores, "threshold": result.threshold}
        monitor = self.job.monitor
        best = all(row[monitor] >= earlier[monitor] for earlier in progress.history)
        progress.history.append(row)
        self.curves.add("validation", {**result.scores, "threshold": result.threshold}, progress.step)
        self.curves.add("epoch", {key: row[key] for key in ("epoch", "loss")}, progress.step)
        progress.share, self.losses = fraction, []
        self.info = replace(self.info, threshold=result.threshold)

        def write() -> None:
            if best:
                write_checkpoint(self.folder.best, self.state.average.state_dict(), self.info)
            write_csv(self.folder.metrics, progress.history, list(row))
            if fraction == 1 or progress.seconds - self.drawn_at > DRAW_SECONDS:
                self.folder.draw(progress.history, monitor, result.examples)
                self.drawn_at = progress.seconds
            log.info("epoch %.1f: loss %.4f, validation %s %.4f", row["epoch"], row["loss"], monitor, row[monitor])

        self.world.once(write)
        self.validation_seconds = self.world.gather(time.monotonic() - began)[0]
        self.validated_at = progress.seconds

    def _bar(self, fraction: float) -> tqdm:
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        hidden = True if self.world.rank else None
        return tqdm(desc="Training", total=100, initial=100 * fraction, bar_format=layout, disable=hidden, leave=False)


@contextmanager
def cudnn_benchmark(enabled: bool) -> Iterator[None]:
    """Whether cuDNN times its kernels for each new shape, for a while."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, enabled
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


@contextmanager
def _interruptions() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that the step in hand is finished and saved."""
    flag = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: flag.set()) for number in numbers}
    try:
        yield flag
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
