"""A flat road with a box on it, worked out exactly."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.scenes import PRIOR, exact_result
from uq_perception import Camera
from uq_perception.core import classes
from uq_perception.core.faults import Fault
from uq_perception.geometry.rectify import IDENTITY
from uq_perception.geometry.road import RoadPlane
from uq_perception.pipeline.checks.road import Road
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.ground import LIMITS

CAMERA = Camera(300, 300, 199.5, 59.5)
LEVEL = RoadPlane(np.array([0, -1.0, 0]), 1.5)
BOX = np.s_[75:105, 180:220]  # 1 m high, 10 m ahead


def clouds(
    spread=0.05,
    road=LEVEL,
    up=LEVEL.up,
    anomaly_at=np.s_[:0],
    blur=1,
    verge_at=None,
    **options,
):
    """The lower bound lies `spread` of the depth nearer."""
    depth = np.tile(1.5 * 300 / np.clip(np.arange(150) - 59.5, 1e-3, None)[:, None], 400)
    depth[BOX] = 10
    sky = depth > 100
    depth = np.where(sky, np.inf, cv2.blur(depth.clip(max=100), (blur, 1))).astype(np.float32)
    anomaly = np.zeros(sky.shape, bool)
    anomaly[anomaly_at] = True
    rgb = np.full((150, 400, 3), (10, 20, 30), np.uint8)
    numbers = np.full(sky.shape, classes.UNLABELLED if verge_at is None else classes.ROAD, np.uint8)
    if verge_at is not None:
        numbers[verge_at] = classes.ROADSIDE
    intervals = SimpleNamespace(bounds=lambda _: (float(np.log(1 - spread) / spread), 1.0))
    options |= {"road": Road(up, road, seen=True), "prior": replace(PRIOR, intervals=intervals)}
    return Clouds(exact_result(depth, CAMERA, rgb, numbers, anomaly, sigma=spread, **options))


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


@pytest.mark.parametrize("spread", [0.01, 0.2, 0.95])
def test_uncertainty_moves_an_obstacle_a_little_nearer_and_never_removes_it(spread):
    obstacles = clouds(spread).obstacles()
    assert len(obstacles) == 22 * 40  # the rows that are over 0.25 m high
    pull_m = 10 * min(spread, LIMITS.max_pull)
    ranges_m, counts = np.unique(obstacles["z"].round(3), return_counts=True)
    np.testing.assert_allclose(ranges_m, [10 - pull_m, 10 - pull_m / 2, 10], 1e-5)
    assert counts.min() > 290


def test_a_flat_anomaly_is_an_obstacle_and_blocks_free_space():
    scene = clouds(anomaly_at=np.s_[120, 50])
    assert len(scene.obstacles()) == 22 * 40 + 1
    free = scene.free_space()
    column = np.abs(free["x"] / free["z"] * 300 + 199.5 - 50) < 0.1
    assert 0 < free["z"][column].max() < 1.5 * 300 / 60.5 * 0.95


def test_suspect_road_and_a_speck_of_a_person_are_not_free():
    def farthest_m(change):
        result = clouds(verge_at=np.s_[:0]).ground.result
        change(result)
        free = Clouds(result).free_space()
        return free["z"][np.abs(free["x"] / free["z"] * 300 + 199.5 - 50) < 0.1].max()

    def suspect(result):
        result.output.anomaly_score[119:121, 48:53] = 0.6

    def person(result):
        result.maps.classes[119:121, 48:53] = classes.PERSON

    assert max(farthest_m(suspect), farthest_m(person)) < 7.5
    assert farthest_m(lambda _: None) > 20


def test_road_seen_over_an_obstacle_is_not_free():
    free = clouds().free_space()
    ahead = np.abs(free["x"] / free["z"]) < 0.06
    assert 8 < free["z"][ahead].max() < 9.5
    assert free["z"][~ahead].max() > 20


def test_one_unsure_pixel_of_an_obstacle_does_not_take_all_the_road_before_it():
    result = clouds().ground.result
    result.maps.uncertainty[80, 200] = 30
    free = Clouds(result).free_space()
    assert 5.5 < free["z"][np.abs(free["x"] / free["z"]) < 0.01].max() < 6.7


def test_road_right_beside_an_obstacle_is_not_free():
    free = clouds().free_space()
    behind = free[free["z"] > 10]
    assert np.abs(behind["x"] / behind["z"]).min() == pytest.approx(20.5 / 300 + 0.02, abs=5e-3)


def test_a_verge_is_free_only_if_that_is_allowed():
    assert clouds(verge_at=np.s_[:, 200:]).free_space()["x"].max() < 0
    assert len(clouds(verge_at=np.s_[:, 200:], roadside_is_free=True).free_space()) == len(
        clouds().free_space()
    )


def test_unknown_is_never_free():
    assert len(clouds(faults=Fault.STALE.because("late")).free_space()) == 0
    assert len(clouds(spread=0.4).free_space()) == 0
    assert len(clouds(spread=0.4, shared=0.39).free_space()) > 1000
    no_road = clouds(road=None)
    assert len(no_road.free_space()) == 0
    assert len(no_road.obstacles()) > 20_000


def test_with_no_road_only_what_is_far_above_the_camera_is_left_out():
    """A camera that looks 30 degrees up, at a scene that is 10 m deep in the box."""
    up = np.array([0, -np.cos(np.pi / 6), np.sin(np.pi / 6)])
    level, raised = (clouds(road=None, up=one).obstacles() for one in (LEVEL.up, up))
    heights_m = [np.array(cloud[["x", "y", "z"]].tolist()) @ up for cloud in (level, raised)]
    assert heights_m[1].max() == pytest.approx(3 / 0.95, abs=0.1)
    assert heights_m[0].max() > 10
    assert (heights_m[1] < 3).sum() == (heights_m[0] < 3).sum()


def test_clouds_are_turned_back_from_the_rectified_frame():
    turn = Rotation.from_euler("xyz", (1, -2, 3), degrees=True).as_matrix()
    for name in ("points", "obstacles", "free_space"):
        rectified, raw = (
            np.array(getattr(clouds(rotation=rotation), name)()[["x", "y", "z"]].tolist())
            for rotation in (IDENTITY, tuple(turn.ravel()))
        )
        np.testing.assert_allclose(raw @ turn.T, rectified, atol=1e-4)
