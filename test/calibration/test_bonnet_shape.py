"""Which outlines may be a bonnet, on seeded shapes."""

import numpy as np
import pytest

from uq_perception.calibration.bonnet_shape import as_bonnet

VIEW_RAD = (0.7, 0.3, 0.7, 0.3)
ACROSS = np.tan(0.7) * (np.arange(64) - 31.5) / 32  # metres aside for a metre ahead
DOME = 0.2 - 0.1 * ACROSS**2


def trailer(seed):
    rng = np.random.default_rng(seed)
    range_m = rng.uniform(2.6, 6)
    covered = np.abs(ACROSS * range_m - rng.uniform(-0.4, 0.4)) < rng.uniform(0.6, 1.3)
    return covered * rng.uniform(0.28, 0.45)


@pytest.mark.parametrize("seed", range(30))
def test_a_trailer_is_never_a_bonnet_nor_a_part_of_one(seed):
    assert as_bonnet(tuple(trailer(seed)), VIEW_RAD, manoeuvred=True) == ()


@pytest.mark.parametrize("seed", range(30))
def test_a_trailer_over_a_bonnet_is_cut_off(seed):
    ahead = trailer(seed) * (np.abs(ACROSS) < 0.33)
    outline = as_bonnet(tuple(np.maximum(DOME, ahead)), VIEW_RAD, manoeuvred=False)
    np.testing.assert_allclose(outline, DOME, atol=0.055)


def test_a_wide_bonnet_needs_no_manoeuvre_and_a_narrow_one_does():
    assert as_bonnet(tuple(DOME), VIEW_RAD, manoeuvred=False) == tuple(DOME)
    narrow = tuple((0.1 - 0.45 * ACROSS**2).clip(min=0))
    assert as_bonnet(narrow, VIEW_RAD, manoeuvred=False) == ()
    assert max(as_bonnet(narrow, VIEW_RAD, manoeuvred=True)) > 0.05
