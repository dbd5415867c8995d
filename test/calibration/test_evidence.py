"""Trust needs evidence: a scale, no source against it, and a picture that moves."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.drives import LOW, drive, log_errors, scores, with_speeds
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.geometry.camera import view_angles_rad
from uq_perception.geometry.mount import Mount
from uq_perception.planning.clouds import Clouds
from uq_perception.tools.demo.street import CAMERA, Box, car

LATE = np.s_[-6:]
GREY = (120, 120, 130)
PLACES_M = (-1.9, 12), (1.9, 12), (-7, 14), (7, 11), (-1.9, 25), (1.9, 28)
PARKED = tuple(part for x_m, z_m in PLACES_M for part in car(x_m, z_m, GREY))


def no_speed(samples):
    return with_speeds(samples, lambda *_: None)


def saved_with(mount, bonnet=()):
    view_rad = view_angles_rad(LOW, *drive(1)[0].rgb.shape[1::-1])
    return SavedCalibration(
        view_rad=view_rad,
        given=Mount(),
        mount=mount,
        bonnet=bonnet,
        model="",
        scale=1,
        interval_factor=1,
    )


def never_trusted_and_wrong(results, samples):
    pairs = zip(results, samples, strict=True)
    return all(not result.trusted or scores([result], [one])[1] > 0.5 for result, one in pairs)


def test_with_a_height_and_no_speed_the_pitch_is_found_and_the_depth_corrected(run):
    results = run(no_speed(drive()), Mount(1.2))
    assert results[-1].calibration.values["measured_pitch_deg"] == pytest.approx(4, abs=0.3)
    assert "measured_height_m" not in results[-1].calibration.values
    d1, coverage, _ = scores(results[LATE], drive()[LATE])
    assert d1 > 0.95
    assert coverage > 0.87
    assert results[-1].trusted
    assert not results[-1].calibrated  # nothing has borne the height out
    assert results[-1].to_save.mount.height_m is None


@pytest.mark.parametrize("height_m", [0.6, 1.65, 2.8])
def test_the_sizes_of_cars_give_the_scale_where_nothing_else_does(run, height_m):
    samples = no_speed(drive(16, replace(CAMERA, height_m=height_m), PARKED))
    results = run(samples)
    last = results[-1]
    assert (last.trusted, last.scale.source.value) == (True, "objects")
    error = np.nanmedian(log_errors(last, samples[-1]))
    assert abs(error) < min(0.2, 2.5 * last.scale.sigma)
    assert never_trusted_and_wrong(results, samples)


def test_the_sizes_veto_a_wrong_height_and_bear_out_a_right_one(run):
    samples = no_speed(drive(16, CAMERA, PARKED))
    for given_m in (0.9, 2.9):
        cause = run(samples, Mount(given_m, 0))[-1].prediction.faults["mount mismatch"]
        assert f"not {given_m:.2f} m; correct the height" in cause
    assert run(samples, Mount(1.65, 0))[-1].calibrated


@pytest.mark.parametrize("factor", [1 / 1.3, 1.38])  # these cars put the camera 8 % too high
@pytest.mark.parametrize("source", ["speed", "height"])
def test_a_lone_source_that_is_too_little_off_for_a_veto_still_holds_the_truth(run, source, factor):
    samples = drive(20, CAMERA, PARKED)
    if source == "speed":
        results = run(with_speeds(samples, lambda _, speed: factor * speed))
    else:
        results = run(no_speed(samples), Mount(factor * CAMERA.height_m, 0))
    assert (results[-1].trusted, results[-1].scale.source.value) == (True, source)
    assert never_trusted_and_wrong(results, samples)


def test_the_sizes_veto_miles_an_hour_on_a_low_camera(run):
    samples = drive(20, replace(CAMERA, height_m=1.0), PARKED)
    results = run(with_speeds(samples, lambda _, speed: 2.237 * speed))
    assert "but by the speed 2.2 m" in results[-1].prediction.faults["speed mismatch"]
    assert never_trusted_and_wrong(results, samples)
    assert not any(result.to_save for result in results[-10:])


def test_a_robot_at_walking_pace_calibrates(run):
    samples = drive(40, replace(CAMERA, height_m=0.5), speed_m_s=0.8)
    results = run(samples)
    assert results[-1].calibrated
    assert results[-1].calibration.values["measured_height_m"] == pytest.approx(0.5, rel=0.06)
    assert never_trusted_and_wrong(results, samples)


def test_a_saved_height_is_vetoed_at_rest_and_names_its_file(run):
    samples = no_speed(drive(6, LOW, PARKED))
    result = run(samples, saved=saved_with(Mount(2.3, 4, 0)))[-1]
    assert "self_calibration_file" in result.prediction.faults["mount mismatch"]


def test_a_steady_measurement_replaces_a_saved_height(run):
    results = run(drive(), saved=saved_with(Mount(2.3, 4, 0)))
    assert results[-1].calibrated
    assert results[-1].to_save.mount.height_m == pytest.approx(1.2, rel=0.04)
    assert "self_calibration_file" in results[-1].faults.by_label()["mount changed"]


def test_a_knock_withdraws_trust_with_no_speed_until_it_is_measured(run):
    samples = no_speed([*drive(), *drive(24, replace(LOW, pitch_deg=0.5), start=32)])
    results = run(samples, Mount(1.2, 4.0))
    assert not any(result.trusted for result in results[35:39])
    assert results[-1].trusted
    assert results[-1].calibration.values["measured_pitch_deg"] == pytest.approx(0.5, abs=0.3)


@pytest.mark.parametrize("has_speed", [True, False])
@pytest.mark.parametrize("overlay", ["nothing", "clock", "clock and noise"])
def test_a_frozen_picture_loses_trust_within_half_a_second(run, overlay, has_speed):
    rng = np.random.default_rng(0)

    def frozen(number, sample):
        rgb = drive()[9].rgb.copy()
        if "clock" in overlay:
            cv2.putText(rgb, f"12:00:{number / 10:05.2f}", (10, 25), 0, 0.7, (255, 255, 255), 2)
        if "noise" in overlay:
            rgb = (rgb + rng.normal(0, 0.7, rgb.shape)).round().clip(0, 255).astype(np.uint8)
        return replace(sample, rgb=rgb)

    samples = [frozen(n, one) if 10 <= n < 22 else one for n, one in enumerate(drive()[:25])]
    results = run(samples if has_speed else no_speed(samples), Mount(1.2, 4.0))
    assert all(result.trusted for result in [*results[:10], *results[22:]])
    assert all("frozen" in result.prediction.faults for result in results[14:22])


def test_a_trailer_that_is_followed_stays_an_obstacle(run):
    blocks = np.random.default_rng(0).integers(40, 220, (10, 3)).tolist()
    trailer = tuple(
        Box(0.2 * n - 0.9, 4, (0.2, 0.9, 0.1), 0, tuple(rgb), speed_m_s=9.0)
        for n, rgb in enumerate(blocks)
    )
    last = run([replace(one, label_ids=None) for one in drive(24, CAMERA, trailer)])[-1]
    assert last.calibration.values["bonnet_share"] == 0
    assert last.to_save.bonnet == ()
    obstacles, free = Clouds(last).obstacles(), Clouds(last).free_space()
    assert np.count_nonzero(np.abs(obstacles["z"] - 4) < 0.7) > 500
    assert not (np.abs(free["x"] / free["z"]) < 0.2).any()


def test_a_trailer_that_was_saved_as_the_bonnet_hides_nothing(run):
    trailer = (0.0,) * 22 + (0.35,) * 20 + (0.0,) * 22
    (result,) = run(drive(1), saved=saved_with(Mount(1.2, 4, 0), trailer))
    assert not np.isnan(result.maps.depth).any()


def test_a_saved_bonnet_that_is_gone_is_dropped_by_driving(run):
    results = run(drive()[:16], saved=saved_with(Mount(1.2, 4, 0), (0.2,) * 64))
    assert [results[n].calibration.values["bonnet_share"] for n in (0, -1)] == [0.2, 0]


def test_a_black_strip_that_lasts_through_driving_is_the_vehicles_own(run):
    rows = np.arange(drive()[0].rgb.shape[0])[:, None, None]
    samples = [replace(one, rgb=one.rgb * (rows < 220)) for one in drive()[:20]]
    results = run(samples, Mount(1.2, 4.0))
    assert not results[0].trusted
    assert results[-1].trusted
    assert len(Clouds(results[-1]).free_space()) > 1000


def test_a_speed_that_is_no_number_is_no_speed(run):
    results = run(with_speeds(drive()[:8], lambda *_: math.nan), Mount(1.2, 4.0))
    assert results[-1].scale.source.value == "height"
    assert abs(np.nanmedian(log_errors(results[-1], drive()[7]))) < 0.04


def test_the_scale_is_no_surer_once_the_speed_is_gone(run):
    results = run([*drive(), *no_speed(drive(12, start=32))])
    assert results[-1].scale.source.value == "speed"
    assert results[-1].scale.sigma > results[31].scale.sigma
