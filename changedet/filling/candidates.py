"""SAM's masks for a prompt on both dates, and the measurements by which they are ranked."""

from dataclasses import dataclass

import cv2
import numpy as np

from changedet.filling.view import Box, View, enlarge


@dataclass(frozen=True)
class Candidates:
    """Masks within a box of a view: those of the first date, then those of the second.

    Attributes:
        logits: SAM's logits, N x H x W.
        quality: SAM's estimate of each mask's IoU.
        spill: The fraction of each mask that lies outside the box.
    """

    box: Box
    logits: np.ndarray
    quality: np.ndarray
    spill: np.ndarray

    @property
    def dates(self) -> np.ndarray:
        return np.repeat([0, 1], len(self.logits) // 2)


def segment(view: View, prompts: np.ndarray, box: Box) -> Candidates:
    """Run `prompts` (see `Segmenter.decode`) on both dates."""
    answers = [view.segmenter.decode(embedding, prompts) for embedding in view.embeddings]
    logits, quality = (np.concatenate(parts) for parts in zip(*answers, strict=True))
    whole = np.stack([enlarge(mask) for mask in logits.reshape(-1, *logits.shape[2:])])
    inside = np.ascontiguousarray(whole[:, *box])
    return Candidates(box, inside, quality.ravel(), 1 - _areas(inside > 0) / (_areas(whole > 0) + 1))


def measure(view: View, candidates: Candidates, reference: np.ndarray, class_id: int, like: np.ndarray) -> np.ndarray:
    """How sure SAM is of each mask, and how what it would add compares with the `reference` pixels.

    Args:
        view: The piece of the pair that SAM sees.
        candidates: SAM's masks, of both dates.
        reference: Boolean, at the view's size: the pixels that are known to be of the class.
        class_id: Their class.
        like: `view.likeness(reference)`.

    Returns:
        Float32, masks x features. No column tells which date is the earlier.
    """
    box, masks, dates = candidates.box, candidates.logits > 0, candidates.dates
    area, free = _areas(masks) + 1, view.free[box]
    kernel = np.ones((3, 3), np.uint8)
    outlines = np.stack([cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, kernel) for mask in masks])
    rims = np.stack([cv2.dilate(mask.view(np.uint8), kernel, iterations=4) > mask for mask in masks])
    maps = np.concatenate([view.probe(class_id)[None], view.change, *like, view.edges])
    order = np.array([[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], [0, 1, 2, 3, 6, 7, 4, 5, 9, 8]])[dates]  # own date first
    typical = maps[:, reference].mean(1)
    added, around, along = (
        np.take_along_axis(means(maps[:, *box] - typical[:, None, None], where), order, 1)
        for where in (masks & free, rims & free, outlines)
    )
    edges = along[:, -2:] + typical[order[:, -2:]]
    overlap = _areas(masks[:, None] & masks[None, ::4]) / _areas(masks[:, None] | masks[None, ::4]).clip(1)
    same_date = dates[:, None] == dates[::4]
    columns = [
        candidates.quality,
        _areas(candidates.logits > 1) / (_areas(candidates.logits > -1) + 1),
        candidates.spill,
        _areas(masks & free) / area,
        np.log((_areas(outlines) + 1) / np.sqrt(area)),
        (overlap * same_date).sum(1) / same_date.sum(1),
        (overlap * ~same_date).sum(1) / same_date.sum(1),
    ]
    return np.column_stack([*columns, added, around, edges, typical[order]]).astype(np.float32)


def means(maps: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The mean of each of M maps under each of N masks, N x M; 0 under an empty mask."""
    weights = masks.reshape(len(masks), -1).astype(np.float32)
    return weights @ maps.reshape(len(maps), -1).T / weights.sum(1, keepdims=True).clip(1)


def _areas(masks: np.ndarray) -> np.ndarray:
    flat = masks.reshape(-1, *masks.shape[-2:])
    return np.array([np.count_nonzero(mask) for mask in flat]).reshape(masks.shape[:-2])
