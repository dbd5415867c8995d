"""Scores and the choice of frames, on made-up records."""

from itertools import islice

import numpy as np
import pytest

from uq_perception.tools.mine import selection
from uq_perception.tools.mine.likeness import LENGTH
from uq_perception.tools.mine.scores import REASONS, combined, rarity, standard_scores
from uq_perception.tools.mine.selection import select
from uq_perception.tools.mine.signals import against_truth

NONE = np.zeros((0, 2, LENGTH), np.int8)


def looks(scenes, seed=0, noise=2):
    """Frames of one number look alike, and others not at all."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 25, (max(scenes) + 1, 2, LENGTH))[scenes]
    return (centres + rng.normal(0, noise, centres.shape)).clip(-127, 127).astype(np.int8)


def rows(scores, likeness, top, excluded=NONE, by_object=False):
    picks = select(np.float32(scores), np.full(len(scores), by_object), likeness, excluded)
    return [pick.row for pick in islice(picks, top)]


def test_a_scene_is_picked_once_and_its_twins_come_after_the_dull_frames():
    likeness = looks([0, 0, 0, 1, 2, 2, 3])
    found = rows([8, 9, 7, 3, 0.2, 0.1, -1], likeness, 9)
    assert found[:4] == [1, 3, 4, 5]
    assert sorted(found[4:]) == [0, 2]


def test_an_object_that_changes_slowly_is_one_event():
    first, last, other = looks([0, 1, 2]).astype(float)
    angles = np.linspace(0, np.pi / 2, 20)[:, None, None]
    likeness = np.int8([*(np.cos(angles) * first + np.sin(angles) * last), other])
    scores = [*np.linspace(4, 9, 20), 2]
    assert rows(scores, likeness, 2, by_object=True) == [19, 20]
    assert rows(scores, likeness, 1, likeness[-2:-1], by_object=True) == [20]


def test_what_is_excluded_is_never_picked():
    likeness = looks([0, 0, 1, 2, 0])
    assert rows([9, 8, 1, 2], likeness[:4], 9, likeness[4:]) == [3, 2]


@pytest.mark.parametrize("seed", range(5))
def test_small_blocks_pick_what_one_block_does(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    likeness = looks(np.sort(rng.integers(40, size=400)), seed, noise=9)
    case = np.float32(rng.exponential(2, 400) - 0.2), rng.random(400) < 0.5, likeness, NONE
    whole = list(islice(select(*case), 60))
    monkeypatch.setattr(selection, "BLOCK", 16)
    assert [pick.row for pick in islice(select(*case), 60)] == [pick.row for pick in whole]
    assert (np.diff([pick.score for pick in whole]) <= 0).all()
    assert sorted(pick.row for pick in select(*case)) == np.flatnonzero(case[0] >= 0).tolist()


def test_signals_of_any_unit_share_one_scale_and_weights_choose_the_reason():
    signals = np.random.default_rng(0).normal(size=(9999, len(REASONS)))
    signals[0] = 0
    signals[:, -1] = np.nan
    signals[0, :2] = 6, 9
    standard = standard_scores(signals * np.arange(1, 8) + 40)
    np.testing.assert_allclose(standard[0, :2], [6, 9], rtol=0.1)
    for weights, reason in (
        ({}, "novelty"),
        ({"anomaly": 2}, "anomaly"),
        ({"novelty": 0}, "anomaly"),
    ):
        scores, reasons = combined(standard, weights)
        assert (scores.argmax(), REASONS[reasons[0]]) == (0, reason)


def test_a_scene_that_few_frames_share_is_rare():
    distances = rarity(looks([0] * 50 + [1] * 30 + [2] * 3 + [3]), np.arange(84) < 83)
    assert distances[:80].max() < 0.05 < 0.7 < distances[80:83].min()
    assert np.isnan(distances[83])


def test_truth_counts_wrong_shapes_and_not_a_wrong_scale():
    depth_m = np.random.default_rng(0).uniform(5, 15, (20, 40)).astype(np.float32)
    truth_m = 2 * depth_m.repeat(2, 0).repeat(2, 1)
    assert against_truth(depth_m, truth_m) == 0
    depth_m[:2] = np.inf
    depth_m[2:5] = 1
    assert against_truth(depth_m, truth_m) == 0.25
    assert np.isnan(against_truth(depth_m, 0 * truth_m))
