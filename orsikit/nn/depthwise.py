"""Depthwise convolutions on a GPU, without the wait for each new input shape."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_SWITCHING = threading.Lock()  # the switch is the process's, and two threads could leave it off


class NativeDepthwise(TorchFunctionMode):
    """Within this context, depthwise convolutions take PyTorch's own CUDA kernel and not cuDNN's.

    cuDNN compiles a kernel for each of them and each input shape, batch size included: two seconds a shape for our
    networks on an H100, which then need 25 ms for a full batch. Training has one shape, and keeps cuDNN.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if not (func is torch.conv2d and len(args) > 1 and args[1].shape[1] == 1):
            return func(*args, **kwargs or {})
        with _SWITCHING:  # `cudnn.flags` would raise in a program that has set `fp32_precision`
            before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
            try:
                return func(*args, **kwargs or {})
            finally:
                torch.backends.cudnn.enabled = before
