"""An obstacle of which only a few rows show at the foot of the frame, on an exact road."""

import math

import numpy as np
import pytest

from support.scenes import result_of
from uq_perception.pipeline.checks.sliver import check_sliver


@pytest.mark.parametrize(
    ("part", "trusted"),
    [
        (np.s_[:0], True),
        (np.s_[232:, 260:380], False),
        (np.s_[190:, 260:380], True),
        (np.s_[232:, 480:600], True),
        (np.s_[232:], True),
    ],
    ids=["open road", "a sliver ahead", "a whole roof", "a sliver aside", "a bonnet"],
)
def test_only_a_sliver_straight_ahead_withdraws_trust(part, trusted):
    result = result_of()
    result.depth.log_depth[part] += math.log(0.6)
    assert check_sliver(result.depth, result.road.plane).trusted == trusted
