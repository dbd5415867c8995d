"""A flat road with a box on it, worked out exactly."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from uq_perception import Camera, Prediction
from uq_perception.messages.transform import pose_matrix
from uq_perception.runtime.clouds import Clouds
from uq_perception.runtime.ground import Ground, fit_ground

CAMERA = Camera(300, 300, 199.5, 59.5)
LEVEL = Ground(np.array([0, -1.0, 0]), 1.5)
BOX = np.s_[75:105, 180:220]  # 1 m high, 10 m ahead


def clouds(spread=0.05, ground=LEVEL, camera=CAMERA, anomaly_at=np.s_[:0], blur=1):
    depth = np.tile(1.5 * 300 / np.clip(np.arange(150) - 59.5, 1e-3, None)[:, None], 400)
    depth[BOX] = 10
    sky = depth > 100
    depth = np.where(sky, np.inf, cv2.blur(depth.clip(max=100), (blur, 1))).astype(np.float32)
    anomaly = np.zeros(sky.shape, bool)
    anomaly[anomaly_at] = True
    sigma = np.where(sky, np.nan, depth * spread)
    prediction = Prediction(depth, sigma, None, None, sky, anomaly, 0.0, False, None)
    rgb = np.full((150, 400, 3), (10, 20, 30), np.uint8)
    return Clouds(rgb, prediction, (depth - sigma, depth + sigma), camera, ground)


def test_points_have_colour_and_uncertainty_but_no_sky():
    points = clouds().points()
    assert np.isfinite(points["z"]).all()
    assert points["z"].max() > 60
    assert set(points["rgb"].view(np.uint32)) == {0x0A141E}
    np.testing.assert_allclose(points["uncertainty"], 0.05 * points["z"], 1e-5)


def test_no_points_are_smeared_across_an_edge():
    points = clouds(blur=7).points()
    floating = (points["y"] < 1.5 - 0.16) & (np.abs(points["z"] - 10) > 0.01)
    background_m = 1.5 * points["z"] / points["y"]
    assert not floating[background_m > 16].any()  # a smaller step passes for a slanted surface
    assert (np.abs(points["z"] - 10) < 0.01).sum() > 700


@pytest.mark.parametrize("spread", [0.01, 0.2, 0.6])
def test_uncertainty_moves_an_obstacle_nearer_and_never_removes_it(spread):
    obstacles = clouds(spread).obstacles()
    assert len(obstacles) == 22 * 40  # the rows that are over 0.25 m high
    np.testing.assert_allclose(obstacles["z"], 10 * (1 - spread), 1e-5)


def test_a_flat_anomaly_is_an_obstacle_and_blocks_free_space():
    scene = clouds(anomaly_at=np.s_[120, 50])
    assert len(scene.obstacles()) == 22 * 40 + 1
    free = scene.free_space(trusted=True)
    column = np.abs(free["x"] / free["z"] * 300 + 199.5 - 50) < 0.1
    assert 0 < free["z"][column].max() < 1.5 * 300 / 60.5 * 0.95


def test_road_seen_over_an_obstacle_is_not_free():
    free = clouds().free_space(trusted=True)
    ahead = np.abs(free["x"] / free["z"]) < 0.06
    assert 8 < free["z"][ahead].max() < 9.5
    assert free["z"][~ahead].max() > 20


def test_unknown_is_never_free():
    assert len(clouds().free_space(trusted=False)) == 0
    assert len(clouds(spread=0.4).free_space(trusted=True)) == 0
    looking_up = clouds(ground=None, camera=replace(CAMERA, cy=200))
    assert looking_up.ground is None
    assert len(looking_up.free_space(trusted=True)) == 0
    assert len(looking_up.obstacles()) > 20_000


@pytest.mark.parametrize("seed", range(10))
def test_a_tilted_plane_is_found_among_clutter_and_from_its_pose(seed):
    rng = np.random.default_rng(seed)
    height_m, tilt = rng.uniform(0.6, 2.5), cv2.Rodrigues(rng.uniform(-0.15, 0.15, 3))[0]
    base_from_camera = tilt @ [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]
    world = rng.uniform((3, -4, 0), (20, 4, 2), (3000, 3))
    world[:1500, 2] = rng.normal(0, 0.01, 1500)
    points = (world - (0, 0, height_m)) @ base_from_camera

    turn = cv2.Rodrigues(base_from_camera)[0].ravel()
    angle = np.linalg.norm(turn)
    quaternion = (*(turn / angle * np.sin(angle / 2)), np.cos(angle / 2))
    upward = pose_matrix((0, 0, height_m, *quaternion))[2]
    posed = Ground(upward[:3], upward[3])
    np.testing.assert_allclose(posed.height_m(points), world[:, 2], atol=1e-9)
    for known_m in (None, height_m):
        np.testing.assert_allclose(
            fit_ground(points, known_m).height_m(points), world[:, 2], atol=0.05
        )
