"""What Ultralytics must not do while it works with one of our models.

Its own switches either act only before import or write the user's settings file. So the few names concerned are
replaced for the length of the call and then put back, and stock models in the same process behave as ever.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orsikit.files import atomic
from orsikit.runtime import telemetry
from yolo_ext.bridge.versions import looking_up

if TYPE_CHECKING:
    from torch import nn

_lock = threading.Lock()
_users = 0
_stock: list[tuple[object, str, object]] = []


@contextmanager
def no_side_effects() -> Iterator[None]:
    """No analytics, `pip install` or download, and no rewriting of settings, JPEG files or checkpoints in place."""
    global _users
    telemetry.opt_out()
    with _lock:
        if not _users:
            with looking_up():  # all are found before any is replaced
                replacements = _replacements()
                _stock[:] = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
            for owner, name, value in replacements:
                setattr(owner, name, value)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _stock and not _users:
                setattr(*_stock.pop())


def stop_crash_reports() -> None:
    """The `yolo` command starts Sentry where that is installed, and reports a crash as the process ends."""
    if (sentry := sys.modules.get("sentry_sdk")) and Path(sys.argv[0]).name == "yolo":
        sentry.init(dsn="")


def _replacements() -> list[tuple[object, str, object]]:
    from ultralytics import cfg
    from ultralytics.data import utils as data
    from ultralytics.engine import exporter, trainer
    from ultralytics.utils import checks, events, plotting

    stock_check = data.check_image

    def check_image(file: str) -> tuple[str, Any]:
        message, shape = stock_check(file)
        return message.replace(
            "corrupt JPEG restored and saved", "the JPEG has no end mark; reading it as it is"
        ), shape

    # On first use Ultralytics sets its runs folder, for good, to one in the Git clone that holds the environment.
    runs = Path(cfg.SETTINGS["runs_dir"])
    chosen = runs.name != "runs" or not (runs.parent / ".git").exists()
    return [
        (cfg, "SETTINGS", {**cfg.SETTINGS, "runs_dir": str(runs) if chosen else "runs"}),
        (events.events, "enabled", False),
        (checks, "AUTOINSTALL", False),
        (checks, "check_pip_update_available", lambda: False),
        (data, "check_font", _local_font),
        (plotting, "check_font", _local_font),
        (trainer, "check_amp", check_amp),
        (trainer, "strip_optimizer", _strip_optimizer),
        (exporter, "SETTINGS", dict(exporter.SETTINGS)),  # an export notes there that it has shown a tip
        (data, "_replace_image", lambda *_: None),
        (data, "check_image", check_image),
    ]


def _strip_optimizer(file: Path, updates: dict[str, Any] | None = None) -> dict[str, Any]:
    from ultralytics.utils import LOGGER
    from ultralytics.utils.torch_utils import strip_optimizer

    def hide_scratch_name(record: Any) -> bool:
        return str(scratch) not in record.getMessage()

    with atomic(file) as scratch:
        LOGGER.addFilter(hide_scratch_name)
        try:
            return strip_optimizer(file, str(scratch), updates)
        finally:
            LOGGER.removeFilter(hide_scratch_name)


def _local_font(name: str) -> str:
    """The font that Ultralytics fetched earlier, else one that is installed."""
    from matplotlib import font_manager
    from ultralytics.utils import USER_CONFIG_DIR

    from orsikit.plots.figures import chinese_font

    if (USER_CONFIG_DIR / name).is_file():
        return str(USER_CONFIG_DIR / name)
    return font_manager.findfont(("Unicode" in name and chinese_font()) or "DejaVu Sans")


def check_amp(model: "nn.Module") -> bool:
    """Whether mixed precision works on the model's device, judged by the model itself. Faulty GPUs give NaN."""
    import torch
    from ultralytics.utils import LOGGER

    from orsikit.runtime.devices import has_sound_float16

    device = next(model.parameters()).device
    if not has_sound_float16(device):
        return False
    trial: Any = deepcopy(getattr(model, "_orig_mod", model)).train()
    with torch.no_grad(), torch.autocast(device.type):
        outputs = trial(torch.rand(2, trial.yaml["channels"], 256, 256, device=device))
    works = bool(outputs.get("one2many", outputs)["scores"].isfinite().all())
    LOGGER.info("AMP: on" if works else "AMP: off, as half precision gives NaN on this device")
    return works
