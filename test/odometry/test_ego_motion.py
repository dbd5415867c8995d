"""Ego-motion and triangulation, on seeded tracks."""

import math

import cv2
import numpy as np
import pytest

from uq_perception import Camera
from uq_perception.core.depth_field import DepthField, ErrorBudget
from uq_perception.odometry.ego_motion import find_motion, triangulate
from uq_perception.odometry.features import Tracks


def scene(rng, shift_m, turn_rad):
    """A field that is a tenth off, and noisy tracks of which a fifth keep pace or come nearer."""
    depth_m = rng.uniform(5, 40, (20, 30))
    everywhere = np.ones(depth_m.shape, bool)
    guessed = (np.log(depth_m) + rng.normal(0, 0.1, depth_m.shape)).astype(np.float32)
    error = ErrorBudget(0 * guessed + 0.1, 0 * guessed, 0)
    field = DepthField(
        Camera(20, 30, 14.5, 9.5), guessed, error, everywhere, everywhere, everywhere
    )
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(turn_rad)[0], shift_m
    xyz = (field.rays * depth_m[..., None]).reshape(-1, 3)
    own = rng.choice([1, 0, 2.5], len(xyz), p=[0.8, 0.1, 0.1])
    moved = xyz @ motion[:3, :3].T + own[:, None] * shift_m
    now = moved[:, :2] / moved[:, 2:] + rng.normal(0, 3e-4, (len(xyz), 2))
    covariance = np.tile(3e-4**2 * np.eye(2), (len(xyz), 1, 1))
    return field, Tracks(xyz[:, :2] / xyz[:, 2:], now, covariance), motion, moved[:, 2], own == 1


@pytest.mark.parametrize("seed", range(12))
def test_motion_and_depth_are_recovered_whichever_way_the_camera_looks(seed):
    rng = np.random.default_rng(seed)
    bearing_rad = seed * math.pi / 6
    shift_m = -np.array([math.sin(bearing_rad), rng.normal(0, 0.05), math.cos(bearing_rad)])
    field, tracks, motion, depth_m, still = scene(rng, shift_m, rng.normal(0, 0.01, 3))
    found = find_motion(tracks, field, None, 1.0)
    np.testing.assert_allclose(found[:3, :3], motion[:3, :3], atol=2e-3)
    np.testing.assert_allclose(found[:3, 3], shift_m, atol=0.06)
    points = triangulate(tracks.only(still), motion)
    truth = dict(zip(tracks.now[:, 0], depth_m / np.linalg.norm(shift_m), strict=True))
    errors = points.log_depth - np.log([truth[x] for x in points.xy[:, 0]])
    assert len(errors) > 400
    assert np.mean(np.abs(errors) < 2 * points.sigma) > 0.93


def test_turning_on_the_spot_gives_no_points():
    field, tracks, *_ = scene(np.random.default_rng(0), np.zeros(3), np.array([0, 0.05, 0]))
    motion = find_motion(tracks, field, None, 1.0)
    assert motion is None or len(triangulate(tracks, motion).xy) < 10
