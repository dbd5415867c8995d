"""A stream on rendered drives, with a stand-in network whose errors are known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.drives import LOW, drive, log_errors, scores, with_speeds
from uq_perception.geometry.camera import scaled
from uq_perception.geometry.mount import Mount
from uq_perception.planning.clouds import Clouds
from uq_perception.tools.demo.street import CAMERA, Box, car

LATE = np.s_[-6:]
RED = (150, 30, 30)


@pytest.fixture(scope="module")
def plain(run):
    return run(drive())


def said(result):
    return result.faults.by_label()


def test_the_mount_is_found_and_the_depth_and_intervals_follow(plain, run):
    found = plain[-1].calibration.values
    assert found["measured_height_m"] == pytest.approx(1.2, rel=0.03)
    assert found["measured_pitch_deg"] == pytest.approx(4, abs=0.3)
    assert found["measured_roll_deg"] == pytest.approx(0, abs=1)
    assert found["bonnet_share"] == 0
    d1, coverage, width = scores(plain[LATE], drive()[LATE])
    without = run(with_speeds(drive()[LATE], lambda *_: None))
    assert "scale unknown" in said(without[-1])
    d1_without, _, width_without = scores(without, drive()[LATE])
    assert d1 > 0.95 > 0.3 > d1_without
    assert coverage > 0.87
    assert width < width_without / 2
    assert not said(plain[-1])


def test_calibrated_is_said_only_after_the_check(plain):
    states = [(r.calibrated, r.calibration.values["self_calibration"]) for r in plain]
    assert set(states[:10]) == {(False, "calibrating")}
    assert set(states[LATE]) == {(True, "calibrated")}
    assert 0.85 < plain[-1].calibration.values["motion_coverage"] <= 1


def test_points_lie_within_their_own_sigma_of_the_truth(plain):
    xy, log_depth, sigma = plain[-1].calibration.points
    columns, rows = (xy * LOW.fx + (LOW.cx, LOW.cy)).round().astype(int).T
    errors = np.abs(log_depth - np.log(drive()[-1].depth_m[rows, columns].clip(min=0.1)))
    assert len(errors) > 200
    assert np.median(errors) < 0.03
    assert np.mean(errors < 2 * sigma) > 0.8


def test_a_misplaced_wall_is_corrected_and_steadied(plain):
    houses = np.s_[20:70, 40:280]
    errors = [np.nanmedian(log_errors(*pair)[houses]) for pair in zip(plain, drive(), strict=True)]
    assert np.abs(errors[LATE]).max() < 0.08  # the network is 0.3 off
    assert np.std(errors[LATE]) < 0.02  # and flickers by 0.06


def test_the_bounds_follow_from_the_corrected_depth_and_uncertainty(plain):
    result = plain[-1]
    depth, sigma = result.prediction.depth, result.prediction.uncertainty
    finite = np.isfinite(depth)
    assert np.array_equal(np.isfinite(sigma), finite)
    low, high = np.interp((0.05, 0.95), (0.005, 0.05, 0.5, 0.95), (-3.5, -1.6, 0.0, 1.4))
    for bound, sigmas in ((result.lower_m, low), (result.upper_m, high)):
        expected = depth[finite] * np.exp(sigmas * sigma[finite] / depth[finite])
        np.testing.assert_allclose(bound[finite], expected, rtol=1e-4)
    assert ((result.lower_m < depth) & (depth < result.upper_m))[finite].all()
    assert result.road.plane.camera_height_m == pytest.approx(1.2, rel=0.05)


@pytest.mark.slow
def test_a_faster_camera_is_tracked_at_a_lower_rate_and_every_frame_is_corrected(run):
    samples = drive(66, hz=30)
    results = run(samples)
    assert [r.calibration.points is not None for r in results[LATE]].count(True) == 2
    for result, sample in zip(results[LATE], samples[LATE], strict=True):
        assert scores([result], [sample])[0] > 0.93


@pytest.mark.parametrize("classed", [True, False])
def test_traffic_is_not_dragged_and_a_sudden_thing_is_not_delayed(run, classed):
    lead, oncoming = car(0.9, 12, RED, 9.0), car(-1.7, 68, RED, -8.0)
    samples = list(drive(traffic=(*lead, *oncoming)))
    samples += drive(1, traffic=(*lead, *oncoming, Box(-0.5, 36, (1, 1, 1), 0, RED)), start=32)
    results = run(samples if classed else [replace(one, label_ids=None) for one in samples])
    assert results[-1].calibrated
    assert results[-1].calibration.values["bonnet_share"] == 0
    for result, sample in zip(results[LATE], samples[LATE], strict=True):
        paint = (sample.rgb[..., 0] > 3 * sample.rgb[..., 1].astype(int)) & (sample.depth_m < 25)
        paint[:85] = False  # above the horizon, the stand-in is wrong on purpose
        count, things = cv2.connectedComponents(paint.view(np.uint8))
        errors = log_errors(result, sample)
        large = [n for n in range(1, count) if (things == n).sum() > 300]
        assert large
        assert max(abs(np.nanmedian(errors[things == n])) for n in large) < 0.07


@pytest.mark.parametrize("facing", [1, -1], ids=["forwards", "backwards"])
def test_a_bonnet_is_found_and_frees_the_road(run, facing):
    rows, columns = np.indices(drive()[0].depth_m.shape)
    bonnet = rows > 205 + (columns - 414) ** 2 / 4000
    paint = (120 + 40 * np.sin(columns / 9) + 30 * np.sin(rows / 3)).astype(np.uint8)
    samples = [
        replace(
            one,
            rgb=np.where(bonnet[..., None], paint[..., None], one.rgb),
            depth_m=np.where(bonnet, np.float32(1.5), one.depth_m),
        )
        for one in drive()[:20][::facing]
    ]
    results = run([replace(one, stamp_ns=n * 10**8) for n, one in enumerate(samples)])
    hidden = np.isnan(results[-1].prediction.depth)
    assert hidden[bonnet].mean() > 0.97
    assert hidden[~bonnet].mean() < 0.08
    assert len(Clouds(results[-1]).free_space()) > 1000


def test_a_knock_is_reported_and_measured(run):
    samples = [*drive(), *drive(24, replace(LOW, pitch_deg=0.5), start=32)]
    results = run(samples)
    assert "the camera has turned by 3." in said(results[-1])["mount changed"]
    assert results[-1].calibration.values["measured_pitch_deg"] == pytest.approx(0.5, abs=0.3)
    assert not any(result.calibrated for result in results[35:44])
    assert results[-1].calibrated


def test_a_wrong_pitch_is_replaced_and_a_wrong_height_withdraws_trust(run):
    pitched = run(drive(), Mount(1.2, 0.0))[-1]
    assert pitched.prediction.trusted
    assert "not the mount that was given" in said(pitched)["mount changed"]
    raised = run(drive(), Mount(1.6, 4.0))[-1]
    assert "not 1.60 m" in raised.prediction.faults["mount mismatch"]
    assert scores([raised], drive()[-1:])[0] > 0.9
    assert raised.to_save is None


def test_a_saved_calibration_serves_from_the_first_frame_but_is_checked_again(plain, run):
    saved, parked = plain[-1].to_save, with_speeds(drive()[:1], lambda *_: None)
    (result,) = run(parked, saved=saved)
    assert (result.calibrated, result.calibration.values["self_calibration"]) == (False, "restored")
    assert abs(np.nanmedian(log_errors(result, parked[0]))) < 0.04
    (remounted,) = run(parked, Mount(2.0, 4.0), saved)
    assert "measured_height_m" not in remounted.calibration.values


def test_a_camera_at_rest_learns_nothing_and_stays_trusted(run):
    rng = np.random.default_rng(0)
    first = drive()[0]
    for speed_m_s in (0.0, None):
        parked = [
            replace(
                first,
                rgb=(first.rgb + rng.normal(0, 2, first.rgb.shape)).clip(0, 255).astype(np.uint8),
                stamp_ns=one.stamp_ns,
                speed_m_s=speed_m_s,
            )
            for one in drive()[:20]
        ]
        results = run(parked, Mount(1.2, 4.0))
        assert all(result.trusted for result in results)
        assert "measured_pitch_deg" not in results[-1].calibration.values


def test_reversing_calibrates_too(run):
    samples = [
        replace(one, stamp_ns=n * 10**8, speed_m_s=-one.speed_m_s)
        for n, one in enumerate(drive()[::-1])
    ]
    found = run(samples)[-1].calibration.values
    assert found["measured_height_m"] == pytest.approx(1.2, rel=0.04)


def in_the_dark(samples):
    rng = np.random.default_rng(0)
    noise = (rng.normal(20, 6, one.rgb.shape) for one in samples)
    return [
        replace(one, rgb=(one.rgb * 0.03 + grain).clip(0, 255).astype(np.uint8))
        for one, grain in zip(samples, noise, strict=True)
    ]


def with_wheels_spinning(samples):
    rng = np.random.default_rng(0)
    rgb = samples[0].rgb
    shaken = (np.roll(rgb, rng.integers(-3, 4), axis=1) for _ in samples)
    return [
        replace(one, rgb=picture, depth_m=samples[0].depth_m)
        for one, picture in zip(samples, shaken, strict=True)
    ]


@pytest.mark.parametrize("spoil", [in_the_dark, with_wheels_spinning])
def test_nothing_is_measured_from_a_picture_that_shows_no_travel(run, spoil):
    results = run(spoil(drive()[:20]))
    assert not any("measured_height_m" in result.calibration.values for result in results)
    assert not any("measured_pitch_deg" in result.calibration.values for result in results)


def test_a_wiper_does_not_disturb_the_mount(run):
    def wiped(number, sample):
        rgb = sample.rgb.copy()
        cv2.line(rgb, (414, 300), (number * 190 % 828, 0), (10, 10, 10), 40)
        return replace(sample, rgb=rgb)

    found = run([wiped(*pair) for pair in enumerate(drive())])[-1].calibration.values
    assert found["measured_height_m"] == pytest.approx(1.2, rel=0.04)
    assert found["measured_pitch_deg"] == pytest.approx(4, abs=0.3)


def test_a_speed_in_km_h_is_named_and_not_trusted(run):
    result = run(with_speeds(drive(), lambda _, speed: 3.6 * speed))[-1]
    assert "the camera is 4.3 m above the road" in result.prediction.faults["speed mismatch"]
    assert "measured_height_m" not in result.calibration.values


def test_slipping_wheels_are_named_and_do_not_move_the_scale(run):
    samples = with_speeds(drive(), lambda number, speed: speed * (1.5 if number > 24 else 1))
    results = run(samples)
    assert "1.5 times what the picture shows" in said(results[-1])["speed mismatch"]
    assert scores(results[LATE], samples[LATE])[0] > 0.93


def test_a_speed_that_stops_coming_is_named_and_the_mount_is_kept(run):
    samples = [*drive(), *with_speeds(drive(12, start=32), lambda *_: None)]
    result = run(samples)[-1]
    assert result.prediction.trusted
    assert "no speed" in said(result)["speed unusable"]
    assert abs(np.nanmedian(log_errors(result, samples[-1]))) < 0.04


def test_a_car_that_keeps_pace_close_ahead_is_no_bonnet(run):
    samples = [replace(s, label_ids=None) for s in drive(20, traffic=tuple(car(0, 3.6, RED, 9.0)))]
    assert not any(result.calibration.values["bonnet_share"] for result in run(samples))


def test_odd_frames_in_a_drive_are_served_and_the_mount_is_kept(run):
    def resized(sample, size):
        camera = scaled(sample.camera, size[0] / 828, size[1] / 250)
        return replace(sample, rgb=cv2.resize(sample.rgb, size), camera=camera)

    *start, last = drive()
    odd = [
        resized(one, size) for one, size in zip(start[-4:], [(414, 125), (53, 16)] * 2, strict=True)
    ]
    odd += [
        last,
        last,
        start[0],
        replace(start[1], speed_m_s=1e9),
        replace(start[2], stamp_ns=None),
    ]
    found = run([*start[:-4], *odd, *start[3:6]])[-1].calibration.values
    assert found["measured_height_m"] == pytest.approx(1.2, rel=0.04)


def test_wheels_that_spin_at_the_start_give_no_trusted_frame_that_misses_the_truth(run):
    samples = with_speeds(drive(20, CAMERA), lambda n, speed: speed * (1.5 if n < 12 else 1))
    results = run(samples)
    assert any(result.calibration.values.get("measured_height_m", 0) > 2.3 for result in results)
    for result, sample in zip(results, samples, strict=True):
        assert not result.prediction.trusted or scores([result], [sample])[1] > 0.5


@pytest.mark.parametrize(
    ("camera", "spinning", "factor", "restored"),
    [
        (CAMERA, range(32), 1.5, False),
        (LOW, range(12, 50), 1.35, False),
        (LOW, range(32), 1.3, True),
    ],
    ids=["from the start", "after a first height", "after a restart"],
)
@pytest.mark.slow
def test_a_long_spin_is_not_taken_for_a_taller_vehicle(
    plain, run, camera, spinning, factor, restored
):
    samples = with_speeds(
        drive(spinning.stop, camera), lambda n, speed: speed * (factor if n in spinning else 1)
    )
    results = run(samples, saved=plain[-1].to_save if restored else None)
    for result, sample in zip(results[12:], samples[12:], strict=True):
        assert not result.prediction.trusted or scores([result], [sample])[1] > 0.5
    assert "do the wheels spin?" in results[-1].prediction.faults["speed mismatch"]
    assert results[-1].to_save is None


@pytest.mark.slow
def test_a_tall_vehicle_is_trusted_once_its_height_has_held(run):
    samples = drive(70, replace(CAMERA, height_m=2.5))
    results = run(samples)
    assert results[-1].calibrated
    assert scores(results[LATE], samples[LATE])[0] > 0.93
