"""Write a network as ONNX or OpenVINO, with its normalisation inside the graph and its settings as metadata."""

import tempfile
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from orsikit import telemetry
from orsikit.files import atomic
from orsikit.model_info import METADATA_KEY, ModelInfo
from orsikit.nn.inference import Inference

OPSET = 18


def write_onnx(network: nn.Module, info: ModelInfo, path: Path) -> None:
    """The graph takes uint8 `pixels` N x H x W x C, of any batch and size, and gives `output`."""
    channels = info.bands * (2 if info.task == "changedet" else 1)
    example = torch.zeros(1, info.size, info.size, channels, dtype=torch.uint8)
    with atomic(path) as scratch, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Inference(network, info).eval(),
            (example,),
            scratch,
            input_names=["pixels"],
            output_names=["output"],
            dynamic_axes={"pixels": {0: "batch", 1: "height", 2: "width"}},
            opset_version=OPSET,
            dynamo=False,  # tracing takes a second or two where torch.export takes a minute
        )
        model = onnx.load(scratch)
        onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
        onnx.save(model, scratch)


def write_openvino(network: nn.Module, info: ModelInfo, path: Path) -> None:
    """The same graph as an `.xml` file with its `.bin` beside it."""
    telemetry.opt_out()
    import openvino

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, atomic(path) as scratch:
        write_onnx(network, info, Path(folder) / "model.onnx")
        openvino.save_model(openvino.Core().read_model(Path(folder) / "model.onnx"), scratch, compress_to_fp16=False)
