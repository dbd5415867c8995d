from pathlib import Path

import numpy as np
import pytest

from uq_perception import PerceptionError
from uq_perception.learning.train.cache import View
from uq_perception.learning.train.folds import depth_folds, split


def views_of(*frames):
    """From a drive, or a tuple of drive, truth and vehicle."""
    named = [(one, "lidar", "") if isinstance(one, str) else one for one in frames]
    return [
        View(Path(), drive, truth, has_depth=True, frame=number, vehicle=vehicle)
        for number, (drive, truth, vehicle) in enumerate(named)
    ]


def test_folds_never_share_a_drive_or_measure_on_weak_truth():
    views = views_of(*"aaaabbcde", ("a", "stereo", ""), "unknown_drive_x")
    dealt = depth_folds(views)
    assert sorted(v.drive for fold in dealt for v in fold.held_out) == list("aaaabbcde")
    for fold in dealt:
        assert not {v.drive for v in fold.seen} & {v.drive for v in fold.held_out}
        assert views[-1] in fold.seen


def test_two_drives_are_too_few():
    with pytest.raises(PerceptionError, match="at least 3 drives"):
        depth_folds(views_of(*"aaaabb"))


def test_other_vehicles_are_held_out_whole():
    others = [(f"{name} {n}", "lidar", name) for name in ("van", "bus") for n in range(3)]
    dealt = depth_folds(views_of(*"aabbccdd", *others))
    assert sum(len(fold.held_out) for fold in dealt) == 14
    for fold in dealt:
        assert {v.vehicle for v in fold.seen} & {v.vehicle for v in fold.held_out} == {""}


@pytest.mark.parametrize("seed", range(20))
def test_every_frame_is_held_out_once_and_never_beside_one_that_was_seen(seed):
    rng = np.random.default_rng(seed)
    views = views_of(*sorted(map(str, rng.integers(1 + seed % 7, size=rng.integers(10, 90)))))
    cut = split(views, 5, lambda _: True)
    assert sorted(v.frame for fold in cut for v in fold.held_out) == list(range(len(views)))
    for seen, held_out in cut:
        assert held_out
        assert len(seen) >= len(views) / 2
        assert all(abs(a.frame - b.frame) > 1 or a.drive != b.drive for a in held_out for b in seen)


def test_drives_of_like_length_are_held_out_whole_even_when_listed_mixed():
    cut = split(views_of(*"abcde" * 10, "a"), 5, lambda _: True)
    assert [{v.drive for v in fold.held_out} for fold in cut] == list(map(set, "abcde"))
