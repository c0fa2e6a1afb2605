"""The flags that say how box labels are to be read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Format = Literal["nwpu", "dota", "yolo", "voc", "coco", "vector", "raster"]


@dataclass(frozen=True)
class LabelOptions:
    """How to read box labels.

    Attributes:
        format: The labels' format, where a folder holds several.
        classes: The class names in order of their ids. Any other class is an error.
        attribute: The attribute of a vector file that holds the class.
        area: A vector file with the area that was labelled; land outside it is ignored, not taken as background.
        crs: The CRS of vector files that state none, such as EPSG:32650.
        encoding: The encoding of label text that is not UTF-8, such as gbk.
    """

    format: Format | None = None
    classes: tuple[str, ...] = ()
    attribute: str | None = None
    area: Path | str | None = None
    crs: str | None = None
    encoding: str | None = None
