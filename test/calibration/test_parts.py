"""The geometry and the filters, on seeded numbers."""

import json
import math
from itertools import count, islice

import cv2
import numpy as np
import pytest

from uq_perception import Camera
from uq_perception.calibration.calibrator import SelfCalibration
from uq_perception.calibration.height import HeightFilter
from uq_perception.calibration.saved import SavedCalibration, read_saved, write_saved
from uq_perception.calibration.writer import CalibrationWriter
from uq_perception.core.depth_field import Sketch
from uq_perception.core.speeds import SpeedLog, speeds_along
from uq_perception.depth.conformal import OnlineConformal
from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import Mount
from uq_perception.odometry.ego_motion import find_motion, triangulate
from uq_perception.odometry.features import Tracks

SAVED = SavedCalibration(
    view_rad=(0.7, 0.2, 0.7, 0.3),
    given=Mount(),
    mount=Mount(1.3, 2.0, 0.1),
    bonnet=(0.1, 0.2),
    model="abc",
    scale=1.02,
    interval_factor=0.8,
)


def scene(rng, shift_m, turn_rad):
    """A sketch that is a tenth off, and noisy tracks of which a fifth keep pace or come nearer."""
    depth_m = rng.uniform(5, 40, (20, 30))
    everywhere = np.ones(depth_m.shape, bool)
    guessed = (np.log(depth_m) + rng.normal(0, 0.1, depth_m.shape)).astype(np.float32)
    sketch = Sketch(Camera(20, 30, 14.5, 9.5), guessed, 0 * guessed + 0.1, everywhere, everywhere)
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(turn_rad)[0], shift_m
    xyz = (sketch.rays * depth_m[..., None]).reshape(-1, 3)
    own = rng.choice([1, 0, 2.5], len(xyz), p=[0.8, 0.1, 0.1])
    moved = xyz @ motion[:3, :3].T + own[:, None] * shift_m
    now = moved[:, :2] / moved[:, 2:] + rng.normal(0, 3e-4, (len(xyz), 2))
    covariance = np.tile(3e-4**2 * np.eye(2), (len(xyz), 1, 1))
    return sketch, Tracks(xyz[:, :2] / xyz[:, 2:], now, covariance), motion, moved[:, 2], own == 1


@pytest.mark.parametrize("seed", range(12))
def test_motion_and_depth_are_recovered_whichever_way_the_camera_looks(seed):
    rng = np.random.default_rng(seed)
    bearing_rad = seed * math.pi / 6
    shift_m = -np.array([math.sin(bearing_rad), rng.normal(0, 0.05), math.cos(bearing_rad)])
    sketch, tracks, motion, depth_m, still = scene(rng, shift_m, rng.normal(0, 0.01, 3))
    found = find_motion(tracks, sketch, None, 1.0)
    np.testing.assert_allclose(found[:3, :3], motion[:3, :3], atol=2e-3)
    np.testing.assert_allclose(found[:3, 3], shift_m, atol=0.06)
    points = triangulate(tracks.only(still), motion)
    truth = dict(zip(tracks.now[:, 0], depth_m / np.linalg.norm(shift_m), strict=True))
    errors = points.log_depth - np.log([truth[x] for x in points.xy[:, 0]])
    assert len(errors) > 400
    assert np.mean(np.abs(errors) < 2 * points.sigma) > 0.93


def test_turning_on_the_spot_gives_no_points():
    sketch, tracks, *_ = scene(np.random.default_rng(0), np.zeros(3), np.array([0, 0.05, 0]))
    motion = find_motion(tracks, sketch, None, 1.0)
    assert motion is None or len(triangulate(tracks, motion).xy) < 10


def heights_after(true_m_s, sent_m_s):
    rng, heights = np.random.default_rng(0), HeightFilter()
    for time_s in np.arange(0, 12, 0.1):
        heights.add(time_s, sent_m_s(time_s), true_m_s(time_s) / 1.4 * rng.normal(1, 0.03))
    return heights


def surging(time_s):
    return 10 + 4 * math.sin(time_s / 2)


def test_a_late_speed_is_measured_and_doubted():
    heights = heights_after(surging, lambda time_s: surging(time_s - 0.8))
    assert heights.late_s == pytest.approx(0.8, abs=0.2)
    assert heights.height_m == pytest.approx(1.4, rel=0.03)
    assert heights.speed_sigma > 2 * heights_after(surging, surging).speed_sigma


def test_a_frozen_speed_teaches_nothing_but_a_coarse_one_does():
    frozen = heights_after(surging, lambda time_s: surging(min(time_s, 5)))
    assert not frozen.speed_is_sound
    assert frozen.height_m == pytest.approx(1.4, rel=0.03)
    assert heights_after(lambda _: 10, lambda _: 11).height_m is None
    coarse = heights_after(lambda t: 10 + t / 10, lambda t: round(36 + 0.36 * t) / 3.6)
    assert coarse.height_m == pytest.approx(1.4, rel=0.03)


@pytest.mark.parametrize("spread", [0.5, 2.0])
def test_conformal_coverage_comes_to_the_promise(spread):
    rng, conformal = np.random.default_rng(0), OnlineConformal()
    for _ in range(120):
        conformal.add(np.abs(rng.normal(0, spread, 60)))
    assert conformal.factor == pytest.approx(1.645 * spread, rel=0.1)
    assert conformal.coverage == pytest.approx(0.9, abs=0.02)


def test_speeds_are_interpolated_but_not_across_a_silence():
    log = SpeedLog([(2 * 10**8, 4.0), (0, 2.0), (10**8, math.nan), (5 * 10**9, 9.0)])
    assert [log.at(round(s * 1e9)) for s in (0.1, 0.3, 2, 4.9, 6)] == [3, 4, None, 9, None]
    path = [(n * 10**8, np.array([0.3 * n, 0.4 * n, 0])) for n in range(3)]
    assert [speeds_along(path).at(stamp) for stamp, _ in path] == pytest.approx([5, 5, 5])


def test_a_calibration_comes_back_as_saved_and_leaves_no_other_file(tmp_path):
    path = tmp_path / "new" / "front.json"
    assert read_saved(path) is None
    keeper = CalibrationWriter(path, pytest.fail)
    keeper.offer(SAVED.model_copy(update={"scale": 2.0}))
    keeper.offer(SAVED)
    keeper.close()
    assert read_saved(path) == SAVED
    assert list(path.parent.iterdir()) == [path]


def test_a_write_that_fails_is_reported(tmp_path):
    (tmp_path / "file").touch()
    complaints = []
    keeper = CalibrationWriter(tmp_path / "file" / "front.json", complaints.append)
    keeper.offer(SAVED)
    keeper.close()
    assert "cannot write" in complaints[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"scale": math.nan}, "scale"),
        ({"mount": {"height_m": 50}}, "height_m"),
        ({"bonnet": [2]}, "bonnet"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, change, cause):
    write_saved(SAVED, path := tmp_path / "front.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(PerceptionError, match=cause):
        read_saved(path)


def test_a_height_that_has_held_for_long_outlasts_a_wrong_speed_and_its_change_is_named():
    calibration, times_s = SelfCalibration(SAVED.view_rad, Mount(), "", 1.65, None), count(0, 0.1)

    def go(frames, factor):
        for time_s in islice(times_s, frames):
            calibration.add_speed(time_s, factor * surging(time_s), surging(time_s) / 1.4)

    go(80, 1)
    go(80, 1.3)
    assert not calibration.knows_the_scale
    assert calibration.measured.height_m == pytest.approx(1.4, rel=0.02)
    go(300, 1.3)
    assert calibration.change == "the camera is 1.82 m high, and was 1.40 m"
