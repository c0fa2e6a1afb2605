"""A trained network whose maps another learns from (knowledge distillation)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from orsikit.errors import OrsiError
from orsikit.nn.blocks import resize
from orsikit.nn.inference import Inference
from orsikit.runtime.devices import memory_format
from orsikit.training.job import TrainingJob
from orsikit.weights.model_info import ModelInfo


class Teacher:
    """Maps the augmented pixels that the student sees, N x C x H x W in 0..255, to probabilities N x K x H x W."""

    def __init__(self, job: TrainingJob, weights: str, student: ModelInfo, device: torch.device) -> None:
        network, info = job.zoo.load(weights)
        if (info.bands, len(info.classes)) != (student.bands, len(student.classes)):
            raise OrsiError(
                f"the teacher {weights} knows {info.bands} bands and {len(info.classes)} classes, but the data has "
                f"{student.bands} and {len(student.classes)}; choose a teacher trained on data of this kind"
            )
        self.model = Inference(network, info).requires_grad_(False).to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        self.size = info.size if job.resizes and info.size != student.size else None

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        seen = F.interpolate(pixels.float(), self.size, mode="bilinear") if self.size else pixels
        probability = self.model(seen.permute(0, 2, 3, 1).contiguous())[:, : self.model.info.outputs]
        return resize(probability, pixels) if self.size else probability
