"""Average precision over a set of images, by a named rule."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from yolo_ext.boxes import Boxes
from yolo_ext.scoring.matching import ANY_AREA, HIT, IGNORED, Matcher

Rule = Literal["voc07", "coco"]
RECALL_STEPS = {"voc07": np.arange(11) / 10, "coco": np.linspace(0, 1, 101)}
COCO_IOUS = np.linspace(0.5, 0.95, 10)
COCO_AREAS = {
    "map50_95": ANY_AREA,
    "ap_small": (0, 32**2),
    "ap_medium": (32**2, 96**2),
    "ap_large": (96**2, np.inf),
}


@dataclass(frozen=True)
class Ranking:
    """One class's predictions over all images, best first, and how many objects there were to find."""

    hits: np.ndarray
    scores: np.ndarray
    objects: int

    @classmethod
    def pooled(cls, rankings: Collection["Ranking"]) -> "Ranking":
        """Several classes as one."""
        hits, scores = np.concatenate([one.hits for one in rankings]), np.concatenate([one.scores for one in rankings])
        order = np.argsort(-scores, kind="stable")
        return cls(hits[order], scores[order], sum(one.objects for one in rankings))

    def rates(self, threshold: float) -> dict[str, float]:
        """Precision, recall and F1 of the boxes that score at least `threshold`."""
        kept = self.hits[self.scores >= threshold]
        hits = int(kept.sum())
        f1 = 2 * hits / (len(kept) + self.objects)
        return {"precision": hits / max(len(kept), 1), "recall": hits / self.objects, "f1": f1}

    def precision_at(self, recalls: np.ndarray) -> np.ndarray:
        """The best precision at or beyond each recall; 0 where it is never reached."""
        found = np.cumsum(self.hits)
        precision = np.append(found / np.arange(1, len(found) + 1), 0)
        return np.maximum.accumulate(precision[::-1])[::-1][np.searchsorted(found / self.objects, recalls)]

    def ap(self, rule: Rule) -> float:
        return float(self.precision_at(RECALL_STEPS[rule]).mean())


def rank(
    images: Sequence[Matcher], rule: Rule, iou: float = 0.5, areas: tuple[float, float] = ANY_AREA
) -> dict[str, Ranking]:
    """The ranking of each class that has objects to find. `iou` and `areas` are for COCO's rule."""
    outcomes = np.concatenate([(image.voc() if rule == "voc07" else image.coco(iou, areas))[0] for image in images])
    found = Boxes.join(image.found for image in images)
    order = np.argsort(-found.scores, kind="stable")
    order = order[outcomes[order] != IGNORED]
    labels = np.concatenate([image.truth.classes[image.counted(areas)] for image in images])
    rankings = {}
    for name, objects in zip(*np.unique(labels, return_counts=True), strict=True):
        own = order[found.classes[order] == name]
        rankings[str(name)] = Ranking(outcomes[own] == HIT, found.scores[own], int(objects))
    return rankings


def coco_means(images: Sequence[Matcher]) -> dict[str, float | None]:
    """AP averaged over IoUs of 0.5 to 0.95, for all objects and by size; None where there are none of a size."""
    means = {}
    for key, areas in COCO_AREAS.items():
        aps = [ranking.ap("coco") for iou in COCO_IOUS for ranking in rank(images, "coco", iou, areas).values()]
        means[key] = float(np.mean(aps)) if aps else None
    return means
