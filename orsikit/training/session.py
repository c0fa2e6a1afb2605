"""Set a run up, from the data set to the first weights, and hand it to the loop."""

import copy
import logging
import os
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from orsikit.config import task_spec
from orsikit.dataset import Sample
from orsikit.errors import OrsiError, raise_all
from orsikit.files import fingerprint, protect_inputs
from orsikit.listing import pair_folders
from orsikit.masks import MaskOptions
from orsikit.nn.allocator import reusing_memory
from orsikit.nn.backbone import IMAGENET_MEAN, IMAGENET_STD, MobileNet, for_bands, transfer
from orsikit.nn.feature_cache import FeatureCache
from orsikit.nn.timm_backbone import TimmBackbone
from orsikit.runtime.zoo import BACKBONE_KEYS
from orsikit.scene.decoding import keeping_decoded
from orsikit.training.batches import Batches
from orsikit.training.cache import CachedData, open_data
from orsikit.training.flags import Training
from orsikit.training.job import TrainingJob
from orsikit.training.loop import Trainer, cudnn_benchmark
from orsikit.training.recipe import Recipe
from orsikit.training.run_folder import RunFolder, TrainingResult
from orsikit.training.settings import resolve_settings, states_its_own
from orsikit.training.state import State
from orsikit.training.step import Step
from orsikit.training.store import Decoded
from orsikit.training.teacher import Teacher
from orsikit.training.tensorboard import TensorBoardLog, require_tensorboard
from orsikit.training.world import World, join
from orsikit.weights.checkpoint import read_weights
from orsikit.weights.model_info import ModelInfo
from orsikit.weights.plugins import is_plugin

log = logging.getLogger(__name__)

GPU_WORKERS = 6
SETUP_FRACTION = 0.5  # of a time limit, at most, that reading the data may use up


@dataclass(frozen=True)
class _Data:
    """A run's decoded samples, and the settings that they imply."""

    training: list[Decoded]
    held_out: list[Decoded]
    unlabelled: list[Decoded]
    info: ModelInfo

    def fingerprints(self) -> tuple[str, str]:
        """Of the samples' names, sizes and labels, and of their pixels."""
        samples = self.training + self.held_out + self.unlabelled
        labels = fingerprint(*((sample.name, sample.shape, sample.checksum) for sample in samples))
        return labels, fingerprint(*(sample.pixel_checksum for sample in samples))


def train(
    job: TrainingJob, data: Path | str | None, out: Path | str | None, options: Training, masks: MaskOptions
) -> TrainingResult:
    """Train or resume one run.

    Args:
        job: The task.
        data: A folder or a data set's name; None for the recipe's, or else the generated sample.
        out: The run folder; None for a new one, or the latest when resuming.
        options: They override the recipe.
        masks: How to read the labels.

    Returns:
        The folder and the best validation scores.
    """
    if options.tensorboard:
        require_tensorboard()
    with join(options.device) as world, ExitStack() as held:
        folder, recipe = world.once(lambda: resolve_settings(job.zoo, data, out, options, masks))
        inputs = []
        if not (options.resume and folder.last.exists()):
            raise_all(job.check(recipe))
            inputs = [job.zoo.find(name) for name in (recipe.weights, recipe.teacher) if name]
        world.once(lambda: held.enter_context(folder.claimed(inputs, options.overwrite, options.resume)))
        began = time.monotonic()
        with keeping_decoded():  # in every process, as those of another machine may have another cache
            source = held.enter_context(open_data(job, recipe))
            protect_inputs(folder.path, [source.dataset.root, *map(Path, recipe.unlabelled)])
            world.once(lambda: log.info("%s", source.survey))
            decoded = _read_data(source)
        return _run(job, folder, recipe, options, world, decoded, began)


def _run(
    job: TrainingJob, folder: RunFolder, recipe: Recipe, options: Training, world: World, data: _Data, began: float
) -> TrainingResult:
    info, resuming = data.info, options.resume and folder.last.exists()
    teacher = Teacher(job, recipe.teacher, info, world.device) if recipe.teacher else None
    torch.manual_seed(recipe.seed)
    network = job.zoo.build(info)
    if is_plugin(recipe.model):
        _check_outputs(network, info, world.device)
    if not resuming:
        if states_its_own(options):
            _check_backbone_keys(network, recipe)
        _check_size(network, recipe.size)
        _pretrain(network, job, recipe)
    state = State(network, recipe, world.device)
    state.progress.data, state.progress.pixels = data.fingerprints()
    if resuming:
        state.load(folder.last, info)
    elif recipe.minutes:
        state.progress.seconds = world.gather(min(time.monotonic() - began, SETUP_FRACTION * 60 * recipe.minutes))[0]

    def begin() -> None:
        if not resuming:
            folder.clear()
        folder.write_recipe(recipe)
        if not resuming:  # so that a kill never leaves a best checkpoint without a state to resume from
            state.save(folder.last, info)
        size = sum(parameter.numel() for parameter in network.parameters()) / 1e6
        verb = f"Resuming at step {state.progress.step}:" if resuming else "Training"
        log.info("%s %s (%.2f M parameters) on %s, in %s", verb, recipe.model, size, world.device, folder.path)

    world.once(begin)
    spare = 0 if world.device.type == "cpu" else min(GPU_WORKERS, (os.cpu_count() or 1) - 1)
    workers = spare if options.workers is None else options.workers
    step = Step(job, state, info, teacher, world, mixed=options.precision == "auto")
    # A graph would freeze whatever a user's own code decides in Python, and DDP and the scaler wait for the GPU.
    capturable = world.device.type == "cuda" and world.size == 1 and step.dtype != torch.float16
    graphed = options.cuda_graph and capturable and not is_plugin(recipe.model) and job.criterion(recipe).is_built_in
    if world.device.type == "cpu":
        _cache_features(network, recipe, data.training + data.unlabelled)
    batches = Batches(data.training, job, recipe, world.rank, world.size, data.unlabelled)
    curves = TensorBoardLog(folder.tensorboard if options.tensorboard and world.rank == 0 else None)
    with cudnn_benchmark(True), reusing_memory(world.device), closing(curves):
        Trainer(job, state, info, batches, data.held_out, folder, world, step, graphed, workers, curves).run()
    progress = state.progress
    best = max(reversed(progress.history), key=lambda row: row[job.monitor])
    return TrainingResult(folder.path, best, progress.waiting / progress.seconds)


def _read_data(source: CachedData) -> _Data:
    job, recipe, dataset = source.job, source.recipe, source.dataset
    if not dataset.val:
        raise OrsiError(f"{dataset.root} has no validation images; add a val folder or raise --val-share")
    dates = len(dataset.train[0].images)
    further = _unlabelled(recipe, dates)
    training = source.decode(dataset.train, "train", training=True)
    held_out = source.decode(dataset.val, "val", training=False)
    unlabelled = source.decode(further, "unlabelled", training=True)

    everything = training + held_out + unlabelled
    bands = Counter(sample.shape[0] for sample in everything).most_common(1)[0][0] // dates
    odd = [sample for sample in everything if sample.shape[0] != bands * dates]
    raise_all([f"{s.name} has {s.shape[0] // dates} bands and most others {bands}; choose with --bands" for s in odd])
    info = ModelInfo(
        job.zoo.task,
        recipe.model,
        tuple(dataset.classes),
        recipe.size,
        bands,
        band_order=dataset.source_bands(recipe.bands),
        mean=for_bands(IMAGENET_MEAN, bands),
        std=for_bands(IMAGENET_STD, bands),
        gsd=dataset.gsd,
        trained_on=dataset.title,
        file_layout=source.file_layout,
        stretch=recipe.stretch or dataset.stretch,
        **{key: getattr(recipe, key) for key in BACKBONE_KEYS},
    )
    if job.resizes:
        info = info.with_sides([sample.side for sample in training])
    return _Data(training, held_out, unlabelled, info)


def _unlabelled(recipe: Recipe, dates: int) -> list[Sample]:
    """The images in the recipe's folders of unlabelled imagery, of which there is one for each date."""
    folders = [Path(folder) for folder in recipe.unlabelled]
    if len(folders) % dates:
        raise OrsiError(f"unlabelled names {len(folders)} folders; give them in twos: the earlier date, then the later")
    groups = (pair_folders(*folders[start : start + dates]) for start in range(0, len(folders), dates))
    return [Sample(name, images, None) for group in groups for name, images in group.items()]


@torch.no_grad()
def _check_outputs(network: nn.Module, info: ModelInfo, device: torch.device) -> None:
    """A wrong shape would fail only at the first validation or, with a channel too many, learn the wrong thing."""
    counts = (1, 2) if task_spec(info.task).edge_channel else (info.outputs,)
    wanted = [(2, count, info.size, info.size) for count in counts]
    trial, pixels = (
        copy.deepcopy(network).to(device),
        torch.rand(2, info.in_channels, info.size, info.size, device=device),
    )
    for mode in ("evaluation", "training"):
        output = trial.train(mode == "training")(pixels)
        if mode == "training" and isinstance(output, list | tuple):
            output = output[0]
        if not isinstance(output, Tensor) or output.shape not in wanted:
            found = " x ".join(map(str, output.shape)) if isinstance(output, Tensor) else f"a {type(output).__name__}"
            raise OrsiError(
                f"{info.model} returns {found} in {mode} mode, not {' x '.join(map(str, wanted[0]))} logits; "
                "see 'Your own network' in docs/architecture.md"
            )


def _check_backbone_keys(network: nn.Module, recipe: Recipe) -> None:
    needs: dict[str, tuple[type, ...]] = {"frozen": (MobileNet,), "backbone_lr": (MobileNet, TimmBackbone)}
    raise_all(
        f"{key} does nothing for {recipe.model}, which has no such backbone; leave it out"
        for key in recipe.changed_keys()
        if key in needs and not any(isinstance(module, needs[key]) for module in network.modules())
    )


@torch.no_grad()
def _check_size(network: nn.Module, size: int) -> None:
    """Unpadded convolutions, as Inception's are, leave nothing of a small tile."""
    for backbone in network.modules():
        if isinstance(backbone, TimmBackbone) and not backbone.is_vit:
            try:
                backbone.eval()(torch.zeros(1, backbone.bands, size, size))
            except RuntimeError as error:
                raise OrsiError(
                    f"{backbone.name} fails on tiles of {size} px ({error}); give a larger --size"
                ) from None
            backbone.train()


def _cache_features(network: nn.Module, recipe: Recipe, samples: list[Decoded]) -> None:
    """Let each backbone that cannot learn remember its maps, if every crop is a whole image, flipped or turned."""
    altered = recipe.zoom > 1 or any((recipe.rotate, recipe.jitter, recipe.shift, recipe.clouds, recipe.mix))
    if altered or any(sample.shape[1:] != (recipe.size, recipe.size) for sample in samples):
        return
    for module in network.modules():
        if isinstance(module, TimmBackbone) and module.frozen and not module.adapters:
            module.cache = FeatureCache()


def _pretrain(network: nn.Module, job: TrainingJob, recipe: Recipe) -> None:
    """Take the first weights. A backbone of which they lack a part takes its published ones before that."""
    path = recipe.weights and job.zoo.find(recipe.weights)
    weights, info = read_weights(path, job.zoo.task) if path else ({}, None)
    for name, module in network.named_modules():
        if isinstance(module, MobileNet) and module.blocks.state_dict(prefix=f"{name}.blocks.").keys() - weights.keys():
            module.load_imagenet()
        elif isinstance(module, TimmBackbone) and module.state_dict(prefix=f"{name}.").keys() - weights.keys():
            module.load_pretrained()
    if info is None:
        return
    fresh = transfer(weights, info.bands, network)
    if len(fresh) > len(network.state_dict()) / 2:
        raise OrsiError(f"{path} holds weights of {info.model}, which do not fit {recipe.model}; leave --model out")
    log.info("Starting from %s; %d tensors do not fit and start afresh", path, len(fresh))
