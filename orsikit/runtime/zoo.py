"""A job's networks and weights by name. Nothing here imports PyTorch before a network is really built."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from orsikit.config import Task, task_spec
from orsikit.errors import OrsiError
from orsikit.files import claim_file
from orsikit.runtime import Compute, Predictor, open_predictor
from orsikit.weights.model_info import ModelInfo
from orsikit.weights.plugins import is_plugin, load_object

if TYPE_CHECKING:
    from torch import nn

BEST = "best.safetensors"
BUNDLED = "bundled"
BACKBONE_KEYS = ("backbone", "freeze_backbone", "adapters")  # of a recipe, a ModelInfo and a constructor alike
ExportFormat = Literal["onnx", "openvino"]


@dataclass(frozen=True)
class Zoo:
    """The networks of `sod` or `changedet`.

    Attributes:
        task: The package.
        default: The network that is trained unless another is named.
        on_backbone: The networks that take any timm backbone; `--backbone` alone means the first.
        networks: Each built-in name's constructor, as `module:name`.
        bundled: What each bundled model knows, by its name. The first is the default.
    """

    task: Task
    default: str
    on_backbone: tuple[str, ...]
    networks: dict[str, str] = field(compare=False)
    bundled: dict[str, str] = field(compare=False)

    def listing(self) -> str:
        """The bundled models, a line each."""
        lines = [f"--weights {name:<24} {knows}" for name, knows in self.bundled.items()]
        return "\n".join(["Bundled models; the first is the default:", *lines])

    def is_bundled(self, weights: Path | str) -> bool:
        """Whether `--weights` names a bundled model. The user's own file or run folder of that name comes first."""
        path = Path(weights)
        own = path.is_file() or (path / BEST).is_file() or (path / "config.yaml").is_file()
        return str(weights) == BUNDLED or (str(weights) in self.bundled and not own)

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
        arguments: dict[str, object] = {"bands": info.bands}
        if not task_spec(self.task).binary:
            arguments["outputs"] = info.outputs
        if info.backbone:
            arguments |= {key: getattr(info, key) for key in BACKBONE_KEYS}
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
        """The file that `--weights` means: itself, a run folder's best, or a bundled model's."""
        if weights is None or self.is_bundled(weights):
            name = str(weights) if str(weights) in self.bundled else next(iter(self.bundled))
            return Path(pkgutil.resolve_name(self.task).__file__).with_name("bundled") / f"{name}.safetensors"
        path = Path(weights) / BEST if Path(weights).is_dir() else Path(weights)
        if not path.is_file() and Path(weights).is_dir():
            raise OrsiError(f"{weights} has no {BEST}; continue its training with --resume, or name a checkpoint file")
        if not path.is_file():
            raise OrsiError(
                f"{path}: no such file; give a checkpoint, a run folder, an exported model or one of the bundled "
                f"models: {', '.join(self.bundled)}"
            )
        return path

    def load(self, weights: Path | str | None = None, model: str | None = None) -> tuple["nn.Module", ModelInfo]:
        """A trained network in evaluation mode. `model` must name the code of a network that is not built in."""
        from orsikit.weights.checkpoint import read_weights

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
        return open_predictor(self.find(weights), self.task, compute, _Loader(self))

    def export(
        self,
        weights: Path | str | None,
        out: Path | str | None,
        form: ExportFormat | None,
        model: str | None,
        overwrite: bool,
    ) -> Path:
        """Write an ONNX or OpenVINO file, or a checkpoint in half precision.

        Args:
            weights: A checkpoint, a run folder or a bundled model; None for the default.
            out: The file. Without it, beside the weights, or in the current folder for bundled ones.
            form: The format. Without it, the suffix of `out` decides.
            model: FILE.py:NAME, for weights of the user's own network.
            overwrite: Replace an earlier file.

        Returns:
            The file that was written.
        """
        writers = {
            ".onnx": "orsikit.runtime.export:write_onnx",
            ".xml": "orsikit.runtime.export:write_openvino",
            ".safetensors": "orsikit.weights.checkpoint:write_half",
        }
        source, suffix = self.find(weights), ".xml" if form == "openvino" else ".onnx"
        beside = Path(source.name) if source.parent == self.find(None).parent else source
        path = Path(out) if out else beside.with_suffix(suffix)
        if form and path.suffix != suffix:
            raise OrsiError(f"{path}: --format {form} writes a file that ends in {suffix}; leave one of the two out")
        if path.suffix not in writers:
            raise OrsiError(
                f"{path}: end --out in .onnx for ONNX, .xml for OpenVINO or .safetensors for half precision"
            )
        with claim_file(path, inputs=[source], overwrite=overwrite):
            pkgutil.resolve_name(writers[path.suffix])(*self.load(source, model), path)
        return path


@dataclass(frozen=True)
class _Loader:
    """`Zoo.load` in a form that stays equal to itself through pickling."""

    zoo: Zoo

    def __call__(self, weights: Path, model: str | None) -> tuple["nn.Module", ModelInfo]:
        return self.zoo.load(weights, model)
