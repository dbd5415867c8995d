"""Online conformal prediction, on seeded scores."""

import numpy as np
import pytest

from uq_perception.depth.conformal import OnlineConformal


@pytest.mark.parametrize("spread", [0.5, 2.0])
def test_conformal_coverage_comes_to_the_promise(spread):
    rng, conformal = np.random.default_rng(0), OnlineConformal(min_factor=0.5)
    for _ in range(120):
        conformal.add(np.abs(rng.normal(0, spread, 60)))
    assert conformal.factor == pytest.approx(1.645 * spread, rel=0.1)
    assert conformal.coverage == pytest.approx(0.9, abs=0.02)
