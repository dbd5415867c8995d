"""What the real weights make of classes, a turned camera, dirt, and things close ahead."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from uq_perception.core import classes
from uq_perception.geometry.camera import matrix
from uq_perception.geometry.mount import rotation_about


@pytest.fixture(scope="module")
def sample(kitti):
    return kitti[0]


def test_classes_agree_with_the_sky_mask_and_with_the_lidar(estimator, sample):
    found = estimator(sample.rgb, sample.camera)
    assert (found.classes.dtype, found.class_confidence.dtype) == (np.uint8, np.float32)
    np.testing.assert_array_equal(found.classes == classes.SKY, found.sky)
    assert 0.15 < found.class_confidence.min() < found.class_confidence.max() <= 1
    below = (np.arange(len(sample.rgb))[:, None] - sample.camera.cy) / sample.camera.fy
    road = (found.classes == classes.ROAD) & (sample.depth_m > 0) & (sample.depth_m < 20)
    assert road.sum() > 1000
    assert np.mean(np.abs(sample.depth_m * below - 1.65)[road] < 0.3) > 0.95

    alone = estimator(sample.rgb, sample.camera, ["classes"])
    assert alone.depth is alone.class_confidence is None
    np.testing.assert_array_equal(alone.classes, found.classes)


@pytest.mark.parametrize("pitch_deg", [-5, 6])
def test_a_pitch_that_nobody_gave_is_found_and_a_wrong_one_is_a_fault(estimator, sample, pitch_deg):
    k, camera = matrix(sample.camera), replace(sample.camera, pitch_deg=None)
    warp, size = k @ rotation_about(0, pitch_deg) @ np.linalg.inv(k), sample.rgb.shape[1::-1]
    rgb = cv2.warpPerspective(sample.rgb, warp, size, borderMode=cv2.BORDER_REFLECT)
    found, told = (estimator(rgb, replace(camera, pitch_deg=p)) for p in (None, pitch_deg))
    assert found.trusted
    assert told.trusted
    near = told.depth < 30
    assert np.median(found.depth[near] / told.depth[near]) == pytest.approx(1, abs=0.1)
    assert "mount mismatch" in estimator(rgb, replace(camera, pitch_deg=0)).faults


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_camera_is_not_trusted(estimator, sample, turns):
    rgb = np.ascontiguousarray(np.rot90(sample.rgb, turns))
    camera = replace(sample.camera, cx=rgb.shape[1] / 2, cy=rgb.shape[0] / 2)
    found = estimator(rgb, camera)
    assert "on its side or upside down" in found.faults["mount mismatch"]
    assert found.unfamiliar


def test_a_muddy_lens_is_blinded(estimator, sample):
    mud = cv2.circle(np.zeros(sample.rgb.shape[:2], np.float32), (800, 220), 230, 1, -1)
    mud = cv2.GaussianBlur(mud, (0, 0), 25)[..., None]
    rgb = (sample.rgb + mud * (np.array([80, 62, 40]) - sample.rgb)).astype(np.uint8)
    assert "dirt seems to cover" in estimator(rgb, sample.camera).faults["blinded"]


@pytest.mark.parametrize(("range_m", "colour"), [(7, (190, 60, 40)), (14, (225, 225, 220))])
def test_a_plain_wall_stands_where_it_meets_the_road(estimator, sample, range_m, colour):
    camera, rgb = sample.camera, sample.rgb.copy()
    px_per_m = camera.fy / range_m
    top, foot = (round(camera.cy + px_per_m * m) for m in (-0.5, 1.65))
    wall = np.s_[top:foot, round(camera.cx - 1.5 * px_per_m) : round(camera.cx + 1.5 * px_per_m)]
    rgb[wall] = np.random.default_rng(0).normal(colour, 3, rgb[wall].shape)
    found = estimator(rgb, camera)
    assert np.median(found.depth[wall]) == pytest.approx(range_m, rel=0.15)
    assert np.mean(found.classes[wall] == classes.ROAD) < 0.1  # its rim
