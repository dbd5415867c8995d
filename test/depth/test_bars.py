"""A boom that the network blends into the road behind it is put back where it hangs."""

from types import SimpleNamespace

import numpy as np
import pytest

from support.scenes import result_of
from uq_perception.depth.bars import place_bars

ROWS = slice(126, 131)  # where a bar 1 m high and 7 m ahead shows; the road behind is at 21 m


def placed(mask_columns, seen_m):
    result = result_of()
    score = np.zeros(result.depth.log_depth.shape, np.float32)
    score[ROWS, mask_columns] = 1
    if seen_m:
        result.depth.log_depth[ROWS, 200:260] = np.log(seen_m)
    output = SimpleNamespace(anomaly_level=score - 0.5)
    return result.depth, place_bars(result.depth, output, result.road.plane)


@pytest.mark.parametrize(("seen_m", "expected_m"), [(11, 7), (5, 5)])
def test_a_bar_with_a_gap_takes_one_depth_and_its_interval_holds_the_networks(seen_m, expected_m):
    before, after = placed(np.r_[200:330, 345:450], seen_m)
    assert np.exp(after.log_depth[ROWS, 200:450]) == pytest.approx(expected_m, rel=0.02)
    assert (np.abs(after.log_depth - before.log_depth) <= 1.51 * after.error.local).all()
    np.testing.assert_array_equal(after.log_depth[135:], before.log_depth[135:])


@pytest.mark.parametrize(("columns", "seen_m"), [(np.r_[200:450], None), (np.r_[200:215], 11)])
def test_a_plank_on_the_road_and_a_compact_thing_stay_where_they_are(columns, seen_m):
    before, after = placed(columns, seen_m)
    np.testing.assert_array_equal(after.log_depth, before.log_depth)
