"""The formula of the sigma, on seeded fields."""

import numpy as np
import pytest

from uq_perception import Camera
from uq_perception.core.depth_field import DepthField, ErrorBudget
from uq_perception.depth.uncertainty import IntervalCheck, apply_check

SHAPE = (20, 30)


def field(local, camera, scale, static, ground=False):
    error = ErrorBudget(*(np.full(SHAPE, one, np.float32) for one in (local, camera)), scale)
    flat = np.zeros(SHAPE, np.float32)
    return DepthField(Camera(20, 20, 14.5, 9.5), flat, error, flat == 0, static, static & ground)


def test_a_checked_cell_by_hand():
    depth = field(0.1, 0.125, 0.03, np.ones(SHAPE, bool))
    check = IntervalCheck(standing=0.8, support=np.full(SHAPE, 0.5, np.float32))
    expected = np.hypot(0.8 * np.hypot(0.1 * (1 - 0.6 * 0.5), 0.02), 0.03)
    np.testing.assert_allclose(apply_check(depth, check).error.total, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_a_cell_that_was_not_checked_never_narrows(seed):
    rng = np.random.default_rng(seed)
    static = rng.random(SHAPE) > 0.1
    ground = rng.random(SHAPE) > 0.5
    depth = field(rng.uniform(0.01, 0.5, SHAPE), *rng.uniform(0, 0.2, 2).tolist(), static, ground)
    factor = float(rng.uniform(0.55, 1.5))
    support = rng.random(SHAPE, np.float32)
    for check, checked in (
        (IntervalCheck(factor, factor, support=support), static),
        (IntervalCheck(ground=factor, support=support), static & ground),
        (IntervalCheck(standing=factor, support=support), static),
        (IntervalCheck(factor, factor), np.zeros(SHAPE, bool)),
    ):
        assert (apply_check(depth, check).error.total >= depth.error.total)[~checked].all()
