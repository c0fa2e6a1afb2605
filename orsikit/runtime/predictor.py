"""A network as a picklable callable, which each process loads once and in the fastest runtime at hand."""

import functools
import hashlib
import logging
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from orsikit.config import Task
from orsikit.errors import OrsiError
from orsikit.files import fingerprint
from orsikit.runtime.code import code_digest
from orsikit.runtime.compiled import cached_graph
from orsikit.runtime.engines import Engine, OnnxEngine, OpenVinoEngine, TorchEngine
from orsikit.runtime.precision import Checked, Precision, choose_precision, cpu_precisions, digest_of
from orsikit.weights.model_info import ModelInfo
from orsikit.weights.plugins import anchored

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger(__name__)
Load = Callable[[Path, str | None], tuple["nn.Module", ModelInfo]]
EXPORTS = (".onnx", ".xml")
_loading = threading.Lock()


@dataclass(frozen=True)
class Compute:
    """Where and how the network runs.

    Attributes:
        device: auto, cpu, cuda, cuda:N or mps.
        runtime: auto takes PyTorch on a GPU and OpenVINO on a CPU.
        scheduler: Address of a Dask scheduler whose workers do the work.
        model: FILE.py:NAME of your own network, for weights trained with one. A weights file alone runs no code.
        precision: auto takes float16 on a GPU, and on a CPU the fastest format in which the weights were checked
            to score as well. float32 gives the same result on any machine.
    """

    device: str = "auto"
    runtime: Literal["auto", "torch", "openvino", "onnx"] = "auto"
    scheduler: str | None = None
    model: str | None = None
    precision: Precision = "auto"


@dataclass(frozen=True)
class Predictor:
    """Maps uint8 pixels N x H x W x C to float32 results: probabilities N x K x H x W, or a detector's rows."""

    source: Path
    task: Task
    compute: Compute
    load: Load
    key: str  # of the weights' content and the code that builds the network
    one_shape: bool = field(default=False, compare=False, kw_only=True)

    @property
    def info(self) -> ModelInfo:
        """The settings stored with the weights."""
        return self.engine().info

    @property
    def batch(self) -> int:
        """How many tiles are worth sending at once."""
        return self.engine().batch

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The only height and width that a file exported without dynamic axes takes."""
        return self.engine().fixed_size

    def for_one_shape(self) -> Self:
        """The same network, told that many tiles of one shape will come, so that compiling for that shape pays."""
        return replace(self, one_shape=True)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self.compute.scheduler:
            _check_worker(self.source, self.compute)
        engine, pixels = self.engine(), np.ascontiguousarray(pixels)
        results = engine(pixels, self.one_shape) if isinstance(engine, OpenVinoEngine) else engine(pixels)
        if np.isnan(results).any():
            raise OrsiError(f"{self.source.name}: the network gives NaN; use other weights or --device cpu")
        return results

    def engine(self) -> Engine:
        """The network in its runtime, as this process has loaded it."""
        with _loading:
            return _open(self)


def open_predictor(source: Path, task: Task, compute: Compute, load: Load) -> Predictor:
    """Name a network, which is loaded on first use.

    Args:
        source: A checkpoint, or an exported `.onnx` or `.xml` file.
        task: The package whose model it must be.
        compute: The device, the runtime and the precision, which is settled here for the whole run.
        load: Turns a checkpoint and `compute.model` into a network. It must pickle, compare equal after that, and
            import PyTorch only when called: a cached model needs none.

    Returns:
        A callable from uint8 N x H x W x C pixels to float32 results.
    """
    if not source.is_file():
        raise OrsiError(f"{source}: no such weights file")
    if compute.model and source.suffix in EXPORTS:
        raise OrsiError(f"{source} is exported and holds its own network, so --model does nothing; leave it out")
    if compute.model:  # a cluster's workers start in other folders
        compute = replace(compute, model=anchored(compute.model))
    files = [source, source.with_suffix(".bin")] if source.suffix == ".xml" else [source]
    checked = Checked.read(source)
    ranges = hashlib.sha256(b"".join(values.tobytes() for values in checked.ranges.values())).hexdigest()
    key = fingerprint(*map(digest_of, files), ranges, task, compute.model, code_digest(task, compute.model))
    precision = choose_precision(compute.precision, _available(source, compute), checked, source.name)
    if compute.precision == "auto" and precision != "float32":
        log.info("Precision: %s (--precision float32 gives the same result on any machine)", precision)
    return Predictor(source.resolve(), task, replace(compute, precision=precision), load, key)


def _available(source: Path, compute: Compute) -> set[Precision]:
    """The precisions that this machine has, or that all workers of the cluster have."""
    from orsikit.parallel import on_each_worker

    if compute.precision == "float32":
        return {"float32"}
    here = functools.partial(_precisions, source, compute)
    return set.intersection(*on_each_worker(here, compute.scheduler)) if compute.scheduler else here()


def _precisions(source: Path, compute: Compute) -> set[Precision]:
    runtime = _runtime(source, compute)
    if runtime == "torch":
        from orsikit.runtime.devices import has_sound_float16, pick_device

        return {"float32", "float16"} if has_sound_float16(pick_device(compute.device)) else {"float32"}
    return cpu_precisions() if runtime == "openvino" else {"float32"}


def _runtime(source: Path, compute: Compute) -> str:
    runtime, device, exported = compute.runtime, compute.device, source.suffix in EXPORTS
    if device not in ("auto", "cpu") and (exported or runtime in ("onnx", "openvino")):
        remedy = "give the checkpoint that it was exported from" if exported else "leave --runtime out"
        raise OrsiError(f"{source.name} would run on the CPU, not on --device {device}; {remedy}")
    if exported and (runtime == "torch" or (runtime == "onnx" and source.suffix == ".xml")):
        raise OrsiError(f"{source} cannot run in {runtime}; leave --runtime out")
    if runtime != "auto":
        return runtime
    return "torch" if not exported and _wants_gpu(device) else "openvino"


@functools.lru_cache(maxsize=4)
def _open(predictor: Predictor) -> Engine:
    source, compute = predictor.source, predictor.compute
    runtime = _runtime(source, compute)
    if runtime == "torch":
        return TorchEngine(*predictor.load(source, compute.model), compute.device, compute.precision)

    def engine(path: Path) -> Engine:
        if runtime == "onnx":
            return OnnxEngine(path, predictor.task)
        return OpenVinoEngine(path, predictor.task, predictor.key, compute.precision, Checked.read(source).ranges)

    if source.suffix in EXPORTS:
        return engine(source)
    compiled = cached_graph(f"{predictor.key}.onnx")
    if compiled.exists():
        with suppress(OrsiError):  # a damaged file is made again
            return engine(compiled)
    _compile(predictor, compiled)
    return engine(compiled)


@functools.cache
def _check_worker(source: Path, compute: Compute) -> None:
    """A worker that joins a running cluster may lack the run's precision, and must not use another."""
    if compute.precision not in _precisions(source, compute):
        raise OrsiError(f"a worker cannot compute in {compute.precision} as the others do; add --precision float32")


def has_nvidia_driver() -> bool:
    """Whether there may be a CUDA GPU. Asking PyTorch costs seconds."""
    return shutil.which("nvidia-smi") is not None


def _wants_gpu(device: str) -> bool:
    if device != "auto":
        return device != "cpu"
    if not has_nvidia_driver():
        return False
    from orsikit.runtime.devices import pick_device

    return pick_device().type == "cuda"


def _compile(predictor: Predictor, path: Path) -> None:
    from orsikit.runtime.export import write_onnx

    network, info = predictor.load(predictor.source, predictor.compute.model)
    log.info("Compiling %s for this machine, once", predictor.source.name)
    write_onnx(network, info, path)
