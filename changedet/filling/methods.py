"""The two ways to find what a window's label lacks: from the imagery, and the paper's, from the label alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from changedet.filling.extent import predict_extent
from changedet.filling.frames import SIDE
from changedet.filling.region import Region, inner_points
from changedet.filling.scorers import scorer
from changedet.filling.surroundings import Surroundings
from changedet.filling.unlabelled import lookalikes
from changedet.filling.view import View, attached, enlarge
from orsikit.masks import IGNORE
from orsikit.sam.segmenter import INSIDE, PADDING, Segmenter

LEAST_PROPOSED = 0.15
# The weights of a scorer's logit and of the extent network's, and a bias, chosen on validation data. The region scorer
# is too sure of itself on coarse labels, and harming a good label is worse than missing a bad one.
PIXEL_BLEND, REGION_BLEND = (0.2, 0.8, 0.0), (0.25, 0.7, -0.3)


@dataclass(frozen=True)
class Finding:
    """Pixels that a window's label may lack.

    Attributes:
        region: The index of the region that they belong to; None for an unlabelled object.
        added: The pixels, SIDE x SIDE.
        logit: That the region is incomplete, or that the object is real.
        certainty: How sure the added pixels are, given that, from 0 to 1.
    """

    region: int | None
    class_id: int
    added: np.ndarray
    logit: float
    certainty: float


def from_imagery(
    dates: np.ndarray, label: np.ndarray, regions: Sequence[np.ndarray], segmenter: Segmenter, propose: bool
) -> Iterator[Finding]:
    """Judge from the imagery what each labelled region lacks.

    Args:
        dates: The pixels of both dates, as `View` takes them.
        label: Class ids, H x W.
        regions: A boolean H x W mask of each labelled region.
        segmenter: SAM.
        propose: Also look for objects that have no label at all.

    Returns:
        A finding for every region, the complete ones too, as they are evidence about the others; then the proposals.
    """
    view = View(dates, label, segmenter)
    taken = (label != 0) & (label != IGNORE)
    for index, mask in enumerate(regions):
        region = Region(view, mask)
        around = Surroundings(region, scorer("mask")(region.mask_table))
        pixel_logits = scorer("pixel")(around.pixel_table())
        extent, incomplete = predict_extent(dates, label, mask)
        logit = float(_blend(scorer("region")(around.region_row(pixel_logits)), incomplete, REGION_BLEND))
        pixel_logits = _blend(pixel_logits, extent[region.box], PIXEL_BLEND)
        added = np.zeros_like(mask)
        added[region.box] = growth = around.without_fringe(around.growth(pixel_logits))
        certainty = special.expit(pixel_logits[growth]).mean() if growth.any() else 0
        taken |= added & (logit > 0)
        yield Finding(index, region.class_id, added, logit, float(certainty))
    for class_id in sorted({int(label[mask][0]) for mask in regions}) if propose else ():
        for masks, table in lookalikes(view, class_id, taken):
            scores = scorer("unlabelled")(table)
            if special.expit(scores.max()) >= LEAST_PROPOSED:
                yield Finding(None, class_id, masks[scores.argmax()], float(scores.max()), 1)


def _blend(scored: np.ndarray, predicted: np.ndarray | float, weights: tuple[float, float, float]) -> np.ndarray:
    return weights[0] * scored + weights[1] * predicted + weights[2]


def from_label(label: np.ndarray, regions: Sequence[np.ndarray], segmenter: Segmenter) -> Iterator[Finding]:
    """Yang et al. (2025): stretch the label's grey values, segment that picture with SAM, and fuse the two.

    The paper gives no prompts or rule of fusion. Each region is prompted at its deepest point, and gains the mask that
    SAM rates highest among those that it fills by a third or more.
    """
    ids = np.where(label == IGNORE, 0, label)
    embedding = segmenter.encode(np.dstack([(ids * (255 / ids.max())).round().astype(np.uint8)] * 3))
    prompts = np.array([[(*inner_points(mask, 1)[0] / SIDE, INSIDE), (0, 0, PADDING)] for mask in regions])
    for index, (region, logits, quality) in enumerate(zip(regions, *segmenter.decode(embedding, prompts), strict=True)):
        masks = np.stack([enlarge(mask) > 0 for mask in logits])
        on_region = (masks & region).sum((1, 2)) > masks.sum((1, 2)) / 3
        if on_region.any():
            best = np.where(on_region, quality, -np.inf).argmax()
            added = attached(masks[best] & (label == 0), region) & ~region
            yield Finding(index, int(label[region][0]), added, np.inf, float(quality[best].clip(0, 1)))
