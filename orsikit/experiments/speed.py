"""How fast a network runs."""

import time

import torch
from torch import nn

from orsikit.runtime.devices import memory_format

WARM_UP_SECONDS, TIMED_SECONDS = 0.1, 0.4


@torch.no_grad()
def frames_per_second(network: nn.Module, channels: int, side: int, device: torch.device) -> float:
    """Time the forward pass on one float32 image at a time.

    Args:
        network: It is moved to `device`, and put in evaluation mode.
        channels: Of the input.
        side: Its height and width.
        device: Where to run.

    Returns:
        One over the median time of a pass.
    """
    network = network.eval().to(device)
    image = torch.rand(1, channels, side, side, device=device).contiguous(memory_format=memory_format(device))
    for seconds in (WARM_UP_SECONDS, TIMED_SECONDS):
        clocks = [time.perf_counter()]
        while clocks[-1] - clocks[0] < seconds:
            network(image)
            torch.get_device_module(device).synchronize()
            clocks.append(time.perf_counter())
    return 1 / torch.tensor(clocks, dtype=torch.float64).diff().median().item()


def speed_note(device: torch.device, side: int) -> str:
    """The line under a table that says what its FPS column measures."""
    threads = torch.get_num_threads()
    names = {"cpu": f"the CPU with {threads} {'thread' if threads == 1 else 'threads'}", "mps": "MPS"}
    name = names.get(device.type) or torch.cuda.get_device_name(device)
    return f"FPS is the network alone in PyTorch, on one float32 input of {side} px at a time, on {name}."
