"""Train label filling's extent network on damaged labels of CLCD's and LEVIR-CD's training splits."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from filling_damage import FREQUENCIES, KINDS, damage
from filling_examples import Triple, examples, read_scene
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm, trange

from changedet.filling.extent import BUNDLED, CROP, FREE, REGION, ExtentNet, crop_region, fit_crop, swap_dates
from changedet.filling.frames import SMALLEST
from orsikit.cli import run
from orsikit.masks import IGNORE
from orsikit.nn.accelerate import accelerated
from orsikit.nn.losses import cross_entropy, iou_loss

CROPS, BATCH = 50_000, 16
CROPLAND, COMPLETE = 0.62, 0.22  # fractions of the crops
LARGEST = 176  # px; an object's surroundings are shrunk to this before it is damaged


def fit_extent(*, clcd: Path, levir: Path, steps: int = 11_000, out: Path = BUNDLED) -> None:
    """Train all but the network's backbone. Every third CLCD pair is left out, so that filling can be tried on those.

    Args:
        clcd: CLCD's `train` folder.
        levir: LEVIR-CD's `train` folder.
        steps: Of 16 crops each.
        out: The file to write.
    """
    labels = [label for index, label in enumerate(sorted((clcd / "label").glob("*.png"))) if index % 3]
    cropland = [read_scene(label, ("time1", "time2")) for label in labels]
    others = [window for _, window in examples(levir, 1200, seed=0)]
    drawn = [
        *crops(cropland, round(CROPS * CROPLAND), np.random.default_rng(0)),
        *crops(others, round(CROPS * (1 - CROPLAND)), np.random.default_rng(1)),
    ]
    state = train(np.array(drawn), steps).half().state_dict()
    save_file({name: tensor.contiguous() for name, tensor in state.items()}, out)


def crops(scenes: list[Triple], count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Crops of regions, most of them damaged, with the whole object as a last channel. Large objects come oftener."""
    parts = [cv2.connectedComponentsWithStats(label)[1:3] for *_, label in scenes]
    objects = [(scene, index) for scene, (_, stats) in enumerate(parts) for index in range(1, len(stats))]
    areas = np.array([parts[scene][1][index, cv2.CC_STAT_AREA] for scene, index in objects])
    chances = areas**0.55 * (areas >= 4 * SMALLEST)
    for choice in tqdm(rng.choice(len(objects), count, p=chances / chances.sum()), "Damaging", mininterval=10):
        scene, index = objects[choice]
        dates, label, whole = surroundings(scenes[scene], parts[scene][0] == index, rng)
        if whole.sum() < 2 * SMALLEST:
            continue
        kept = whole
        if rng.random() > COMPLETE:
            kept = damage(whole, rng.choice(KINDS, p=FREQUENCIES / FREQUENCIES.sum()), rng)
        if rng.random() < 0.5:  # the neighbours are hasty too, whether or not this region is
            label[(label == 1) & (cv2.erode(label, np.ones((3, 3)), iterations=int(rng.integers(1, 5))) == 0)] = 0
        label[whole] = kept[whole]
        if kept.sum() >= SMALLEST:
            pieces = cv2.connectedComponents(kept.view(np.uint8))[1]
            box, crop = crop_region(dates, label, pieces == rng.choice(pieces[kept]))
            yield np.dstack([crop, fit_crop(np.uint8(255) * (whole & ~kept)[box])])


def surroundings(scene: Triple, whole: np.ndarray, rng: np.random.Generator) -> Triple:
    """A square around an object, stretched and at times turned: both dates, the label, and the object."""
    x, y, width, height = cv2.boundingRect(whole.view(np.uint8))
    side = 1.2 * max(width, height) + 1.4 * np.sqrt(np.count_nonzero(whole)) + 24
    sides = np.minimum(side * rng.uniform(1, 1.4, 2), len(whole)).astype(int)
    left, top = (np.array([x + width / 2, y + height / 2]) - sides / 2).clip(0, len(whole) - sides).astype(int)
    box, size = np.s_[top : top + sides[1], left : left + sides[0]], (min(int(sides.mean()), LARGEST),) * 2
    layers = (*scene[:2], scene[2] * 255, whole * np.uint8(255))
    small = [cv2.resize(np.ascontiguousarray(layer[box]), size, interpolation=cv2.INTER_AREA) for layer in layers]
    small.append(np.full(size, 255, np.uint8))
    if rng.random() < 0.5:
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(0, 90), 1)
        small = [cv2.warpAffine(layer, turn, size) for layer in small]
    labelled, whole, known = (layer > 127 for layer in small[2:])
    return np.stack(small[:2]), np.where(known, labelled, np.uint8(IGNORE)), whole


def augment(batch: Tensor) -> Tensor:
    """Flips, the order of the dates, and another mixture of the colours for each date."""
    batch = batch.flip([axis for axis in (2, 3) if torch.rand(()) < 0.5])
    batch = batch.transpose(2, 3) if torch.rand(()) < 0.5 else batch
    batch = (swap_dates(batch) if torch.rand(()) < 0.5 else batch).contiguous() / 255
    mixture = torch.eye(3) + 0.2 * torch.randn(len(batch), 2, 3, 3)
    batch[:, :REGION] = (mixture @ batch[:, :REGION].reshape(-1, 2, 3, CROP**2)).reshape(-1, REGION, CROP, CROP)
    return batch


def train(drawn: np.ndarray, steps: int) -> ExtentNet:
    """Pixels are learnt from the damaged regions alone: whether a region grows at all is for the other output."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = ExtentNet().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.backbone.load_imagenet()
    network.backbone.requires_grad_(False).eval()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.08)
    running = np.zeros(3)
    for _ in (progress := trange(steps, desc="Training", mininterval=10)):
        batch = augment(torch.from_numpy(drawn[rng.integers(len(drawn), size=BATCH)]).permute(0, 3, 1, 2))
        inputs, lost, free = batch[:, :-1], batch[:, -1:], batch[:, FREE, None]
        pixels, incomplete = accelerated(network, inputs, mixed=True)
        short = lost.sum((1, 2, 3)) > 0
        target, weights = (lost / free.clamp(min=1e-3)).clamp(max=1), free * short[:, None, None, None]
        losses = torch.stack([
            3 * cross_entropy(pixels, target, weights),
            iou_loss(pixels, target, weights) / 2,
            F.binary_cross_entropy_with_logits(incomplete, short.float(), 2.0 - short.float()) / 3,
        ])  # fmt: skip
        optimiser.zero_grad()
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        schedule.step()
        running += (losses.detach().numpy() - running) / 100
        progress.set_postfix_str(str(running.round(3)), refresh=False)
    return network


if __name__ == "__main__":
    run(fit_extent)
