"""The three runtimes. Each imports its library only when used, and takes uint8 pixels N x H x W x C."""

import queue
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from orsikit.config import Task
from orsikit.errors import OrsiError
from orsikit.runtime import telemetry
from orsikit.runtime.batching import GPU_BATCH, Batcher
from orsikit.runtime.precision import Precision
from orsikit.weights.model_info import METADATA_KEY, ModelInfo

if TYPE_CHECKING:
    from torch import nn

CPU_BATCH = 1  # of PyTorch, which spreads one tile over the cores
KEPT_GRAPHS = 6  # compiled for one input shape each


class Engine(Protocol):
    """What `Predictor` needs of a runtime."""

    info: ModelInfo
    batch: int
    fixed_size: tuple[int, int] | None

    def __call__(self, pixels: np.ndarray) -> np.ndarray: ...


class TorchEngine:
    """Eager PyTorch; on a GPU in batches, which its callers' threads fill together.

    One thread runs the network, which may keep state between its steps, as Ultralytics' `Detect` does its anchors.
    cuDNN also plans each convolution anew for each thread.
    """

    fixed_size: tuple[int, int] | None = None

    def __init__(self, network: "nn.Module", info: ModelInfo, device: str, precision: Precision = "float32") -> None:
        from orsikit.nn.inference import Inference
        from orsikit.runtime.devices import pick_device

        self.info, self.device = info, pick_device(device)
        self.batch = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        self.network = Inference(network, info).to(self.device).eval()
        self.half, self.thread = precision == "float16", ThreadPoolExecutor(1)
        self.batcher = Batcher(lambda pixels: self.thread.submit(self._run, pixels).result(), self.batch)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.batcher(pixels)

    def _run(self, pixels: np.ndarray) -> np.ndarray:
        import torch

        from orsikit.nn.depthwise import NativeDepthwise

        kernels = NativeDepthwise() if self.device.type == "cuda" else nullcontext()
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=self.half), kernels:
            return self.network(torch.tensor(pixels, device=self.device)).float().cpu().numpy()


class GraphEngine:
    """What the runtimes of exported files share. Our graphs take pixels as they are; Ultralytics' take floats."""

    batch = 1

    def __init__(self, info: ModelInfo, takes_pixels: bool, shape: Sequence[object]) -> None:
        self.info, self.takes_pixels = info, takes_pixels
        height, width = shape[1:3] if takes_pixels else shape[2:]
        self.fixed_size = (height, width) if isinstance(height, int) and isinstance(width, int) else None

    def _feed(self, image: np.ndarray) -> np.ndarray:
        """One H x W x C image as the graph's input."""
        if self.fixed_size not in (None, image.shape[:2]):
            raise OrsiError(f"the exported model takes {self.fixed_size} px alone; export it with dynamic=True")
        if self.takes_pixels:
            return image[None]
        normalised = (image / 255 - self.info.mean) / self.info.std
        return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)


class OnnxEngine(GraphEngine):
    """ONNX Runtime on the CPU."""

    def __init__(self, path: Path, task: Task) -> None:
        telemetry.opt_out()
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        try:
            self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            raise _unreadable(path) from error
        self.input = self.session.get_inputs()[0]
        settings = self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        super().__init__(ModelInfo.from_json(settings, path, task), "uint8" in self.input.type, self.input.shape)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return np.concatenate([self.session.run(None, {self.input.name: self._feed(image)})[0] for image in pixels])


class OpenVinoEngine(GraphEngine):
    """OpenVINO on the CPU. Tiles run side by side, each alone, so a result never depends on its batch."""

    def __init__(
        self, path: Path, task: Task, key: str, precision: Precision, ranges: Mapping[str, np.ndarray]
    ) -> None:
        telemetry.opt_out()
        import openvino

        from orsikit.runtime.graphs import Compiler

        core = openvino.Core()
        try:
            model = core.read_model(path)
        except RuntimeError as error:
            raise _unreadable(path) from error
        place = ["framework", METADATA_KEY]  # where OpenVINO keeps an ONNX file's metadata
        settings = model.get_rt_info(place).astype(str) if model.has_rt_info(place) else None
        shape = [axis.get_length() if axis.is_static else None for axis in model.input().partial_shape]
        takes_pixels = model.input().element_type == openvino.Type.u8
        super().__init__(ModelInfo.from_json(settings, path, task), takes_pixels, shape)

        self.compiler = Compiler(core, model, key, precision, ranges)
        streams = self.compiler.streams
        self.batch, self.threads = 2 * streams, ThreadPoolExecutor(streams)
        self.requests, self.compiling = lru_cache(KEPT_GRAPHS)(self._requests), threading.Lock()
        # OpenVINO sets up its NumPy bridge on first use, and deadlocks if two threads get there together.
        _ = openvino.Tensor(np.zeros(1, np.uint8)).data

    def __call__(self, pixels: np.ndarray, one_shape: bool = False) -> np.ndarray:
        return np.concatenate(list(self.threads.map(partial(self._run, one_shape), pixels)))

    def _run(self, one_shape: bool, image: np.ndarray) -> np.ndarray:
        feed = self._feed(image)
        with self.compiling:
            idle = self.requests(feed.shape if one_shape else None)
        request = idle.get()
        try:
            request.start_async(feed)
            request.wait()
            return request.get_output_tensor(0).data.copy()
        finally:
            idle.put(request)

    def _requests(self, shape: tuple[int, ...] | None) -> "queue.LifoQueue[Any]":
        """The idle requests of the graph for one input shape, or of the one for any shape."""
        compiled, idle = self.compiler.compile(shape), queue.LifoQueue[Any]()
        for _ in range(self.compiler.streams):
            idle.put(compiled.create_infer_request())
        return idle


def _unreadable(path: Path) -> OrsiError:
    return OrsiError(f"{path} is not a complete ONNX or OpenVINO model; export it again")
