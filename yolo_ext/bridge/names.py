"""Bare names for our models, recipes and weights, and model YAML files that build on another."""

import functools
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

from orsikit.config import package_data
from orsikit.errors import OrsiError, raise_all

BUNDLED = Path(__file__).parents[1] / "bundled"
DEFAULT_WEIGHTS = "esf-mnet-dota.pt"


def packaged_yaml(name: object, folder: str) -> Path | None:
    """Our file of that bare name under `cfg/<folder>`, unless the user has a file of that name."""
    file = package_data("cfg") / folder / str(name)
    return file if Path(str(name)).name == str(name) and not Path(str(name)).exists() and file.is_file() else None


def weights_file(name: Any) -> Any:
    """A bundled checkpoint for its bare name, unless the user has a file of that name; anything else as it is."""
    bundled = {file.name: str(file) for file in BUNDLED.glob("*.pt")}
    return bundled[str(name)] if str(name) in bundled and not Path(name).exists() else name


def patch_checks(checks: ModuleType) -> None:
    """Let `cfg=` find our recipes."""
    stock = checks.check_yaml

    @functools.wraps(stock)
    def check_yaml(*args: Any, **kwargs: Any) -> Any:
        if args and (recipe := packaged_yaml(args[0], "yolo_ext")):
            args = (recipe, *args[1:])
        return stock(*args, **kwargs)

    checks.check_yaml = check_yaml  # type: ignore[attr-defined]


def has_base(description: dict[str, Any]) -> bool:
    """Whether a model YAML builds on another. A whole stock model may have a key `base` that means something else."""
    whole = {"backbone", "head"} <= description.keys()
    return "base" in description and (not whole or str(description["base"]).endswith((".yaml", ".yml")))


def read_model(file: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A model YAML as Ultralytics expects it, with its `base` filled in.

    The file's keys replace its base's. Then `swap` renames modules and `rows` replaces layers by index. A block given
    as `FILE.py:Name` is looked for beside the YAML file first.
    """
    if file.resolve() in seen:
        raise OrsiError(f"{file}: its 'base' leads back to itself; name another model there")
    try:
        model = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise OrsiError(f"{file}: not valid YAML: {' '.join(str(error).split())}") from None
    model = model if isinstance(model, dict) else {}
    if base := model.pop("base", None):
        model = read_model(_find_base(str(base), file), (*seen, file.resolve())) | model
    if not all(isinstance(model.get(part), list) for part in ("backbone", "head")):
        raise OrsiError(f"{file} is no model; it needs the lists 'backbone' and 'head', or a 'base' that has them")
    layers = [*model["backbone"], *model["head"]]
    swap, rows = model.pop("swap", None) or {}, model.pop("rows", None) or {}
    if not (isinstance(swap, dict) and isinstance(rows, dict) and all(isinstance(new, str) for new in swap.values())):
        raise OrsiError(f"{file}: write 'swap' as {{OLD: NEW}}, and 'rows' as {{NUMBER: LAYER}}")
    raise_all(
        f"{file}: layer {index} is {row}; write it as [from, repeats, block, [arguments]]"
        for index, row in (*enumerate(layers), *rows.items())
        if not (isinstance(row, list) and len(row) == 4 and isinstance(row[2], str) and isinstance(row[3], list))
    )
    used, last = {row[2] for row in layers}, len(layers) - 1
    problems = [f"{file}: 'swap' names {name}, which no layer uses" for name in swap if name not in used]
    problems += [f"{file}: 'rows' names layer {i}, but the last is {last}" for i in rows if i not in range(last + 1)]
    raise_all(problems)
    for index, row in enumerate(layers):
        row[:] = rows.get(index, [*row[:2], swap.get(row[2], row[2]), row[3]])
        source, _, name = row[2].rpartition(":")
        if source:
            beside = file.parent / source
            row[2] = f"{(beside if beside.is_file() else Path(source)).resolve()}:{name}"
    return model


def _find_base(name: str, child: Path) -> Path:
    for file in (child.parent / name, package_data("cfg") / "models" / name):
        if file.is_file() and not file.samefile(child):
            return file
    known = ", ".join(sorted(file.name for file in (package_data("cfg") / "models").glob("*.yaml")))
    raise OrsiError(f"{child}: its base {name} is not beside it; name such a file, or one of {known}")
