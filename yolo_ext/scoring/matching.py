"""Decide which of an image's predicted boxes are hits, as Pascal VOC's and COCO's own evaluators do."""

from collections import defaultdict

import numpy as np

from yolo_ext.boxes import Boxes, intersections

HIT, FALSE_ALARM, IGNORED = 1, 0, -1
ANY_AREA = (0, np.inf)


class Matcher:
    """One image's predictions, best first, and their overlaps with the labels of the same class."""

    def __init__(self, found: Boxes, truth: Boxes) -> None:
        self.found, self.truth = found[np.argsort(-found.scores, kind="stable")], truth
        self.found_areas, self.truth_areas = self.found.areas, truth.areas
        i, j, shared = intersections(self.found, truth)
        wanted = np.flatnonzero((self.found.classes[i] == truth.classes[j]) & (shared > 0))
        wanted = wanted[np.lexsort((j[wanted], i[wanted]))]
        self._i, self._j, shared = i[wanted], j[wanted], shared[wanted]
        self._inside = shared / self.found_areas[self._i]
        self._iou = shared / (self.found_areas[self._i] + self.truth_areas[self._j] - shared)

    def voc(self) -> tuple[np.ndarray, np.ndarray]:
        """Each prediction's outcome and whether each label was found, at an IoU above 0.5.

        A box goes to the label it overlaps most. It is ignored if that is `difficult`, and false if that is taken.
        """
        outcomes, taken = np.full(len(self.found), FALSE_ALARM), np.zeros(len(self.truth), bool)
        for index, options in self._options(self._iou, self._iou > 0.5).items():
            _, label = max(options, key=lambda option: option[0])
            if self.truth.difficult[label]:
                outcomes[index] = IGNORED
            elif not taken[label]:
                outcomes[index], taken[label] = HIT, True
        return outcomes, taken

    def coco(self, iou: float = 0.5, areas: tuple[float, float] = ANY_AREA) -> tuple[np.ndarray, np.ndarray]:
        """The same by COCO's rule, for the objects whose area lies within `areas`.

        A box goes to the best label that is still free. `difficult` labels are COCO's crowds: they absorb the boxes
        that lie in them and match no other label.
        """
        crowd, counted = self.truth.difficult, self.counted(areas)
        outcomes = np.where(_within(self.found_areas, areas), FALSE_ALARM, IGNORED)
        taken = np.zeros(len(self.truth), bool)
        overlaps = np.where(crowd[self._j], self._inside, self._iou)
        for index, options in self._options(overlaps, overlaps >= iou).items():
            if free := [(counted[j], overlap, j) for overlap, j in options if crowd[j] or not taken[j]]:
                counts, _, label = max(free)
                outcomes[index], taken[label] = HIT if counts else IGNORED, True
        return outcomes, taken

    def counted(self, areas: tuple[float, float] = ANY_AREA) -> np.ndarray:
        """Which labels have to be found."""
        return ~self.truth.difficult & _within(self.truth_areas, areas)

    def _options(self, overlaps: np.ndarray, enough: np.ndarray) -> dict[int, list[tuple[float, int]]]:
        options = defaultdict(list)
        for i, j, overlap in zip(*(column[enough].tolist() for column in (self._i, self._j, overlaps)), strict=True):
            options[i].append((overlap, j))
        return options


def _within(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return (values >= limits[0]) & (values <= limits[1])
