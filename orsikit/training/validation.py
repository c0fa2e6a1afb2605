"""Score a network on decoded samples, every pixel once and at the label's own size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from orsikit.evaluation.confusion import LEVELS, best_threshold, count_pixels
from orsikit.masks import IGNORE
from orsikit.nn.accelerate import accelerated
from orsikit.nn.inference import Inference
from orsikit.plots.pictures import as_rgb, error_colours
from orsikit.scene.resample import resize
from orsikit.tiling import tiles
from orsikit.training.job import TrainingJob
from orsikit.training.store import Decoded
from orsikit.training.world import World

EXAMPLES = 6
EXAMPLE_SIDE = 256
THRESHOLDS = (0.1, 0.8)  # beyond these a small validation set is only fitting its own noise
TILES_AT_ONCE = 16
CPU_PIXELS = 512 * 512  # at once; more would only leave the cache

Model = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Validation:
    """The metrics, the threshold with the best pooled F1, and some captioned rows of pictures."""

    scores: dict[str, float]
    threshold: float
    examples: list[tuple[str, list[np.ndarray]]]


@torch.no_grad()
def validate(
    model: Inference, samples: list[Decoded], job: TrainingJob, world: World, mixed: bool = False
) -> Validation:
    """Score a network.

    Args:
        model: In evaluation mode, on the world's device.
        samples: All of the set. Each process scores its part.
        job: Gives the metrics.
        world: The run's processes.
        mixed: On a CPU, compute in bfloat16 if it has that natively.

    Returns:
        The whole set's result, in every process.
    """
    info = model.info
    scores, counts, examples = job.scores(len(info.classes)), np.zeros((2, LEVELS), np.int64), []
    shown = [sample for sample in samples if len(sample.centres)]
    shown = shown[:: len(shown) // EXAMPLES + 1]
    own = samples[world.rank :: world.size]
    predictions = _predict(partial(accelerated, model, mixed=mixed), info.size, own, world.device)
    for sample, probability in zip(own, predictions, strict=True):
        truth = np.array(sample.mask())
        if job.resizes:
            probability = F.interpolate(probability[None, :1], truth.shape, mode="bilinear")[0]
        foreground = probability[0] if len(probability) == 1 else 1 - probability[0]
        kinds = probability[1:].argmax(0) + 1 if len(probability) > 1 else 1
        levels, ids = (
            torch.stack([(foreground * (LEVELS - 1)).round().byte(), ((foreground > 0.5) * kinds).byte()]).cpu().numpy()
        )
        scores.add(job.scored(levels, ids), truth)
        counts += count_pixels(np.where(truth == IGNORE, truth, truth > 0), levels, 2, LEVELS)
        if any(sample is other for other in shown):
            dates = sample.planes().reshape(-1, info.bands, *sample.shape[1:]).transpose(0, 2, 3, 1)
            pictures = [*map(as_rgb, np.ascontiguousarray(dates)), as_rgb(levels), error_colours(ids, truth)]
            examples.append((sample.name, [resize(picture, EXAMPLE_SIDE, EXAMPLE_SIDE) for picture in pictures]))
    (scores, counts, examples), *others = world.gather((scores, counts, examples))
    for other in others:
        scores.merge(other[0])
        counts, examples = counts + other[1], examples + other[2]
    return Validation(scores.result(), float(np.clip(best_threshold(counts), *THRESHOLDS)), examples)


def _predict(model: Model, size: int, samples: list[Decoded], device: torch.device) -> Iterator[Tensor]:
    """Each sample's probabilities K x H x W. Samples of the network's own size go through it in batches."""
    at_once = TILES_AT_ONCE if device.type != "cpu" else max(CPU_PIXELS // size**2, 1)
    for fits, run in groupby(samples, lambda sample: sample.shape[1:] == (size, size)):
        while group := list(islice(run, at_once if fits else 1)):
            pixels = torch.from_numpy(np.stack([sample.planes() for sample in group])).to(device).permute(0, 2, 3, 1)
            yield from model(pixels.contiguous()) if fits else [_in_tiles(model, pixels[0], size, at_once)]


def _in_tiles(model: Model, pixels: Tensor, size: int, at_once: int) -> Tensor:
    """Probabilities K x H x W of H x W x C pixels, from abutting tiles: cheaper than prediction's blend."""
    height, width = pixels.shape[:2]
    rows, columns = (torch.arange(side + -side % size).clamp(max=side - 1) for side in (height, width))
    padded, windows = pixels[rows][:, columns], tiles(len(columns), len(rows), size, 0)
    crops = torch.stack([padded[window.toslices()] for window in windows])
    results = torch.cat([model(batch) for batch in crops.split(at_once)])
    whole = results.new_empty(results.shape[1], len(rows), len(columns))
    for window, result in zip(windows, results, strict=True):
        whole[:, *window.toslices()] = result
    return whole[:, :height, :width]
