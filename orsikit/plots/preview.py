"""A picture of a result over its imagery, of bounded size for any scene."""

import colorsys
import textwrap
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from orsikit.metadata import Colour
from orsikit.scene import Grid, Source

SIDE = 1600
# Bright on vegetation, water and concrete alike.
COLOURS = (
    *((255, 48, 48), (255, 225, 25), (0, 220, 255), (255, 70, 255), (90, 255, 70)),
    *((255, 145, 0), (70, 110, 255), (255, 180, 200), (170, 255, 205), (165, 90, 255)),
    *((255, 125, 125), (0, 160, 140), (150, 75, 20), (190, 0, 90), (150, 160, 0), (20, 20, 140)),
)
_drawing = threading.Lock()  # Matplotlib's settings are global


def class_colour(index: int) -> Colour:
    """The RGB colour of the class with an index from 0. Past the chosen ones, hues follow at the golden angle."""
    if index < len(COLOURS):
        return COLOURS[index]
    red, green, blue = colorsys.hsv_to_rgb(index * 0.381966 % 1, (0.55, 0.9)[index % 2], (0.95, 0.75, 0.55)[index % 3])
    return round(255 * red), round(255 * green), round(255 * blue)


def is_page(preview: Path | str | None) -> bool:
    """Whether `--preview` asks for the page rather than a picture."""
    return Path(preview or "").suffix.lower() == ".html"


def preview_grid(source: Source) -> Grid:
    """The output grid at the size of a preview."""
    return source.output_grid.fitted(SIDE)


def write_preview(path: Path, pictures: Sequence[np.ndarray], caption: str, legend: Mapping[str, Colour]) -> None:
    """Write RGB pictures of one size side by side (wide ones above each other), over a caption and a key.

    Args:
        path: A PNG or JPEG file.
        pictures: uint8 H x W x 3 each.
        caption: Wrapped to their width.
        legend: Each name's colour.
    """
    from matplotlib.patches import Patch

    from orsikit.plots.figures import drawing, shorten

    axis = 0 if pictures[0].shape[1] > 1.5 * pictures[0].shape[0] else 1
    gap = np.full_like(pictures[0].take([0] * 8, axis), 255)
    sheet = np.concatenate([part for picture in pictures for part in (gap, picture)][1:], axis)
    zoom = max(1, 800 // max(sheet.shape))
    sheet = sheet.repeat(zoom, 0).repeat(zoom, 1)
    width = max(sheet.shape[1], 480)
    size = max(10, width / 120)  # points, so that the text stays readable when the picture is shown small
    line, letters = round(2.1 * size), int(width / (0.85 * size))
    names = [shorten(name, letters - 8) for name in legend]
    columns = max(1, letters // (max(map(len, names), default=0) + 8))
    text = textwrap.wrap(caption, letters)
    footer = line * (1 + len(text) + -(-len(names) // columns))
    height = sheet.shape[0] + footer
    with _drawing, drawing(path, width, height) as figure:
        figure.figimage(sheet, (width - sheet.shape[1]) // 2, footer, origin="upper")
        figure.text(8 / width, (footer - line / 3) / height, "\n".join(text), va="top", size=size)
        if names:
            keys = [Patch(color=np.divide(colour, 255).tolist()) for colour in legend.values()]
            figure.legend(keys, names, loc="lower left", ncols=columns, frameon=False, fontsize=size, borderpad=0)
