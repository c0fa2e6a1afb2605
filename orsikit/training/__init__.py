"""The one training loop, for `sod` and `changedet`. `session.train` is the way in."""

from orsikit.training.recipe import Budget, Recipe, Training

__all__ = ["Budget", "Recipe", "Training"]
