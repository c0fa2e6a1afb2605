"""Compile an OpenVINO graph for this CPU, in a precision and for an input shape, and keep it for the next run."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
import openvino
from openvino import opset13 as ops
from openvino.passes import ConstantFolding

from orsikit.files import atomic, fingerprint
from orsikit.runtime.compiled import cached_graph
from orsikit.runtime.int8 import quantise
from orsikit.runtime.precision import ISA_CAPS, Precision

MOST_STREAMS = 4  # each holds one tile's activations, so more would unbound memory on a large machine
FEW_CHANNELS = 4
BILINEAR = {"mode": "linear_onnx", "coordinate_transformation_mode": "half_pixel", "antialias": False}


@dataclass(frozen=True)
class Compiler:
    """Compiles one graph.

    Attributes:
        core: OpenVINO.
        model: The graph as it was read.
        key: A fingerprint of the graph, `ranges` and orsikit's code, which includes the rewrites below.
        precision: The number format.
        ranges: For INT8; see `orsikit.runtime.int8`.
    """

    core: openvino.Core
    model: openvino.Model
    key: str
    precision: Precision
    ranges: Mapping[str, np.ndarray]

    @property
    def streams(self) -> int:
        """How many tiles run side by side."""
        return min(self.core.get_property("CPU", "RANGE_FOR_STREAMS")[1], MOST_STREAMS)

    def compile(self, shape: tuple[int, ...] | None) -> openvino.CompiledModel:
        """The graph for one input `shape`, which is a fifth faster, or for any."""
        hint = "bf16" if self.precision.endswith("bfloat16") else "f32"
        options = {"NUM_STREAMS": self.streams, "INFERENCE_PRECISION_HINT": hint, "ENABLE_CPU_PINNING": False}
        cpu = [self.core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        machine = openvino.__version__, cpu, [os.environ.get(cap) for cap in ISA_CAPS]
        path = cached_graph(f"{fingerprint(self.key, self.precision, shape, options, machine)}.blob")
        with suppress(FileNotFoundError, RuntimeError):  # a damaged file is made again
            return self.core.import_model(path.read_bytes(), "CPU", options)
        compiled = self.core.compile_model(self._prepared(shape), "CPU", options)
        with suppress(OSError), atomic(path) as scratch:
            scratch.write_bytes(compiled.export_model().getvalue())
        return compiled

    def _prepared(self, shape: tuple[int, ...] | None) -> openvino.Model:
        model = self.model.clone()
        if shape:
            model.reshape(shape)
            ConstantFolding().run_on_model(model)
            _normalise_by_rows(model)
            _upsample_logits(model)
        if self.precision.startswith("int8"):  # last, as folding would turn its weights back into floats
            quantise(model, self.ranges)
        return model


def _normalise_by_rows(model: openvino.Model) -> None:
    """Normalise the pixels as they lie. OpenVINO would turn them into planes for it, and back for the first layer."""
    chain = [model.get_parameters()[0]]
    while len(users := chain[-1].output(0).get_target_inputs()) == 1 and len(chain) < 5:
        chain.append(next(iter(users)).get_node())
    if [node.get_type_name() for node in chain[1:]] != ["Transpose", "Convert", "Multiply", "Add"]:
        return
    shape = list(chain[0].output(0).shape)
    scale, shift = (np.tile(node.input_value(1).get_node().get_data().ravel(), shape[2]) for node in chain[3:])
    rows = ops.convert(ops.reshape(chain[0], [*shape[:2], -1], False), "f32")
    normalised = ops.reshape(ops.add(ops.multiply(rows, scale), shift), shape, False)
    chain[-1].output(0).replace(ops.transpose(normalised, [0, 3, 1, 2]).output(0))


def _upsample_logits(model: openvino.Model) -> None:
    """Double their size by plain arithmetic. OpenVINO's kernel needs many channels, and took up to a fifth of all."""
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Interpolate" or not BILINEAR.items() <= node.get_attributes().items():
            continue
        before, after = (list(port.partial_shape.get_min_shape()) for port in (node.input_value(0), node.output(0)))
        if len(after) == 4 and 0 < after[1] <= FEW_CHANNELS and all(np.multiply(before[2:], 2) == after[2:]):
            height, width = before[2:]
            across = cv2.resize(np.eye(width, dtype=np.float32), (width, 2 * width))
            wider = ops.matmul(node.input_value(0), across, False, True)
            above, below = (ops.gather(wider, (np.arange(height) + step).clip(0, height - 1), 2) for step in (-1, 1))
            near, far = (ops.constant(np.float32(weight)) for weight in (0.75, 0.25))
            halves = [wider * near + other * far for other in (above, below)]
            node.output(0).replace(ops.reshape(ops.concat(halves, 3), after, False).output(0))
