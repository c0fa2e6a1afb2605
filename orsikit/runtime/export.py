"""Write a network as ONNX or OpenVINO, with its normalisation inside the graph and its settings as metadata."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from orsikit.errors import OrsiError
from orsikit.files import atomic
from orsikit.nn.inference import Inference
from orsikit.runtime import telemetry
from orsikit.tiling import STRIDE
from orsikit.weights.model_info import METADATA_KEY, ModelInfo

OPSET = 18


def write_onnx(network: nn.Module, info: ModelInfo, path: Path) -> None:
    """The graph takes uint8 `pixels` N x H x W x C, of any batch and size, and gives `output`."""
    with atomic(path) as scratch:
        scratch.write_bytes(_onnx_bytes(network, info))


def _onnx_bytes(network: nn.Module, info: ModelInfo) -> bytes:
    graph, inference = io.BytesIO(), Inference(network, info).eval()
    side = info.size if inference.logits else info.size + -info.size % STRIDE  # a detector's caller pads for it
    example = torch.zeros(1, side, side, info.in_channels, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            inference,
            (example,),
            graph,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=["output"],
            dynamic_axes={"pixels": {0: "batch", 1: "height", 2: "width"}},
            opset_version=OPSET,
            dynamo=False,  # with free sizes torch.export takes 20 s, not 1, and fails on the detector and fca-ef-lite
        )
    model = onnx.load_from_string(graph.getvalue())
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    return model.SerializeToString()


def write_openvino(network: nn.Module, info: ModelInfo, path: Path) -> None:
    """The same graph as an `.xml` file with its `.bin` beside it."""
    telemetry.opt_out()
    import openvino

    model = openvino.Core().read_model(_onnx_bytes(network, info))
    with atomic(path) as scratch:
        try:
            openvino.save_model(model, scratch, compress_to_fp16=False)
            openvino.Core().read_model(scratch)
        except RuntimeError:
            raise OrsiError(f"{path}: could not be written; check the free space on the disk") from None
