"""Lay out a made-up coast at half a metre a pixel: farms, woods, streets that grow between two dates, and ships."""

import math
from dataclasses import replace

import numpy as np

from orsikit.sample.canvas import Canvas, Plot
from orsikit.sample.things import GROUND, Kind, Thing

BOTH, BEFORE, AFTER = (0, 1), (0,), (1,)
ROAD = 13
BLOCK = (150, 118)
SUNS = ((0.45, -0.55), (0.25, -0.7))


class Landscape:
    """The things in a square picture, in the order in which they are painted."""

    def __init__(self, side: int, rng: np.random.Generator) -> None:
        self.side, self.things = side, list[Thing]()
        self._rng = rng
        self._whole = Plot(side / 2, side / 2, 1.5 * side, 1.5 * side, rng.uniform(0, 2 * math.pi))

    @classmethod
    def town(cls, side: int, rng: np.random.Generator, *, coast: bool) -> "Landscape":
        """Blocks between roads, with the sea along one side if asked."""
        self = cls(side, rng)
        whole = self._whole
        shore = 0.2 if coast else 1.0
        columns, rows = math.ceil(whole.length * (shore + 1) / 2 / BLOCK[0]), math.ceil(whole.width / BLOCK[1])
        length = columns * BLOCK[0]
        land = whole.at(shore - length / whole.length, 0, length, rows * BLOCK[1])
        self._add("yard", whole.inset(-side))
        uses = [self._farm, self._houses, self._estate, self._works, self._farm, self._estate, self._wood, self._houses]
        order = rng.permutation(columns * rows)
        for block, turn in zip(land.cells(columns, rows), order, strict=True):
            uses[turn % len(uses)](block.inset(ROAD / 2 + 2))
        for across in np.linspace(-1, 1, rows + 1):
            self._street(land.at(0, across, land.length, ROAD), columns)
        for along in np.linspace(-1, 1, columns + 1):
            self._street(land.at(along, 0, land.width, ROAD, math.pi / 2), rows)
        if coast:
            sea = whole.part(shore + 46 / whole.length, 1.2, -1.2, 1.2)
            self._add("sea", sea)
            berths = sea.part(-1 + 60 / sea.length, 1)
            for berth in berths.cells(int(berths.length / 70), int(berths.width / 70)):
                if rng.random() < 0.6:
                    self._ship(berth, rng.uniform(24, 64))
        return self

    @classmethod
    def lone_object(cls, side: int, rng: np.random.Generator) -> "Landscape":
        """A ship at sea, or a building among fields."""
        self = cls(side, rng)
        x, y = rng.uniform(0.3 * side, 0.7 * side, 2)
        spot = Plot(x, y, 10, 10, self._whole.angle)
        if rng.random() < 0.5:
            self._add("sea", self._whole.part(rng.uniform(-2.2, -1), 2, -2, 2))
            self._ship(spot, rng.uniform(0.3, 0.6) * side)
            return self
        for block in self._whole.inset(-10).cells(2, 1):
            self._farm(block)
        house = spot.at(0, 0, rng.uniform(0.22, 0.42) * side, rng.uniform(0.16, 0.22) * side)
        self._add("lawn", house.inset(-7))
        self._add("building", house)
        self.things = [
            t for t in self.things if t.kind != "tree" or math.dist(t.outline[0], (spot.x, spot.y)) > side / 3
        ]
        return self

    def seen(self, date: int, *kinds: Kind) -> list[Thing]:
        """The things of some kinds that are there on a date."""
        return [thing for thing in self.things if date in thing.dates and thing.kind in kinds]

    def picture(self, date: int) -> np.ndarray:
        """uint8 RGB, on date 0 or 1."""
        canvas = Canvas(self.side, SUNS[date])
        for thing in self.seen(date, *GROUND):
            thing.paint(canvas, date)
        canvas.mottle(self._rng, {70: 0.035, 14: 0.018, 4: 0.018, 1: 0.025})
        for kind in ("vehicle", "ship", "tree", "building"):
            for thing in self.seen(date, kind):
                thing.paint(canvas, date)
        canvas.mottle(self._rng, {2: 0.015})
        return canvas.photograph(self._rng)

    def _add(self, kind: Kind, plot: Plot, dates: tuple[int, ...] = BOTH) -> None:
        corners = plot.points()
        if kind == "sea" or ((corners.max(0) > -8).all() and (corners.min(0) < self.side + 8).all()):
            self.things.append(Thing(kind, plot, int(self._rng.integers(1 << 31)), dates))

    def _tree(self, plot: Plot, along: float, across: float, dates: tuple[int, ...] = BOTH) -> None:
        size = self._rng.uniform(8, 15)
        self._add("tree", plot.at(along, across, size, size), dates)

    def _ship(self, berth: Plot, length: float) -> None:
        along, across = self._rng.uniform(-0.1, 0.1, 2)
        self._add("ship", berth.at(along, across, length, 4 + length / 6, self._rng.normal(1.2, 0.5)))

    def _vehicle(self, place: Plot, turn: float, dates: tuple[int, ...]) -> None:
        self._add("vehicle", place.at(0, 0, self._rng.uniform(9.5, 12), 4.4, turn), dates)

    def _street(self, road: Plot, blocks: int) -> None:
        for stretch in road.cells(blocks, 1):
            self._add("road", replace(stretch, length=stretch.length + ROAD))
            for index, place in enumerate(stretch.part(-0.8, 0.8).cells(5, 2)):
                for date in BOTH:
                    if self._rng.random() < 0.1:
                        self._vehicle(place, math.pi * (index < 5), (date,))

    def _farm(self, block: Plot, dates: tuple[int, ...] = BOTH) -> None:
        cut = self._rng.uniform(-0.4, 0.4)
        for half in (block.part(-1, cut), block.part(cut, 1)):
            for strip in half.cells(1, int(self._rng.integers(1, 3))):
                self._add("field", strip, dates)
        for across in self._rng.uniform(-0.9, 0.9, self._rng.integers(0, 9)):
            self._tree(block, cut, across, dates)

    def _wood(self, block: Plot) -> None:
        self._add("lawn", block)
        for along, across in self._rng.uniform(-0.92, 0.92, (150, 2)):
            self._tree(block, along, across)

    def _estate(self, block: Plot) -> None:
        """Farmland that is built on between the dates."""
        self._farm(block, BEFORE)
        self._houses(block, AFTER)

    def _houses(self, block: Plot, dates: tuple[int, ...] = BOTH) -> None:
        rng = self._rng
        for index, lot in enumerate(block.cells(3, 2)):
            street = -1 if index < 3 else 1
            self._add("lawn", lot, dates)
            for along in rng.uniform(-0.8, 0.8, rng.integers(1, 4) if dates == BOTH else 1):
                self._tree(lot, along, -0.85 * street, dates)
            if rng.random() < 0.9:
                built = AFTER if rng.random() < 0.15 else dates
                self._add("yard", lot.at(rng.choice([-0.35, 0.35]), 0.7 * street, 7, 0.34 * lot.width), built)
                size = rng.uniform(24, 33), rng.uniform(17, 22)
                self._add("building", lot.at(rng.uniform(-0.1, 0.1), rng.uniform(0.1, 0.25) * street, *size), built)

    def _works(self, block: Plot) -> None:
        rng = self._rng
        self._add("yard", block)
        for site in block.part(-1, 1, -1, 0.15).cells(int(rng.integers(1, 3)), 1):
            shed = site.at(0, 0, min(site.length - 14, rng.uniform(50, 100)), rng.uniform(30, 42))
            self._add("building", shed, AFTER if rng.random() < 0.35 else BOTH)
        for row in block.part(-0.9, 0.9, 0.2, 1).cells(1, 2):
            for bay in row.cells(int(row.length / 7.5), 1):
                for date in BOTH:
                    if rng.random() < 0.45:
                        self._vehicle(bay, math.pi / 2, (date,))
