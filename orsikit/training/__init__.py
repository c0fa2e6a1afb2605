"""The one training loop, for `sod` and `changedet`. `session.train` is the way in."""

from orsikit.training.flags import Budget, Training
from orsikit.training.recipe import Recipe

__all__ = ["Budget", "Recipe", "Training"]
