"""The camera's height from the speed, on seeded numbers."""

import math
from itertools import count, islice

import numpy as np
import pytest

from uq_perception.calibration.height import HeightFilter
from uq_perception.calibration.height_gate import HeightGate
from uq_perception.calibration.size_filter import SizeFilter


def heights_after(true_m_s, sent_m_s):
    rng, heights = np.random.default_rng(0), HeightFilter()
    for time_s in np.arange(0, 12, 0.1):
        heights.add(time_s, sent_m_s(time_s), true_m_s(time_s) / 1.4 * rng.normal(1, 0.03))
    return heights


def surging(time_s):
    return 10 + 4 * math.sin(time_s / 2)


def test_a_late_speed_is_measured_and_doubted():
    heights = heights_after(surging, lambda time_s: surging(time_s - 0.8))
    assert heights.late_s == pytest.approx(0.8, abs=0.2)
    assert heights.height_m == pytest.approx(1.4, rel=0.03)
    assert heights.speed_sigma > 2 * heights_after(surging, surging).speed_sigma


def test_a_frozen_speed_teaches_nothing_but_a_coarse_one_does():
    frozen = heights_after(surging, lambda time_s: surging(min(time_s, 5)))
    assert not frozen.speed_is_sound
    assert frozen.height_m == pytest.approx(1.4, rel=0.03)
    assert heights_after(lambda _: 10, lambda _: 11).height_m is None
    coarse = heights_after(lambda t: 10 + t / 10, lambda t: round(36 + 0.36 * t) / 3.6)
    assert coarse.height_m == pytest.approx(1.4, rel=0.03)


def test_a_height_that_has_held_for_long_outlasts_a_wrong_speed_and_its_change_is_named():
    gate = HeightGate(given_m=None, saved_m=None, assumed_m=1.65, sizes=SizeFilter(1.65))
    times_s = count(0, 0.1)

    def go(frames, factor):
        for time_s in islice(times_s, frames):
            gate.add(time_s, factor * surging(time_s), surging(time_s) / 1.4)

    go(80, 1)
    go(80, 1.3)
    assert gate.speed_sigma is None
    assert gate.settled_m == pytest.approx(1.4, rel=0.02)
    go(300, 1.3)
    assert gate.faults(0).by_label()["mount changed"] == "the camera is 1.82 m high, and was 1.40 m"
