"""Grouped cross-validation folds, so that errors are measured where a net has not been."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from uq_perception.errors import PerceptionError
from uq_perception.io.sample import Sample
from uq_perception.learning.train.box_depth import BOXES
from uq_perception.learning.train.cache import View

FOLDS = 3
# These are good enough to learn depth from, but they understate its errors.
TRAINING_ONLY_TRUTH = {"stereo", "stereo_coarse", "lidar_filled", BOXES}
GUARD_SHARE = 0.1  # of a stretch, left out on each side, as those frames show the same place


class Fold(NamedTuple):
    seen: list[View]
    held_out: list[View]


def is_unknown(drive: str) -> bool:
    """Whether the drive is unknown. Such frames may show any, so they are never held out."""
    return drive.startswith("unknown_drive")


def can_measure(drive: str, truth: str) -> bool:
    return truth not in TRAINING_ONLY_TRUTH and not is_unknown(drive)


def home_vehicle(views: Sequence[View]) -> str:
    """Returns, of the vehicles whose errors can be measured, the one with most frames of depth."""
    measured = {view.vehicle for view in views if _measures_depth(view)}
    frames = {view.frame: view.vehicle for view in views if view.has_depth}
    return Counter(name for name in frames.values() if name in measured).most_common(1)[0][0]


def _measures_depth(view: View) -> bool:
    return view.has_depth and can_measure(view.drive, view.truth)


def require_drives(samples: Iterable[Sample]) -> None:
    """Refuses data that cannot be split into folds, and reads no more of it than that takes."""
    drives = set()
    for sample in samples:
        has_depth = sample.depth_m is not None or sample.scan
        if has_depth and can_measure(sample.drive, sample.truth):
            drives.add(sample.drive)
        if len(drives) >= FOLDS:
            return
    raise _too_few(len(drives))


def _too_few(drives: int) -> PerceptionError:
    return PerceptionError(
        f"training needs LiDAR or rendered depth from at least {FOLDS} drives, to calibrate "
        f"on places that the net has not seen; the data has {drives}"
    )


def depth_folds(views: Sequence[View]) -> list[Fold]:
    """Returns the folds of `train` and `compare`."""
    if (drives := len({view.drive for view in views if _measures_depth(view)})) < FOLDS:
        raise _too_few(drives)  # some had too little truth in view
    return split(views, FOLDS, _measures_depth, home_vehicle(views))


def split(
    views: Sequence[View], count: int, usable: Callable[[View], bool], home: str | None = None
) -> list[Fold]:
    """Holds each `usable` view out of one of `count` folds, with all that shows the same place.

    Given a `home` vehicle, the others are held out whole. The rest is held out by drives or, if
    there are too few, by stretches.
    """
    candidates = [view for view in views if usable(view)]
    own = [view for view in candidates if home in (None, view.vehicle)]
    vehicles = _partition(
        [v for v in candidates if home not in (None, v.vehicle)], "vehicle", count
    )
    if len({view.drive for view in own}) >= count:
        drives = _partition(own, "drive", count)
        parts = [({view.frame for view in views if view.drive in group},) * 2 for group in drives]
    else:
        parts = list(_stretches(own, count))
    return [
        Fold(
            [v for v in views if v.frame not in withheld and v.vehicle not in others],
            [v for v in own if v.frame in tested] + [v for v in candidates if v.vehicle in others],
        )
        for (tested, withheld), others in zip(parts, reversed(vehicles), strict=True)
    ]


def _partition(views: Sequence[View], key: str, count: int) -> list[set[str]]:
    """Partitions the values of one field into groups of similar size, the commonest first."""
    sizes = Counter(getattr(view, key) for view in views)
    groups: list[set[str]] = [set() for _ in range(count)]
    for name, _ in sizes.most_common():
        min(groups, key=lambda group: sum(sizes[name] ** 0.5 for name in group)).add(name)
    return groups


def _stretches(views: Sequence[View], count: int) -> Iterator[tuple[set[int], set[int]]]:
    """Yields the frames of each stretch, and those with the neighbours from the same drive."""
    drive_of = {view.frame: view.drive for view in views}
    drives = list(dict.fromkeys(drive_of.values()))
    order = sorted(drive_of, key=lambda frame: drives.index(drive_of[frame]))
    names = [drive_of[frame] for frame in order]
    length = len(order) / count
    ends = [index for index in range(1, len(order)) if names[index] != names[index - 1]]

    def cut(ideal: float) -> int:
        nearest = min(ends, key=lambda end: abs(end - ideal), default=-len(order))
        return nearest if abs(nearest - ideal) <= length / 4 else round(ideal)

    guard = math.ceil(GUARD_SHARE * length)
    for start, stop in pairwise([0, *(cut(n * length) for n in range(1, count)), len(order)]):
        around = range(max(0, start - guard), min(stop + guard, len(order)))
        near = {order[index] for index in around if names[index] in names[start:stop]}
        yield set(order[start:stop]), near
