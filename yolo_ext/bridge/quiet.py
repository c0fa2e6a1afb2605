"""What Ultralytics must not do while it works with one of our models.

Its own switches either act only before import or write the user's settings file. So the few names concerned are
replaced for the length of the call and then put back, and stock models in the same process behave as ever.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import nn

_lock = threading.Lock()
_users = 0
_stock: list[tuple[object, str, object]] = []


@contextmanager
def quiet() -> Iterator[None]:
    """No analytics, no `pip install`, no download of fonts or of a model for the AMP check, no rewritten JPEG."""
    global _users
    with _lock:
        if not _users:
            for owner, name, value in _replacements():
                _stock.append((owner, name, getattr(owner, name)))
                setattr(owner, name, value)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _stock and not _users:
                setattr(*_stock.pop())


def _replacements() -> list[tuple[object, str, object]]:
    from ultralytics.data import utils as data
    from ultralytics.engine import trainer
    from ultralytics.utils import checks, events, plotting

    stock_check = data.check_image

    def check_image(file: str) -> tuple[str, Any]:
        message, shape = stock_check(file)
        return message.replace(
            "corrupt JPEG restored and saved", "the JPEG has no end mark; reading it as it is"
        ), shape

    return [
        (events.events, "enabled", False),
        (checks, "AUTOINSTALL", False),
        (checks, "check_pip_update_available", lambda: False),
        (data, "check_font", _local_font),
        (plotting, "check_font", _local_font),
        (trainer, "check_amp", check_amp),
        (data, "_replace_image", lambda *_: None),
        (data, "check_image", check_image),
    ]


def _local_font(name: str) -> str:
    """The font that Ultralytics fetched earlier, else one that is installed."""
    from matplotlib import font_manager
    from ultralytics.utils import USER_CONFIG_DIR

    return str(USER_CONFIG_DIR / name) if (USER_CONFIG_DIR / name).is_file() else font_manager.findfont("DejaVu Sans")


def check_amp(model: nn.Module) -> bool:
    """Whether mixed precision works on the model's device, judged by the model itself. Faulty GPUs give NaN."""
    from ultralytics.utils import LOGGER

    device = next(model.parameters()).device
    if device.type in {"cpu", "mps"}:
        return False
    trial: Any = deepcopy(getattr(model, "_orig_mod", model)).train()
    with torch.no_grad(), torch.autocast(device.type):
        outputs = trial(torch.rand(2, trial.yaml["channels"], 256, 256, device=device))
    works = bool(outputs.get("one2many", outputs)["scores"].isfinite().all())
    LOGGER.info("AMP: on" if works else "AMP: off, as half precision gives NaN on this device")
    return works
