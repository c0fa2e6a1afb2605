"""Ultralytics' `train`, `val`, `predict` and `export` for our models."""

import functools
from typing import Any

from yolo_ext.bridge.quiet import quiet


def patch_command(cfg: Any) -> None:
    pass


def patch_model(module: Any) -> None:
    stock = module.Model.train

    @functools.wraps(stock)
    def train(model: Any, /, trainer: Any = None, **kwargs: Any) -> Any:
        from yolo_ext.bridge.parsing import is_ours

        if not is_ours(getattr(model.model, "yaml", None)):
            return stock(model, trainer, **kwargs)
        from yolo_ext.bridge.trainer import BoxTrainer, OrientedTrainer

        with quiet():
            return stock(model, trainer or {"detect": BoxTrainer, "obb": OrientedTrainer}.get(model.task), **kwargs)

    module.Model.train = train
