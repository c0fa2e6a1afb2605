"""Build models that hold our blocks, or the user's, through Ultralytics' own parser.

That parser gives an unknown module no input width. So it parses a stand-in `Conv` in each such row, which takes the
scaled widths, repeats and activation, and the real block then takes its place.
"""

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from orsikit.errors import OrsiError
from yolo_ext.bridge.hook import BLOCKS, BLOCKS_MODULE, import_user_file
from yolo_ext.bridge.loading import named_files
from yolo_ext.bridge.names import has_base, packaged_yaml, read_model, weights_file
from yolo_ext.bridge.versions import looking_up

HEAD = "PhaseOBB"
OURS = "orsikit"  # a key that marks a description as read by us


def is_ours(description: Any) -> bool:
    """Whether a model's parsed YAML is a file of ours, or names a block that only we or a user's file have.

    In a model of ours our blocks win over any of the same name in Ultralytics. Elsewhere such a name stays theirs.
    """
    from ultralytics.nn import tasks

    if not isinstance(description, dict):
        return False
    names = [row[2] for part in ("backbone", "head") for row in description.get(part, ())]
    return any(_is_block(name) and (OURS in description or not hasattr(tasks, name)) for name in names)


def patch_tasks(tasks: Any) -> None:
    """Teach `ultralytics.nn.tasks` our names and blocks. The wrappers pass on whatever arguments they get."""
    stock_yaml, stock_parse = tasks.yaml_model_load, tasks.parse_model
    stock_load, stock_init = tasks.torch_safe_load, tasks.DetectionModel.__init__

    @functools.wraps(stock_yaml)
    def yaml_model_load(*args: Any, **kwargs: Any) -> dict[str, Any]:
        path = _first(stock_yaml, args, kwargs)
        if file := packaged_yaml(path, "models"):
            return {"scale": "", **read_model(file), "yaml_file": str(path), OURS: True}
        description = stock_yaml(*args, **kwargs)
        if (has_base(description) or is_ours(description)) and Path(path).is_file():
            return {"scale": description["scale"], **read_model(Path(path)), "yaml_file": str(path), OURS: True}
        return description

    @functools.wraps(stock_parse)
    def parse_model(*args: Any, **kwargs: Any) -> Any:
        if not is_ours(description := _first(stock_parse, args, kwargs)):
            return stock_parse(*args, **kwargs)
        call = inspect.signature(stock_parse).bind(*args, **kwargs)
        verbose = call.arguments.get("verbose", True)

        def parse_quietly(stand_in: dict[str, Any]) -> Any:
            call.arguments |= {next(iter(call.signature.parameters)): stand_in, "verbose": False}
            return stock_parse(*call.args, **call.kwargs)

        return _parse(tasks, parse_quietly, description, verbose)

    @functools.wraps(stock_load)
    def torch_safe_load(*args: Any, **kwargs: Any) -> Any:
        if not args or (file := weights_file(args[0])) is args[0]:
            return stock_load(*args, **kwargs)
        return stock_load(file, *args[1:], **kwargs)[0], args[0]  # exports land beside this path: not in our package

    @functools.wraps(stock_init)
    def init(model: Any, *args: Any, **kwargs: Any) -> None:
        stock_init(model, *args, **kwargs)
        if is_ours(getattr(model, "yaml", None)):
            _finish(model)

    tasks.yaml_model_load, tasks.parse_model = yaml_model_load, parse_model
    tasks.torch_safe_load, tasks.DetectionModel.__init__ = torch_safe_load, init


def _first(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get(next(iter(inspect.signature(function).parameters)))


def _is_block(name: object) -> bool:
    return isinstance(name, str) and (".py:" in name or name in BLOCKS)


def _block_class(name: str, tasks: ModuleType) -> type[nn.Module]:
    file, _, attribute = name.rpartition(":")
    if not file:
        return getattr(import_module(BLOCKS_MODULE), name)
    with looking_up():
        restricted = tasks._SafeLoad.restricted()
    if restricted and Path(file).resolve() not in named_files.get():
        raise OrsiError(
            f"{file}: safe loading runs no file that a checkpoint names; give the model's YAML file, and leave"
            " ULTRALYTICS_SAFE_LOAD unset"
        )
    block = getattr(import_user_file(Path(file)), attribute, None)
    if not (isinstance(block, type) and issubclass(block, nn.Module)):
        raise OrsiError(f"{file} defines no nn.Module named {attribute}; correct the name in the model's YAML")
    return block


def _parse(tasks: Any, stock: Callable, description: dict[str, Any], verbose: bool) -> tuple[nn.Sequential, list[int]]:
    rows = [*description["backbone"], *description["head"]]
    blocks = {index for index, row in enumerate(rows) if _is_block(row[2]) and row[2] != HEAD}
    for index, (source, _, name, arguments) in enumerate(rows):
        if index in blocks and not (isinstance(source, int) and arguments and isinstance(arguments[0], int)):
            raise OrsiError(f"layer {index} ({name}) needs one input and its width first, as in [-1, 1, {name}, [64]]")
    stand_ins = [[*row[:2], "Conv", row[3][:1]] if index in blocks else row for index, row in enumerate(rows)]
    if rows[-1][2] == HEAD:
        stand_ins[-1] = [*rows[-1][:2], "Detect", rows[-1][3]]
    with looking_up():
        act, legacy = tasks.Conv.default_act, tasks.Detect.legacy
    try:
        layers, saved = stock({**description, "backbone": stand_ins, "head": []})
        for index, (_, _, name, arguments) in enumerate(rows):
            stand_in = layers[index]
            if name == HEAD:
                tasks.Conv.default_act = stand_in.cv2[0][0].act
                block: Any = _block_class(name, tasks)(stand_in.nc, _input_widths(stand_in))
            elif index in blocks:
                convs: list[Any] = list(stand_in) if isinstance(stand_in, nn.Sequential) else [stand_in]
                tasks.Conv.default_act = convs[0].act
                block = _build(_block_class(name, tasks), convs[0].conv, len(convs), arguments[1:])
            else:
                continue
            block.i, block.f, block.type = stand_in.i, stand_in.f, name.rpartition(":")[2]
            layers[index] = block
        if widths := description.get("slim_head"):
            _slim_head(layers[-1], widths)
    except KeyError as error:
        if unknown := [row[2] for row in rows if error.args == (row[2],)]:
            choices = f"one of Ultralytics', FILE.py:Name, or {', '.join(sorted(BLOCKS))}"
            raise OrsiError(f"no block is named {unknown[0]}; give {choices}") from None
        raise
    finally:  # the parser keeps these in classes, where the next stock model would meet them
        tasks.Conv.default_act, tasks.Detect.legacy = act, legacy
    table = [f"\n{'':>3}{'from':>20}{'n':>3}{'params':>10}  {'module':<20}arguments"]
    for layer, (source, repeats, name, arguments) in zip(layers, rows, strict=True):
        layer.np = sum(parameter.numel() for parameter in layer.parameters())
        table.append(f"{layer.i:>3}{source!s:>20}{repeats:>3}{layer.np:>10}  {name.rpartition(':')[2]:<20}{arguments}")
    if verbose:
        tasks.LOGGER.info("\n".join(table))
    return layers, saved


def _build(block: type[nn.Module], like: nn.Conv2d, repeats: int, arguments: list[Any]) -> nn.Module:
    """One block that takes the repeats as `n`, else that many blocks in a row."""
    c1, c2 = like.in_channels, like.out_channels
    if list(inspect.signature(block).parameters)[2:3] == ["n"]:
        return block(c1, c2, repeats, *arguments)
    blocks = [block(c2 if index else c1, c2, *arguments) for index in range(repeats)]
    return nn.Sequential(*blocks) if repeats > 1 else blocks[0]


def _input_widths(head: Any) -> list[int]:
    return [branch[0].conv.in_channels for branch in head.cv2]


def _slim_head(head: Any, widths: list[int]) -> None:
    """Cut each branch of a `Detect` or `OBB` to one 1x1 of that level's width before its prediction."""
    from ultralytics.nn.modules import Conv

    inputs = _input_widths(head)
    for branches in head.one2many.values():
        for level, (c1, width) in enumerate(zip(inputs, widths, strict=True)):
            branches[level] = nn.Sequential(Conv(c1, width), nn.Conv2d(width, branches[level][-1].out_channels, 1))


def _finish(model: Any) -> None:
    # Inputs are padded to the model's largest stride, and the backbone goes deeper than the head.
    if model.stride.max() < 32:
        model.stride = model.stride.new_tensor([*model.stride.tolist(), 32])
    if "imagenet" in model.yaml:  # Ultralytics has set its own epsilon, which those weights were not trained with
        for module in model.model[: len(model.yaml["backbone"])].modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps = 1e-5
