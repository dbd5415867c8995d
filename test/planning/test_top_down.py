"""The scan and the grid of exact scenes."""

from dataclasses import replace

import numpy as np
import pytest

from support.scenes import LEVEL, PRIOR, Plate, result_of
from uq_perception.core import classes
from uq_perception.core.faults import Fault
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.planar_pose import PlanarPose, planar_pose_of
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.top_down import CELL_M, CELLS, TopDownView
from uq_perception.viz.planner_view import measured_mount

CAR = Plate(12.1, 2)


def ground(result):
    return TopDownView(result, Clouds(result))


def percent(seen, x_m, y_m):
    return seen.occupancy[int(y_m / CELL_M + CELLS / 2), int(x_m / CELL_M + CELLS / 2)]


def beam(seen, angle_deg):
    scan = seen.scan
    return scan.ranges_m[round((np.radians(angle_deg) - scan.first_rad) / scan.step_rad)]


@pytest.mark.parametrize("tilt", [(0, 0), (6, 0), (3, 10)])
def test_the_scan_has_the_car_and_clear_road_however_the_camera_is_tilted(tilt):
    seen = ground(result_of(CAR, camera=replace(LEVEL, pitch_deg=tilt[0], roll_deg=tilt[1])))
    x_m, y_m = seen.scan.points_m().T
    np.testing.assert_allclose(x_m, 12.1, atol=0.1)
    assert (y_m.min(), y_m.max()) == pytest.approx((1.1, 2.9), abs=0.15)
    assert beam(seen, -5) == np.inf


def test_the_grid_is_free_before_the_car_and_unknown_behind_it_and_out_of_view():
    seen = ground(result_of(CAR))
    assert percent(seen, 8, 1.3) == percent(seen, 20, -2) == 0
    assert percent(seen, 12.5, 2) > 65
    for unseen in ((16, 2.7), (2, 0), (-10, 0), (10, 12), (30, -2)):
        assert percent(seen, *unseen) == -1, unseen


@pytest.mark.parametrize("sigma", [0.05, 0.12])
def test_the_grids_probabilities_are_the_calibrated_distributions(sigma):
    seen = ground(result_of(Plate(20, width_m=4), sigma=sigma))
    for x_m in (*np.arange(16.1, 19.4, CELL_M), 20.1, 20.3):
        expected = np.interp(
            np.log(x_m / 20) / sigma, PRIOR.intervals.quantiles, PRIOR.intervals.probabilities
        )
        assert 100 * expected - 2 <= percent(seen, x_m, 0.1) <= 100 * expected + 1 / sigma


def test_a_near_pole_and_a_flat_anomaly_are_marked():
    for left_m in np.linspace(0, 0.2, 5):
        seen = ground(result_of(Plate(5, left_m, 0.04, 2, classes.OTHER)))
        assert seen.occupancy.max() >= 50
        assert np.nanmin(seen.scan.ranges_m) == pytest.approx(5, abs=0.05)
    seen = ground(result_of(Plate(10, 0, 0.3, 0.08, classes.OTHER, anomalous=True)))
    assert beam(seen, 0) == pytest.approx(10, abs=0.2)


def test_a_hill_is_no_obstacle_but_a_barrier_that_looks_like_road_is():
    result = result_of(Plate(18, 4, kind=classes.ROAD))
    depth_m, road = result.prediction.depth, np.s_[:, 300:]
    drops = (np.arange(len(depth_m))[:, None] - LEVEL.cy) / LEVEL.fy
    hill_m = (1.5 + 0.05 * 12) / np.maximum(drops + 0.05, 1e-3)  # rises by 5 % from 12 m on
    result.prediction.classes[road][hill_m[:, 0] < 70] = classes.ROAD
    depth_m[road] = np.where(hill_m < 70, np.minimum(depth_m[road], hill_m), depth_m[road])
    assert Clouds(result).obstacles()["x"].max() < 0
    seen = ground(result)
    assert np.isnan(beam(seen, -10))
    assert percent(seen, 25, -4) == -1
    assert beam(seen, 12.5) == pytest.approx(18.4, abs=0.2)


def test_what_has_no_answer_is_neither_clear_nor_free():
    result = result_of()
    result.prediction.depth[:, :320] = result.prediction.uncertainty[:, :320] = np.nan
    seen = ground(result)
    assert np.isnan(beam(seen, 10))
    assert (beam(seen, -10), percent(seen, 10, 2), percent(seen, 10, -2)) == (np.inf, -1, 0)


def test_a_frame_that_is_not_trusted_marks_and_never_clears():
    seen = ground(result_of(CAR, faults=Fault.STALE.because("late")))
    assert seen.scan is None
    assert percent(seen, 12.5, 2) > 65
    assert (seen.occupancy[seen.occupancy >= 0] >= 50).all()
    assert (ground(result_of(CAR, faults=Fault.FROZEN.because("stuck"))).occupancy == -1).all()


def test_a_thing_at_the_lens_is_too_near_to_range():
    assert beam(ground(result_of(Plate(0.2, height_m=2))), 0) == -np.inf


def test_both_lie_in_the_vehicles_frame_wherever_the_camera_is():
    rng = np.random.default_rng(0)
    for place in [
        PlanarPose(-1, 0, 180),
        *(PlanarPose(*rng.uniform((-3, -1, -180), (3, 1, 180))) for _ in range(5)),
    ]:
        pose = place.base_from_road()
        assert planar_pose_of(pose @ Mount(1.5, 8, -4).base_from_camera()) == pytest.approx(
            place, abs=0.01
        )
        seen = ground(result_of(CAR, place=place))
        (x_m, y_m, *_), free = pose @ (12.4, 2, 0, 1), pose @ (10, -2, 0, 1)
        assert (percent(seen, x_m, y_m) >= 50, percent(seen, *free[:2])) == (True, 0)
        on_the_car = (seen.scan.points_m() - pose[:2, 3]) @ pose[:2, :2]
        np.testing.assert_allclose(on_the_car[:, 0], 12.1, atol=0.15)
        assert np.ptp(on_the_car[:, 1]) > 1.5


def test_a_measured_mount_is_told_in_words_and_never_as_minus_zero():
    status = {"measured_height_m": "1.654", "measured_pitch_deg": -0.04}
    assert measured_mount(status) == ["1.65 m high", "tilted 0.0 degrees down"]
    assert measured_mount({"measured_pitch_deg": -1.26}) == ["tilted 1.3 degrees up"]
