"""The scale estimator, on seeded numbers."""

import math

import numpy as np
import pytest

from uq_perception.depth.scale import ScaleEvidence, ScaleMeasurement, ScalePrior, estimate_scale

LOOSE = ScalePrior(log_offset=0.0, max_sigma=math.inf, height_sigma=0.0)
AT_REST = ScaleEvidence()


def test_with_no_measurement_the_posterior_is_the_prior():
    assert estimate_scale(ScalePrior(0.03, math.inf, 0.1), None, AT_REST)[:2] == (0.03, 0.1)


def test_a_road_as_far_off_as_it_is_noisy_is_half_believed():
    found = estimate_scale(LOOSE, ScaleMeasurement(0.1, 0.1), AT_REST)
    assert found[:2] == pytest.approx((0.05, 0.1 / math.sqrt(2)))


def test_a_tight_prior_ignores_the_road_but_yields_to_the_speed():
    fitted = LOOSE._replace(max_sigma=0.003)
    road = ScaleMeasurement(0.2, 0.05)
    assert abs(estimate_scale(fitted, road, AT_REST).log_scale) < 0.001
    driving = ScaleEvidence(speed=0.2)
    assert estimate_scale(fitted, road, driving).log_scale == pytest.approx(0.2, abs=0.005)


def test_a_measurement_far_from_the_speed_is_left_out():
    alone = estimate_scale(LOOSE, None, ScaleEvidence(speed=0.1))
    found = estimate_scale(LOOSE, ScaleMeasurement(0.33, 0.02), ScaleEvidence(-0.2, 0.1))
    assert found[:2] == alone[:2]


@pytest.mark.parametrize("seed", range(20))
def test_the_posterior_lies_among_its_sources_and_never_under_the_heights_sigma(seed):
    rng = np.random.default_rng(seed)
    offset, road, carried, speed = rng.normal(0, 0.08, 4)
    prior = ScalePrior(offset, math.inf, rng.uniform(0, 0.2))
    measured = ScaleMeasurement(road, rng.uniform(0.02, 0.3))
    found = estimate_scale(prior, measured, ScaleEvidence(carried, speed))
    sources = offset, offset + road, carried, speed
    assert min(sources) <= found.log_scale <= max(sources)
    assert prior.height_sigma < found.sigma < math.hypot(prior.height_sigma, 0.025)


def test_the_posterior_covers_the_truth_when_the_sources_err_as_they_say():
    rng = np.random.default_rng(0)
    misses = []
    for truth in rng.normal(0, 0.08, 2000):
        road = ScaleMeasurement(rng.normal(truth, 0.1), 0.1)
        found = estimate_scale(LOOSE, road, ScaleEvidence(*rng.normal(truth, 0.025, 2)))
        misses.append(abs(found.log_scale - truth) / found.sigma)
    assert np.mean(np.less(misses, 1.645)) == pytest.approx(0.9, abs=0.05)
