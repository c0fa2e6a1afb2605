"""EGLANet's loss: BCE + IoU on the object map and on the edge map."""

import torch
from torch import Tensor
from torch.nn import functional as F

from orsikit.masks import IGNORE
from orsikit.nn.losses import binary_cross_entropy, iou_loss, shrink

SIDE_WEIGHT = 0.25


def saliency_loss(outputs: list[Tensor], mask: Tensor, alpha: float) -> Tensor:
    """`alpha` x object + (1 - `alpha`) x edge for a mask N x H x W. Without an edge channel, the object loss alone."""
    known, truth = (mask != IGNORE)[:, None].float(), (mask == 1)[:, None].float()
    logits, *sides = outputs
    objects = _bce_iou(logits[:, :1], truth, known)
    for side in sides:
        objects = objects + SIDE_WEIGHT * _bce_iou(side, *shrink(truth, known, side))
    if logits.shape[1] == 1:
        return objects
    return alpha * objects + (1 - alpha) * _bce_iou(logits[:, 1:2], edge_of(truth), _erode(known))


def edge_of(truth: Tensor) -> Tensor:
    """The pixels on either side of an object's outline: a band two pixels wide."""
    return F.max_pool2d(truth, 3, 1, 1) - _erode(truth)


def _erode(mask: Tensor) -> Tensor:
    return -F.max_pool2d(-mask, 3, 1, 1)


def _bce_iou(logits: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    return binary_cross_entropy(logits, truth, known) + iou_loss(torch.sigmoid(logits), truth, known)
