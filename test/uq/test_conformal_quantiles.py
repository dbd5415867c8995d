import numpy as np
import pytest

from uq_perception.uq.conformal import quantiles_by_group


def test_one_group_gives_the_order_statistic_that_conformal_prediction_asks_for():
    values = np.random.default_rng(0).normal(size=37)
    levels = np.array([0.05, 0.5, 0.9, 1])
    expected = np.sort(values)[np.ceil(37 * levels).astype(int) - 1]
    assert quantiles_by_group([values], ["a"], levels) == pytest.approx(expected)


def test_a_small_group_weighs_as_much_as_a_large_one():
    values = [np.zeros(900), np.zeros(50), np.ones(3)]
    assert quantiles_by_group(values, "aab", np.array([0.49, 0.51])).tolist() == [0, 1]
