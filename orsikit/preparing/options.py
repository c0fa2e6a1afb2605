"""The flags that say where a scene's labels are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Labelling:
    """How to read the labels of whole scenes.

    Attributes:
        attribute: The attribute of a vector file that holds the class. By default `class`, if there is one.
        area: The area that was labelled, as polygons or as rasters that are not zero there. Land outside it is
            ignored, not taken as background.
        crs: The CRS of vector files that state none, such as EPSG:32650.
        encoding: The encoding of a Shapefile's attributes where it states none, such as gbk.
        layer: The layer with the labels, where their file has several.
    """

    attribute: str | None = None
    area: Sequence[Path | str] = ()
    crs: str | None = None
    encoding: str | None = None
    layer: str | None = None

    @property
    def areas(self) -> list[Path]:
        """The files that `area` names."""
        return [Path(self.area)] if isinstance(self.area, str | Path) else [Path(file) for file in self.area]
