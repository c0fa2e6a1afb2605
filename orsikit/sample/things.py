"""What stands in the sample's landscape, and how each thing is painted."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from orsikit.sample.canvas import ROUND, SQUARE, Canvas, Plot

Kind = Literal["field", "lawn", "yard", "road", "sea", "vehicle", "ship", "building", "tree"]

GROUND: tuple[Kind, ...] = ("field", "lawn", "yard", "road", "sea")
CROPS = [(92, 116, 66), (112, 128, 74), (74, 100, 60), (156, 146, 100), (136, 116, 88), (128, 132, 84)]
ROOFS = [(166, 98, 76), (148, 88, 72), (128, 128, 132), (96, 98, 106), (178, 168, 154), (138, 116, 100)]
SHEDS = [(214, 216, 216), (184, 190, 196), (96, 134, 180), (200, 194, 180)]
PAINTS = [(236, 236, 236), (228, 230, 234), (186, 190, 196), (176, 44, 40), (50, 84, 156), (30, 32, 38)]
HULL = ((-1, -0.8), (-0.9, -1), (0.45, -1), (0.78, -0.62), (1, 0), (0.78, 0.62), (0.45, 1), (-0.9, 1), (-1, 0.8))


@dataclass(frozen=True)
class Thing:
    """Something on a plot, seen on the given `dates` (0 and 1). Its `seed` settles its looks."""

    kind: Kind
    plot: Plot
    seed: int
    dates: tuple[int, ...] = (0, 1)

    @property
    def outline(self) -> np.ndarray:
        """Its edge, N x 2 in pixels."""
        return self.plot.points(HULL if self.kind == "ship" else SQUARE)

    def paint(self, canvas: Canvas, date: int) -> None:
        """Paint it. Fields carry another crop on each date; all else keeps its looks."""
        rng = np.random.default_rng([self.seed, date if self.kind == "field" else 0])
        _PAINTERS[self.kind](canvas, self.plot, rng)


def _field(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    colour = rng.choice(CROPS) + rng.normal(0, 3, 3)
    canvas.fill(plot.points(), (88, 102, 66))
    crop = plot.inset(1.2)
    canvas.fill(crop.points(), colour)
    rows = max(2, int(crop.width / rng.uniform(1.6, 3)))
    for row in crop.cells(1, rows)[::2]:
        canvas.fill(row.points(), colour * rng.uniform(0.91, 0.97))


def _lawn(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    canvas.fill(plot.points(), np.array((100, 118, 74)) + rng.uniform(-8, 14) * np.array((1.3, 0.8, 0.8)))


def _yard(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    canvas.fill(plot.points(), np.array((140, 137, 130)) * rng.uniform(0.88, 1.08))


def _road(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    canvas.fill(plot.points(), (96, 97, 100))
    for dash in plot.part(-1, 1, -0.02, 0.02).cells(max(1, int(plot.length / 6)), 1)[2:-2:3]:
        canvas.fill(dash.points(), (176, 176, 170))


def _sea(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    """The shore runs along the plot's first end: sand, surf, and water that deepens."""
    across = np.linspace(-1, 1, 200)
    waves = sum(size * np.sin(across * plot.width / span + rng.uniform(0, 7)) for size, span in ((6, 120), (2, 37)))
    deep = np.array((30, 62, 80)) + rng.normal(0, 3, 3)
    bands = [(-14.0, np.array((182, 170, 140))), (7.0, np.array((150, 144, 122))), (10.0, np.array((190, 204, 200)))]
    bands += [(11.5 + step * 3, deep + np.multiply((58, 66, 44), 0.88**step)) for step in range(30)]
    for distance, colour in bands:
        shore = np.column_stack([-1 + 2 * (distance + waves * (1 if distance > 0 else 0.3)) / plot.length, across])
        canvas.fill(plot.points(np.vstack([shore, (1, 1), (1, -1)])), colour)


def _vehicle(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    canvas.shadow(plot.points(), 2)
    canvas.fill(plot.points(), rng.choice(PAINTS))
    for start, end in ((0.25, 0.42), (-0.68, -0.6)):
        canvas.fill(plot.part(start, end, -0.6, 0.6).points(), (52, 60, 72))


def _ship(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    canvas.shadow(plot.points(HULL), plot.width / 4)
    canvas.fill(plot.points(HULL), (222, 222, 218))
    canvas.fill(
        plot.inset(1).points(HULL), rng.choice([(150, 78, 62), (96, 124, 112), (190, 176, 150), (204, 206, 208)])
    )
    if plot.length > 44:
        for hold in plot.part(-0.45, 0.55, -0.6, 0.6).cells(int(plot.length / 14), 1):
            canvas.fill(hold.inset(0.7).points(), rng.choice([*SHEDS, *ROOFS[:2]]))
    cabin = plot.part(-0.8, -0.55, -0.75, 0.75) if plot.length > 44 else plot.part(-0.45, 0.25, -0.55, 0.55)
    canvas.shadow(cabin.points(), 3)
    canvas.fill(cabin.points(), (244, 244, 240))


def _building(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    shed = plot.length > 36
    colour = rng.choice(SHEDS if shed else ROOFS) + rng.normal(0, 3, 3)
    canvas.shadow(plot.points(), 8 if shed else 6)
    ridge = 1 if shed or rng.random() < 0.4 else 1 - 0.9 * plot.width / plot.length
    for side in range(4):
        corners = [SQUARE[side], SQUARE[(side + 1) % 4]]
        slope = plot.points([*corners, *((along * ridge, 0) for along, _ in reversed(corners))])
        facing = plot.angle + (side - 1) * math.pi / 2
        light = -np.dot((math.cos(facing), math.sin(facing)), canvas.sun) * (0.08 if shed else 0.24)
        if side % 2 == 0 or ridge < 1:
            canvas.fill(slope, colour * (1 + light))
    for along in np.linspace(-0.7, 0.7, int(plot.length / 11)) if shed else [rng.uniform(-0.4, 0.4)]:
        for across in (-0.5, 0.5) if shed else (0.35,):
            canvas.fill(plot.at(along, across, 1.5, plot.width / 5 if shed else 1.5).points(), colour * 0.78)


def _tree(canvas: Canvas, plot: Plot, rng: np.random.Generator) -> None:
    crown = plot.points(np.multiply(ROUND, rng.uniform(0.78, 1.05, (len(ROUND), 1))))
    colour = np.array((50, 76, 46)) + rng.uniform(-6, 12) * np.array((1.2, 1.1, 0.4))
    canvas.shadow(crown, plot.width / 2)
    canvas.fill(crown, colour)
    for along, across in rng.uniform(-0.45, 0.45, (6, 2)):
        tuft = plot.at(along, across, plot.length / 3, plot.width / 3).points(ROUND[::2]) - canvas.sun * plot.width / 7
        canvas.fill(tuft, colour * rng.uniform(1.05, 1.4))


_PAINTERS = {
    "field": _field,
    "lawn": _lawn,
    "yard": _yard,
    "road": _road,
    "sea": _sea,
    "vehicle": _vehicle,
    "ship": _ship,
    "building": _building,
    "tree": _tree,
}
