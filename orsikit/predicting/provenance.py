"""Record how a result was made, in words that are fit for a stranger: files by name, never by place."""

import functools
from collections.abc import Sequence
from dataclasses import fields
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from orsikit.listing import unicode_name
from orsikit.metadata import Colour, Metadata
from orsikit.plots.preview import class_colour
from orsikit.predicting.jobs import Job
from orsikit.runtime import Predictor
from orsikit.runtime.precision import digest_of
from orsikit.scene import Source


def describe(
    job: Job,
    source: Source,
    predictor: Predictor,
    threshold: float,
    options: Any,
    classes: Sequence[str],
    colours: Sequence[Colour] | None = None,
) -> Metadata:
    """The legend and the provenance of one scene's result.

    Args:
        job: Has the inputs.
        source: Knows how they were read.
        predictor: The network, or a method without a weights file.
        threshold: The one that was applied.
        options: A dataclass of flags, of which those that differ from their default are recorded.
        classes: The names of the class ids from 1.
        colours: RGB for each class, in place of the usual ones.

    Returns:
        What the writers put into the files.
    """
    provenance = {"software": f"orsikit {_version()}", "model": _file_name(predictor.info.model)}
    if predictor.source.is_file():
        weights = predictor.source.with_suffix(".bin") if predictor.source.suffix == ".xml" else predictor.source
        provenance |= {"weights": unicode_name(weights.name), "weights_sha256": _sha256(weights, predictor.key)}
    provenance["threshold"] = f"{threshold:g}"
    for key, group in (("options", options), ("reading", source.rasters[0].reading)):
        given = [(one.name, value) for one in fields(group) if (value := getattr(group, one.name)) != one.default]
        if flags := [_flag(name, value) for name, value in given if name != "threshold"]:
            provenance[key] = " ".join(flags)
    provenance["inputs"] = ", ".join(input_names(job))
    colours = colours or [class_colour(index) for index in range(len(classes))]
    return Metadata({name: f"#{bytes(rgb).hex()}" for name, rgb in zip(classes, colours, strict=True)}, provenance)


def input_names(job: Job) -> list[str]:
    """Each date's file name, after that of its folder where only this tells the dates apart.

    An address prints without its password and query, and keeps no folder either: a shared link has its secret there.
    """
    inputs = ["array" if isinstance(image, np.ndarray) else str(image) for image in job.images]
    alike = len(set(map(_file_name, inputs))) < len(set(inputs))
    return [_file_name(one, 2 if alike and "://" not in one else 1) for one in inputs]


def _file_name(path: str, parts: int = 1) -> str:
    return unicode_name("/".join(PurePath(path).parts[-parts:]))


def _flag(name: str, value: object) -> str:
    values = () if value is True else value if isinstance(value, tuple) else [_file_name(str(value))]
    return " ".join([f"--{name.replace('_', '-')}", *map(str, values)])


@functools.lru_cache(maxsize=4)
def _sha256(path: Path, key: str) -> str:
    """`key` changes with the file's content, so a file that was trained further is read again."""
    return digest_of(path)


@functools.cache
def _version() -> str:
    try:
        return version("orsikit")
    except PackageNotFoundError:
        return "(not installed)"
