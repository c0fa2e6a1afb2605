"""Choose the PyTorch device that a `--device` flag means."""

import torch

from orsikit.errors import OrsiError


def pick_device(name: str = "auto") -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU. A bare number is a CUDA device, as in Ultralytics."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = (f"cuda:{name}" if name.isdecimal() else name).partition(":")
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if not (index or "0").isdecimal() or int(index or 0) >= present.get(kind, 0):
        choices = ", ".join(kind for kind, count in present.items() if count)
        raise OrsiError(f"--device {name}: this machine has no such device; choose from auto, {choices}")
    return torch.device(kind, int(index)) if index else torch.device(kind)
