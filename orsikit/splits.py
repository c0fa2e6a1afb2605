"""Draw training, validation and test sets from whole sources or spatial blocks, so that no pixel is in two."""

import itertools
import math
import random
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from orsikit.errors import OrsiError

if TYPE_CHECKING:
    from rasterio.windows import Window

Split = Literal["train", "val", "test"]
Key = TypeVar("Key", bound=Hashable)

SPLITS: tuple[Split, ...] = ("train", "val", "test")
VAL_SHARE = 0.2


@dataclass(frozen=True)
class Splitting:
    """How much is held out of training.

    Attributes:
        val_share: Share of the data for validation (default: 0.2).
        test_share: Share of the data for testing (default: none, or what the data set's paper holds out).
        seed: Seed of the draw.
    """

    val_share: float | None = None
    test_share: float | None = None
    seed: int = 0

    @property
    def val(self) -> float:
        return VAL_SHARE if self.val_share is None else self.val_share

    @property
    def test(self) -> float:
        return self.test_share or 0.0

    def __post_init__(self) -> None:
        if not (min(self.val, self.test) >= 0 and self.val + self.test < 1):
            raise OrsiError(
                f"--val-share {self.val:g} and --test-share {self.test:g} leave nothing to train on; "
                "give fractions that add up to less than 1, such as 0.2"
            )


def assign(sizes: Mapping[Key, float], splitting: Splitting, with_objects: Collection[Key] = ()) -> dict[Key, Split]:
    """Give each key a split, with the splits' sizes as near to their shares as whole keys allow.

    The keys `with_objects` are shared out first, so that every split gets some where there are enough. Training
    always keeps one. The test set does not depend on the validation share.
    """
    order = list(sizes)
    random.Random(splitting.seed).shuffle(order)
    strata = [[key for key in order if (key in with_objects) == rich] for rich in (True, False)]
    strata = [stratum for stratum in strata if stratum]
    result: dict[Key, Split] = dict.fromkeys(sizes, "train")
    shares: dict[Split, float] = {"test": splitting.test, "val": splitting.val}
    for split, share in shares.items():
        owed = 0.0
        for stratum in strata if share else ():
            owed += share * sum(sizes[key] for key in stratum)
            free = [key for key in stratum if result[key] == "train"]
            kept = 1 + (split == "test" and splitting.val > 0)  # for the splits still to come
            left = sum(other == "train" for other in result.values())
            spare = min(len(free) - kept * (stratum is strata[0]), left - kept)
            taken: list[Key] = []
            for key in free:
                if len(taken) < spare and sizes[key] < 2 * owed:
                    taken.append(key)
                    owed -= sizes[key]
            if spare > 0 and not taken and split not in result.values():
                taken.append(min(free, key=sizes.__getitem__))
                owed -= sizes[taken[0]]
            result.update(dict.fromkeys(taken, split))
    return result


def blocks(width: int, height: int, side: int) -> list["Window"]:
    """Cover a scene with nearly equal windows of at most `side` pixels that, unlike tiles, never overlap."""
    from rasterio.windows import Window

    def spans(length: int) -> list[tuple[int, int]]:
        count = math.ceil(length / side)
        return list(itertools.pairwise(length * step // count for step in range(count + 1)))

    return [Window(left, top, right - left, end - top) for top, end in spans(height) for left, right in spans(width)]
