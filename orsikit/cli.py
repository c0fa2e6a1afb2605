"""Turn a public function into a command, so that flags, help and the Python API cannot drift apart."""

import argparse
import ast
import dataclasses
import inspect
import io
import logging
import os
import re
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.resources import files
from typing import Any, Literal

import docstring_parser

from orsikit.errors import OrsiError

PACKAGES = ("orsikit", "yolo_ext", "sod", "changedet")


def run(function: Callable[..., object], argv: Sequence[str] | None = None) -> None:
    """Parse the command line into `function`'s parameters, call it and print what it returns.

    Keyword-only parameters become flags and the others positional arguments, with help from the docstring's `Args`.
    A parameter whose type is a dataclass adds that class's fields as flags. Of a union, the command line takes the
    first member. The exit status is 1 after an `OrsiError`, or where the result has a non-empty `failures` list.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file name must not crash a legacy console
    parsed = docstring_parser.parse(function.__doc__ or "")
    parser = argparse.ArgumentParser(
        prog=f"python -m {getattr(sys.modules['__main__'].__spec__, 'name', function.__module__)}",
        description=f"{parsed.short_description or ''} {parsed.long_description or ''}",
        allow_abbrev=False,
    )
    actions = list(_add_arguments(parser, function, flags_only=False))
    lists = [flag for action in actions if isinstance(action.type, _Numbers) for flag in action.option_strings]
    values = vars(parser.parse_args(_join_numbers(sys.argv[1:] if argv is None else argv, lists)))
    _log_to_stderr()
    try:
        result = _call(function, values)
    except (OrsiError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    if result is not None and os.environ.get("RANK", "0") == "0":  # under torchrun, once
        print(result)
    if failures := getattr(result, "failures", None):
        sys.exit("\n".join(f"error: {failure}" for failure in failures))


def list_commands(package: str) -> None:
    """Print each runnable module of `package` with its docstring's first line, without importing any."""
    for file in sorted(files(package).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".py") and not file.name.startswith("_"):
            source = file.read_text(encoding="utf-8")
            if '\nif __name__ == "__main__":' in source:
                summary = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
                print(f"python -m {package + '.' + file.name[:-3]:<24} {summary}")


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    for name in (*PACKAGES, "__main__"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)


def _parameters(target: Callable[..., object]) -> Iterator[tuple[inspect.Parameter, Any]]:
    """Each parameter with the type that the command line gives it."""
    for parameter in inspect.signature(target).parameters.values():
        hint = parameter.annotation
        if isinstance(hint, str):  # quoted, so that later members of a union need no import
            hint = eval(hint.split(" | ")[0], vars(sys.modules[target.__module__]))
        yield parameter, _first_member(hint)


def _first_member(hint: Any) -> Any:
    return typing.get_args(hint)[0] if typing.get_origin(hint) in (typing.Union, types.UnionType) else hint


def _add_arguments(
    parser: argparse.ArgumentParser, target: Callable[..., object], *, flags_only: bool
) -> Iterator[argparse.Action]:
    helps = {entry.arg_name: entry.description or "" for entry in docstring_parser.parse(target.__doc__ or "").params}
    for parameter, hint in _parameters(target):
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            yield from _add_arguments(parser, hint, flags_only=True)
            continue
        default = parameter.default
        text = helps.get(parameter.name, "").replace("%", "%%")
        if (default not in (parameter.empty, None, ()) and hint is not bool) or default is True:
            text += f" (default: {default})"
        options = {"help": text, **_type_options(hint, default)}
        if flags_only or parameter.kind is parameter.KEYWORD_ONLY:
            flag = "--" + parameter.name.replace("_", "-")
            yield parser.add_argument(flag, required=default is parameter.empty, default=default, **options)
        elif default is parameter.empty:
            yield parser.add_argument(parameter.name, **options)
        else:
            yield parser.add_argument(parameter.name, default=default, **{"nargs": "?", **options})


def _type_options(hint: Any, default: object) -> dict[str, Any]:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if hint is bool:
        return {"action": "store_true" if default is False else argparse.BooleanOptionalAction}
    if origin is Literal:
        return {"choices": members, "type": type(members[0])}
    if origin not in (list, tuple, Sequence):
        return {"type": hint}
    if members[0] in (int, float):
        return {"type": _Numbers(members[0])}
    return {"nargs": "+", **_type_options(_first_member(members[0]), default)}


@dataclasses.dataclass(frozen=True)
class _Numbers:
    """Parses numbers joined by commas."""

    kind: type

    def __call__(self, text: str) -> tuple[object, ...]:
        try:
            return tuple(map(self.kind, text.replace(",", " ").split()))
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected numbers, as in 3,2,1, but got '{text}'") from None


def _join_numbers(words: Sequence[str], flags: Collection[str]) -> list[str]:
    """`--bands 3 2 1` as `--bands 3,2,1`. Left to argparse, such a list would swallow a file name that follows it."""
    joined: list[str] = []
    for word in words:
        if len(joined) > 1 and joined[-2] in flags and re.fullmatch(r"[\d.,]*\d,?", word):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined


def _call(target: Callable[..., object], values: dict[str, Any]) -> object:
    arguments = {}
    for parameter, hint in _parameters(target):
        grouped = isinstance(hint, type) and dataclasses.is_dataclass(hint)
        value: Any = _call(hint, values) if grouped else values[parameter.name]
        arguments[parameter.name] = tuple(value) if typing.get_origin(hint) is tuple and value else value
    return target(**arguments)
