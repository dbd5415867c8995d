"""The camera's height by sizes, on seeded sightings."""

import math

import numpy as np
import pytest

from uq_perception.calibration.size_filter import SizeFilter
from uq_perception.core import classes
from uq_perception.depth.sightings import Sighting


def car(bearing_rad, log_scale):
    ray = np.array([math.sin(bearing_rad), 0, math.cos(bearing_rad)])
    return Sighting(classes.VEHICLE, ray, 0.1, log_scale, 0.11, 1.65)


@pytest.mark.parametrize("seed", range(20))
def test_the_estimate_holds_the_truth_past_vans_and_only_a_wrong_height_is_vetoed(seed):
    rng = np.random.default_rng(seed)
    true_m = math.exp(rng.uniform(math.log(0.4), math.log(3.2)))
    sizes = SizeFilter(1.65)
    for number in range(25):
        error = -0.45 if number % 8 == 7 else rng.normal(0, 0.11)
        sizes.add(3.0 * number, [car(0, math.log(true_m / 1.65) + error)], 1.65)
    assert abs(math.log(sizes.estimate.height_m / true_m)) < 2 * sizes.estimate.sigma < 0.2
    assert sizes.bears_out(true_m) or true_m > 2.7
    assert not any(sizes.vetoes(true_m * factor) for factor in (0.8, 1, 1.25))
    assert all(sizes.vetoes(true_m * factor) for factor in (0.55, 1.6))
    assert sizes.doubt(true_m) < 0.03
    assert all(sizes.doubt(true_m * factor) > 0.1 for factor in (1 / 1.35, 1.35))


def test_one_van_that_is_followed_for_long_vetoes_nothing():
    sizes = SizeFilter(1.65)
    for time_s in np.arange(0, 120, 0.2):
        sizes.add(time_s, [car(0, -0.5)], 1.65)
    assert sizes.vetoes(1.65) is None
    assert sizes.doubt(1.65) == 0
    assert sizes.estimate is None or sizes.estimate.sigma > 0.15
