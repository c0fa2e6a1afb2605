"""Cross-entropy + Dice for change maps. The FCA-EF paper names no loss; change is rare, and Dice offsets that."""

import torch
from torch import Tensor

from orsikit.masks import IGNORE
from orsikit.nn.losses import binary_cross_entropy, dice_loss, shrink

SIDE_WEIGHT = 0.25


def change_loss(outputs: list[Tensor], mask: Tensor) -> Tensor:
    """The loss of the result and any side outputs against class ids N x H x W."""
    channels = outputs[0].shape[1]
    ids = torch.arange(1 if channels == 1 else 0, max(channels, 2), device=mask.device)
    known, truth = (mask != IGNORE)[:, None].float(), (mask[:, None] == ids[:, None, None]).float()
    main, *sides = (_one(logits, *shrink(truth, known, logits)) for logits in outputs)
    return main + SIDE_WEIGHT * sum(sides)


def _one(logits: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    if logits.shape[1] == 1:
        return binary_cross_entropy(logits, truth, known) + dice_loss(logits.sigmoid(), truth, known)
    entropy = -(logits.log_softmax(1) * truth * known).sum() / known.sum().clamp(min=1)
    return entropy + dice_loss(logits.softmax(1)[:, 1:], truth[:, 1:], known)
