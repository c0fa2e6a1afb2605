"""Open detector checkpoints without running code from them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np

from orsikit.errors import OrsiError
from orsikit.weights.plugins import is_plugin, plugin_file
from yolo_ext.bridge.hook import USER_PREFIX, import_user_file, recorded_file
from yolo_ext.bridge.side_effects import no_side_effects
from yolo_ext.bridge.versions import looking_up

named_files: ContextVar[frozenset[Path]] = ContextVar("named_files", default=frozenset())


@contextmanager
def safe_loading(files: Iterable[Path] = ()) -> Iterator[None]:
    """Make Ultralytics admit only known layers from checkpoints, and evaluate nothing of a model's description.

    Args:
        files: Python files that the user named. They are run, and the blocks that they hold are admitted too.
    """
    import torch
    from ultralytics.nn import tasks

    files = frozenset(files)
    blocks: list[Any] = [block for file in files for block in _blocks_in(file).values()]
    with looking_up():
        stock = tasks.SAFE_LOAD
    token = named_files.set(named_files.get() | files)
    tasks.SAFE_LOAD = True
    try:
        with no_side_effects(), torch.serialization.safe_globals([*blocks, *_plain_arrays()]):
            yield
    finally:
        tasks.SAFE_LOAD = stock
        named_files.reset(token)


def open_checkpoint(path: Path, model: str | None = None) -> tuple[Any, dict[str, Any]]:
    """A detector in full precision, and the rest of its checkpoint.

    Args:
        path: A `.pt` file, ours or a stock one.
        model: `FILE.py:NAME`, where the network has blocks from that file.

    Returns:
        The network, and Ultralytics' dictionary with its training arguments and metrics.
    """
    import torch
    from ultralytics.nn.tasks import load_checkpoint

    if path.suffix != ".pt":
        raise OrsiError(f"{path} is an exported model; give the .pt checkpoint that it came from")
    if model and not (is_plugin(model) and plugin_file(model).is_file()):
        raise OrsiError(f"--model {model}: no such Python file; give your own block as FILE.py:NAME")
    if not is_zipfile(path):
        raise OrsiError(f"{path} is damaged, or not from `yolo train`; give a checkpoint that is")
    try:
        with safe_loading(), torch.serialization.safe_globals(_own_blocks(path, model)):
            network, checkpoint = load_checkpoint(path)
    except (TypeError, ValueError, RuntimeError, ImportError, OSError) as error:  # a damaged or foreign file
        cause = str(error.__cause__ or error).partition("\n")[0]
        if "references types outside" in str(error):
            foreign = sorted(name for name in _pickled_names(path) if not name.startswith(("ultralytics.", "torch.")))
            cause = f"opening it would run code that is no known layer: {', '.join(foreign[:5])}".rstrip(": ")
        raise OrsiError(f"{path} is damaged, or not from `yolo train` ({cause}); give a checkpoint that is") from None
    if network.task not in ("detect", "obb") or not hasattr(network.model[-1], "one2many"):
        raise OrsiError(f"{path} is not a YOLO model for horizontal or oriented boxes; give one that is")
    return network, checkpoint


def _plain_arrays() -> list[Any]:
    """What unpickles NumPy arrays and scalars of numbers, in which some checkpoints keep their metrics."""
    rebuild = np.zeros(0).__reduce__()[0]
    names = [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    return [np.ndarray, *names, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}]


def _pickled_names(path: Path) -> list[str]:
    import torch

    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return [name for name in names if name not in ("builtins.getattr", "builtins.set")]


def _own_blocks(path: Path, model: str | None) -> list[Any]:
    """The named file's blocks, under the names by which the checkpoint knows them wherever that file lay."""
    blocks = _blocks_in(plugin_file(model)) if model else {}
    admitted: list[Any] = list(blocks.values())
    for name in _pickled_names(path):
        module, _, attribute = name.rpartition(".")
        if not module.startswith(USER_PREFIX):
            continue
        if attribute not in blocks:
            wanted = f"{recorded_file(module).name}:{attribute}"
            raise OrsiError(f"{path} holds a block of your own; to run that code, add --model {wanted}")
        admitted.append((blocks[attribute], name))
    return admitted


def _blocks_in(file: Path) -> dict[str, type]:
    """The layers that a file defines or imports by name, but not those that PyTorch and Ultralytics bring."""
    from torch import nn

    return {
        name: value
        for name, value in vars(import_user_file(file)).items()
        if isinstance(value, type)
        and issubclass(value, nn.Module)
        and (value.__module__.startswith(USER_PREFIX) or not value.__module__.startswith(("torch.", "ultralytics.")))
    }
