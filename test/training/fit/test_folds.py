import numpy as np
import pytest

from uq_perception import PerceptionError
from uq_perception.training.fit.folds import split_into_folds
from uq_perception.training.fit.scale import Agreement, check_metric


@pytest.mark.parametrize("seed", range(20))
def test_every_frame_is_held_out_once_and_never_beside_one_that_was_seen(seed):
    rng = np.random.default_rng(seed)
    drives = sorted(map(str, rng.integers(1 + seed % 7, size=rng.integers(10, 90))))
    cut = split_into_folds(drives)
    assert [number for part in cut for number in part.held_out] == list(range(len(drives)))
    for held_out, seen in cut:
        assert held_out
        assert len(seen) >= len(drives) / 2
        assert not [
            (a, b) for a in held_out for b in seen if abs(a - b) <= 1 and drives[a] == drives[b]
        ]


def test_drives_of_like_length_are_held_out_whole_even_when_listed_mixed():
    drives = list("abcde" * 10 + "a")
    assert [{drives[n] for n in part.held_out} for part in split_into_folds(drives)] == list(
        map(set, "abcde")
    )


@pytest.mark.parametrize(
    ("scales", "slope", "cause"),
    [
        ([0, 0.1, -0.1], -1, "falls as the truth rises"),
        ([0, 0.6, -0.5], 1, "varies by 74% between frames"),
        ([4, 4.1, 3.9], 1, "54.6 times the depth net's output"),
    ],
)
def test_relative_depth_is_told_from_the_truth(scales, slope, cause):
    with pytest.raises(PerceptionError, match=cause):
        check_metric([Agreement(scale, slope) for scale in scales], corrected=False)
