"""Speeds by their stamps."""

import math

import numpy as np
import pytest

from uq_perception.core.speeds import SpeedLog, speeds_along


def test_speeds_are_interpolated_but_not_across_a_silence():
    log = SpeedLog([(2 * 10**8, 4.0), (0, 2.0), (10**8, math.nan), (5 * 10**9, 9.0)])
    assert [log.at(round(s * 1e9)) for s in (0.1, 0.3, 2, 4.9, 6)] == [3, 4, None, 9, None]
    path = [(n * 10**8, np.array([0.3 * n, 0.4 * n, 0])) for n in range(3)]
    assert [speeds_along(path).at(stamp) for stamp, _ in path] == pytest.approx([5, 5, 5])
