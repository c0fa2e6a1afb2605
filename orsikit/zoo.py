"""A job's networks and weights by name. Nothing here imports PyTorch before a network is really built."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from orsikit.errors import OrsiError
from orsikit.files import guard_output
from orsikit.model_info import ModelInfo
from orsikit.plugins import anchored, is_plugin, load_object
from orsikit.runtime import Compute, Predictor, open_predictor

if TYPE_CHECKING:
    from torch import nn

BEST = "best.safetensors"
BUNDLED = "bundled"
ExportFormat = Literal["onnx", "openvino"]


@dataclass(frozen=True)
class Zoo:
    """The networks of `sod` or `changedet`.

    Attributes:
        task: The package.
        default: The network whose weights are bundled.
        networks: Each built-in name's constructor, as `module:name`.
    """

    task: Literal["sod", "changedet"]
    default: str
    networks: dict[str, str] = field(compare=False)

    def constructor(self, model: str) -> Callable[..., "nn.Module"]:
        """What a built-in name or `FILE.py:NAME` stands for."""
        if is_plugin(model):
            return load_object(model)
        if model not in self.networks:
            raise OrsiError(f"unknown model '{model}'; choose from {', '.join(self.networks)}, or give FILE.py:NAME")
        return pkgutil.resolve_name(self.networks[model])

    def build(self, info: ModelInfo) -> "nn.Module":
        """The network with random weights. A change network is also told its output channels: one where binary."""
        from torch import nn

        constructor = self.constructor(info.model)
        arguments = {"bands": info.bands} | ({} if self.task == "sod" else {"outputs": info.outputs})
        try:
            inspect.signature(constructor).bind(**arguments)
        except TypeError as error:
            call = f"{info.model.rpartition(':')[2]}({'=, '.join(arguments)}=)"
            raise OrsiError(f"{info.model} cannot be called as {call}: {error}") from None
        network = constructor(**arguments)
        if not isinstance(network, nn.Module):
            raise OrsiError(f"{info.model} gives {type(network).__name__}, not an nn.Module")
        return network

    def find(self, weights: Path | str | None) -> Path:
        """The file that `--weights` means: itself, a run folder's best, or the bundled one."""
        if weights is None or str(weights) == BUNDLED:
            return Path(pkgutil.resolve_name(self.task).__file__).with_name("bundled") / f"{self.default}.safetensors"
        path = Path(weights) / BEST if Path(weights).is_dir() else Path(weights)
        if not path.is_file() and Path(weights).is_dir():
            raise OrsiError(f"{weights} has no {BEST}; continue its training with --resume, or name a checkpoint file")
        if not path.is_file():
            raise OrsiError(f"{path}: no such file; --weights takes a checkpoint, a run folder or an exported model")
        return path

    def load(self, weights: Path | str | None = None, model: str | None = None) -> tuple["nn.Module", ModelInfo]:
        """A trained network in evaluation mode. `model` must name the code of a network that is not built in."""
        from orsikit.checkpoint import read_weights

        path = self.find(weights)
        state, info = read_weights(path, self.task)
        if is_plugin(info.model) and model is None:
            raise OrsiError(f"{path} was trained with your own network; to run that code, add --model {info.model}")
        network = self.build(replace(info, model=model or info.model))
        try:
            network.load_state_dict(state)
        except RuntimeError:
            raise OrsiError(f"{path} does not fit {model or info.model}; it holds weights of {info.model}") from None
        return network.eval(), info

    def predictor(self, weights: Path | str | None = None, compute: Compute = Compute()) -> Predictor:
        """The network of a checkpoint or exported file, ready for pixels."""
        if compute.model:  # a cluster's workers start in other folders
            compute = replace(compute, model=anchored(compute.model))
        return open_predictor(self.find(weights), self.task, compute, _Loader(self, compute.model))

    def export(
        self, weights: Path | str | None, out: Path | str | None, form: ExportFormat, model: str | None, overwrite: bool
    ) -> Path:
        """Write an ONNX or OpenVINO file, or a checkpoint in half precision; a suffix of `out` wins over `form`."""
        from orsikit.checkpoint import write_half
        from orsikit.runtime.export import write_onnx, write_openvino

        writers = {".onnx": write_onnx, ".xml": write_openvino, ".safetensors": write_half}
        source = self.find(weights)
        beside = Path(source.name) if source == self.find(None) else source
        path = Path(out) if out else beside.with_suffix(".onnx" if form == "onnx" else ".xml")
        if path.suffix not in writers:
            raise OrsiError(
                f"{path}: end --out in .onnx for ONNX, .xml for OpenVINO or .safetensors for half precision"
            )
        for file in (path, path.with_suffix(".bin")) if path.suffix == ".xml" else (path,):
            guard_output(file, inputs=[source], overwrite=overwrite)
        writers[path.suffix](*self.load(source, model), path)
        return path


@dataclass(frozen=True)
class _Loader:
    """`Zoo.load` with its model bound, in a form that stays equal to itself through pickling."""

    zoo: Zoo
    model: str | None

    def __call__(self, weights: Path) -> tuple["nn.Module", ModelInfo]:
        return self.zoo.load(weights, self.model)
