"""Self-calibration narrows only what it has checked, and learns only from frames judged fit."""

from dataclasses import replace

import numpy as np
import pytest

from support.drives import CAR_ID, drive, results_of
from uq_perception.geometry.mount import Mount
from uq_perception.tools.demo.street import car

MOUNT = Mount(1.2, 4.0)
UNFIT = {
    "blinded": {"soil_logit": np.ones((1, 1, 8, 8), np.float32)},
    "mount mismatch": {"orientation": np.float32([[0, 1]])},
    "unfamiliar": {"novelty": np.float32([[2, 0]])},
}


def sigmas(result):
    return result.prediction.uncertainty / result.prediction.depth


@pytest.fixture(scope="module")
def following():
    return drive(traffic=tuple(car(0.9, 12, (150, 30, 30), 9.0)))


def test_calibration_narrows_the_intervals_of_the_road_but_not_of_a_vehicle(run, following):
    calibrated = run(following, MOUNT)[-1]
    (uncalibrated,) = run([replace(following[-1], speed_m_s=None)], MOUNT)
    assert calibrated.calibrated
    ratio = sigmas(calibrated) / sigmas(uncalibrated)
    assert np.median(ratio[-40:]) < 0.7
    assert np.nanmin(ratio[following[-1].label_ids == CAR_ID]) > 0.98


def test_a_model_that_cannot_tell_a_vehicle_never_narrows(tiny_model_v1, following):
    calibrated = results_of(following, tiny_model_v1, MOUNT)[-1]
    (uncalibrated,) = results_of([replace(following[-1], speed_m_s=None)], tiny_model_v1, MOUNT)
    assert calibrated.calibrated
    assert np.nanmin(sigmas(calibrated) / sigmas(uncalibrated)) > 0.98


@pytest.mark.parametrize("fault", UNFIT)
def test_nothing_is_learnt_from_frames_that_the_network_finds_unfit(run, fault):
    results = run(drive()[:20], flaws=lambda _: UNFIT[fault])
    assert all(fault in result.prediction.faults for result in results)
    found = results[-1].calibration.values
    assert not found.keys() & {"measured_height_m", "measured_pitch_deg", "motion_coverage"}
    assert not any(result.to_save for result in results)


def test_an_unfit_frame_neither_changes_nor_saves_a_calibration(run):
    *_, before, unfit, next_one, after = run(
        drive(), flaws=lambda number: UNFIT["unfamiliar"] if number == 29 else {}
    )
    assert unfit.to_save is None
    assert next_one.to_save == before.to_save  # the step from the unfit frame teaches nothing
    assert after.to_save != before.to_save


def test_another_cameras_frame_does_not_discard_the_calibration(run):
    *start, stray, last = drive()
    stray = replace(stray, frame_id="rear", camera=replace(stray.camera, fx=700.0, fy=700.0))
    *_, mixed, after = run([*start, stray, last])
    assert "mixed cameras" in mixed.prediction.faults
    assert after.calibrated
