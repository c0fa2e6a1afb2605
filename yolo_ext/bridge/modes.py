"""Ultralytics' `train`, `val`, `predict` and `export` for our models, and the `yolo` command around them.

This module loads while Ultralytics does, so it imports Ultralytics only inside its functions.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from orsikit.errors import OrsiError, explain
from orsikit.weights.model_info import METADATA_KEY
from yolo_ext.bridge.parsing import is_ours
from yolo_ext.bridge.side_effects import no_side_effects, stop_crash_reports
from yolo_ext.bridge.versions import looking_up
from yolo_ext.training.sample import SAMPLE, sample_arguments

_in_command: ContextVar[list[Any] | None] = ContextVar("in_command", default=None)  # our models that it has opened


def patch_command(cfg: Any) -> None:
    """Print our errors as one line, and undo what `patch_model` does to the command's default data."""
    stock = cfg.entrypoint

    @functools.wraps(stock)
    def entrypoint(*args: Any, **kwargs: Any) -> Any:
        token = _in_command.set([])
        try:
            return stock(*args, **kwargs)
        except OrsiError as error:
            sys.exit(f"error: {error}")
        except (FileNotFoundError, RuntimeError) as error:  # the trainer wraps the first in the second
            if not (_in_command.get() and isinstance(cause := error.__cause__ or error, FileNotFoundError)):
                raise
            sys.exit(f"error: {explain(cause)}")
        except KeyboardInterrupt:
            if not _in_command.get():
                raise
            print("Stopped.", file=sys.stderr)
            sys.exit(130)
        finally:
            if _in_command.get():
                _forget_sample()
            _in_command.reset(token)

    cfg.entrypoint = entrypoint


def patch_model(module: Any) -> None:
    """Give a `YOLO` object that holds one of our models its own modes. The class keeps Ultralytics'."""
    stock = module.Model.__init__

    @functools.wraps(stock)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        stock(self, *args, **kwargs)
        if not _holds_ours(getattr(self, "model", None)):
            return
        for name in _MODES:
            setattr(self, name, functools.partial(_run_mode, name, self))
        if (opened := _in_command.get()) is not None:
            with looking_up():
                from ultralytics.utils import DEFAULT_CFG
            opened.append(self)
            stop_crash_reports()
            DEFAULT_CFG.data = DEFAULT_CFG.data or SAMPLE  # the command would put in coco8.yaml and download it

    module.Model.__init__ = init


def _holds_ours(network: Any) -> bool:
    if not isinstance(network, str | Path):
        return is_ours(getattr(network, "yaml", None))
    with suppress(ImportError, AttributeError, TypeError):  # an exported file runs without us, if less quietly
        from ultralytics.nn.backends.base import BaseBackend

        return any(str(key).startswith(METADATA_KEY) for key in BaseBackend.read_metadata(network))
    return False


def _forget_sample() -> None:
    from ultralytics.utils import DEFAULT_CFG

    if DEFAULT_CFG.data == SAMPLE:
        DEFAULT_CFG.data = None


def _run_mode(name: str, yolo: Any, /, *args: Any, **kwargs: Any) -> Any:
    import torch

    from orsikit.runtime.devices import has_kernels, pick_device

    _forget_sample()  # the command has read it; each mode takes its defaults from there too
    if not kwargs.get("device") and torch.cuda.is_available() and not has_kernels(0):
        kwargs["device"] = str(pick_device())
    with no_side_effects():
        return _MODES[name](getattr(type(yolo), name), yolo, *args, **kwargs)


def _train(stock: Callable[..., Any], yolo: Any, /, trainer: Any = None, **kwargs: Any) -> Any:
    with looking_up():
        from ultralytics.utils import YAML, checks

        from yolo_ext.training.trainer import BoxTrainer, OrientedTrainer

    given = (YAML.load(checks.check_yaml(kwargs["cfg"])) if kwargs.get("cfg") else {}) | kwargs
    if given.get("resume") is True and not (yolo.ckpt or {}).get("optimizer"):
        raise OrsiError(f"{yolo.model_name} is not an unfinished run; give a stopped run's last.pt, or omit resume")
    if not given.get("resume") and given.get("data") in (None, SAMPLE):
        kwargs |= sample_arguments(yolo, given)
    return stock(yolo, trainer or {"detect": BoxTrainer, "obb": OrientedTrainer}.get(yolo.task), **kwargs)


def _val(stock: Callable[..., Any], yolo: Any, /, *args: Any, **kwargs: Any) -> Any:
    from ultralytics.utils import checks

    if not kwargs.get("data") and not checks.check_data_portable(yolo.overrides.get("data")):
        raise OrsiError(f"{yolo.model_name}: the data it was trained on is not here; give data=DIR/data.yaml")
    return stock(yolo, *args, **kwargs)


def _predict(stock: Callable[..., Any], yolo: Any, /, *args: Any, **kwargs: Any) -> Any:
    results = stock(yolo, *args, **kwargs)
    return _stream_without_side_effects(results) if inspect.isgenerator(results) else results


def _stream_without_side_effects(results: Iterator[Any]) -> Iterator[Any]:
    while True:
        with no_side_effects():
            result = next(results, None)
        if result is None:
            return
        yield result


def _export(stock: Callable[..., Any], yolo: Any, /, **kwargs: Any) -> Any:
    from yolo_ext.bridge.settings import stamp_metadata, stamp_openvino

    if (kwargs.get("int8") or str(kwargs.get("quantize")).lower() in ("8", "int8")) and not kwargs.get("data"):
        raise OrsiError("an INT8 export is calibrated on your imagery, not on COCO photos; give data=DIR/data.yaml")
    exporters: list[Any] = []
    callbacks = yolo.callbacks
    yolo.callbacks = {**callbacks, "on_export_start": [*callbacks["on_export_start"], stamp_metadata, exporters.append]}
    try:
        exported = stock(yolo, **kwargs)
    finally:
        yolo.callbacks = callbacks
    if Path(exported).name.endswith("_openvino_model"):
        stamp_openvino(exporters[0], Path(exported))
    return exported


_MODES: dict[str, Callable[..., Any]] = {"train": _train, "val": _val, "predict": _predict, "export": _export}
