"""One step of the optimiser, the same on every device."""

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from orsikit.nn.accelerate import accelerated
from orsikit.nn.inference import Normalise
from orsikit.runtime.devices import has_sound_float16, memory_format
from orsikit.training.batches import jitter_colours
from orsikit.training.job import TrainingJob
from orsikit.training.state import State
from orsikit.training.teacher import Teacher
from orsikit.training.world import World
from orsikit.weights.model_info import ModelInfo

GRADIENT_NORM = 5.0
MOST_OVERFLOWS = 20  # in a row; beyond that the weights are at fault, not a batch
# Not cuDNN's, PyTorch's first choice on an H100: its backward pass turns some sound batches into NaN.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def mixed_precision(device: torch.device) -> torch.dtype:
    """The narrowest type that trains soundly on a GPU. On a CPU, `accelerated` chooses for the training pass alone."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16 if has_sound_float16(device) else torch.float32


class Step:
    """Learns from uint8 pixels N x C x H x W and class ids N x H x W on the device, and returns the loss.

    The loss holds one value, or none where the batch overflowed and was skipped.
    Except in float16, nothing in it reads a value back from the device, so it can be captured in a CUDA graph.
    """

    def __init__(
        self, job: TrainingJob, state: State, info: ModelInfo, teacher: Teacher | None, world: World, mixed: bool
    ) -> None:
        self.job, self.state, self.info, self.teacher = job, state, info, teacher
        self.device, self.mixed = world.device, mixed
        self.dtype = mixed_precision(world.device) if mixed else torch.float32
        self.network, self.normalise = world.wrap(state.network), Normalise(info).to(world.device)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.overflows = 0

    def autocast(self) -> torch.autocast:
        """The context in which networks run, for training and validation alike."""
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if mixed else None, mixed, cache_enabled=False)

    def __call__(self, pixels: Tensor, mask: Tensor) -> Tensor:
        if not self.scaler.is_enabled():
            return self._learn(pixels, mask)
        # The scaler skips a batch that overflowed, but batch norm has taken its statistics in by then.
        buffers = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        loss = self._learn(pixels, mask)
        results = torch.cat([loss, *(buffer.flatten() for buffer, _ in buffers if buffer.is_floating_point())])
        self.overflows = 0 if results.isfinite().all() else self.overflows + 1
        if not 0 < self.overflows <= MOST_OVERFLOWS:
            return loss
        for buffer, before in buffers:
            buffer.copy_(before)
        return loss.new_empty(0)

    def _learn(self, pixels: Tensor, mask: Tensor) -> Tensor:
        recipe, optimizer = self.state.recipe, self.state.optimizer
        pixels = jitter_colours(pixels, self.info.bands, recipe.jitter)
        with self.autocast(), sdpa_kernel(ATTENTION):
            soft_targets = accelerated(self.teacher, pixels, mixed=self.mixed) if self.teacher else None
            inputs = self.normalise(pixels).contiguous(memory_format=memory_format(self.device))
            outputs = accelerated(self.network, inputs, mixed=self.mixed)
        outputs = [output.float() for output in ([outputs] if isinstance(outputs, Tensor) else outputs)]
        loss = self.job.loss(outputs, mask, recipe, soft_targets)
        optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_NORM)
        self.scaler.step(optimizer)
        self.scaler.update()
        return loss.detach().reshape(1)
