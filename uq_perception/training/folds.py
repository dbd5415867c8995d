"""Folds by drive, so that errors can be measured on places that a net has not seen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from uq_perception.errors import PerceptionError
from uq_perception.training.cache import View

FOLDS = 3
# These are good enough to learn depth from, but they understate its errors.
TRAINING_ONLY_TRUTH = {"stereo", "stereo_coarse", "lidar_filled"}


@dataclass(frozen=True)
class Fold:
    seen: list[View]  # all views of the other drives
    held_out: list[View]  # this fold's views whose truth can measure an error


def is_unknown(drive: str) -> bool:
    """Such frames may show any drive, so they are never held out."""
    return drive.startswith("unknown_drive")


def split(views: Sequence[View]) -> list[Fold]:
    """Deal the drives into folds of similar size, the longest first."""
    measured = [
        view
        for view in views
        if view.has_depth
        and view.truth not in TRAINING_ONLY_TRUTH
        and not is_unknown(view.drive)
        and not view.recipe.outliers
    ]
    sizes = Counter(view.drive for view in measured)
    if len(sizes) < FOLDS:
        raise PerceptionError(
            f"training needs LiDAR or rendered depth from at least {FOLDS} drives, to calibrate "
            f"on places that the net has not seen; the data has {len(sizes)}"
        )
    hands: list[set[str]] = [set() for _ in range(FOLDS)]
    for drive, _ in sizes.most_common():
        min(hands, key=lambda hand: sum(sizes[name] ** 0.5 for name in hand)).add(drive)
    return [
        Fold([v for v in views if v.drive not in hand], [v for v in measured if v.drive in hand])
        for hand in hands
    ]
