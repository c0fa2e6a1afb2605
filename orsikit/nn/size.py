"""How large a network is."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def measure(network: nn.Module, channels: int, side: int) -> dict[str, float]:
    """Millions of parameters, and GFLOPs (two for a multiply-add) for one square input. It uses the network up.

    The count runs on PyTorch's meta device, which costs no arithmetic and, unlike the CPU, counts attention too.
    """
    with FlopCounterMode(display=False) as counter:
        network.eval().to("meta")(torch.zeros(1, channels, side, side, device="meta"))
    return {"M params": sum(p.numel() for p in network.parameters()) / 1e6, "GFLOPs": counter.get_total_flops() / 1e9}
