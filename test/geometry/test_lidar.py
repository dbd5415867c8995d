import numpy as np
import pytest

from uq_perception import Camera
from uq_perception.geometry.poses import pose_matrix, transformed
from uq_perception.geometry.projection import depth_map, in_frame, visible

CAMERA, SIZE = Camera(700, 700, 600, 180), (1200, 360)


def scan_from(origin, beam_deg):
    """A road, a wall at 40 m, and a 2 x 2 m board at 8 m, in the camera's optical frame."""
    across, down = np.meshgrid(
        *(np.radians(np.arange(*a)) for a in ((-30, 30, 0.2), (-8, 20, beam_deg)))
    )
    rays = np.column_stack([np.tan(across).ravel(), np.tan(down).ravel(), np.ones(down.size)])
    road = np.where(rays[:, 1] > 0, (1.6 - origin[1]) / rays[:, 1].clip(1e-9), np.inf)
    on_board = (np.abs(origin + 8 * rays - (0, 0.6, 8))[:, :2] < 1).all(axis=1)
    return origin + rays * np.where(on_board, 8, np.minimum(road, 40))[:, None]


def behind_the_board(points):
    u, v, z = points.T
    return (
        (np.abs(u - 600) < 700 / 8 - 4) & (np.abs(v - 180 - 700 * 0.6 / 8) < 700 / 8 - 9) & (z > 10)
    )


@pytest.mark.parametrize("beam_deg", [0.4, 1.33])
def test_returns_that_the_camera_cannot_see_go_and_the_rest_stay(beam_deg):
    scan = scan_from(np.array([0.3, -0.6, 0]), beam_deg)
    every, seen = in_frame(scan, CAMERA, SIZE), visible(scan, CAMERA, SIZE)
    assert behind_the_board(every).sum() > 100
    assert behind_the_board(seen).sum() <= 0.15 * behind_the_board(every).sum()
    assert (~behind_the_board(seen)).sum() > 0.98 * (~behind_the_board(every)).sum()


def test_a_real_scan_loses_little(kitti):
    sample = kitti[0]
    xyz_m = transformed(sample.scan.points[:, :3], sample.scan.camera_from_lidar)
    counts = [len(choose(xyz_m, sample.camera, (1242, 375))) for choose in (visible, in_frame)]
    assert 0.85 < counts[0] / counts[1] < 0.999


def test_the_nearest_return_in_a_pixel_wins_and_none_comes_from_behind():
    xyz_m = np.array([[1, 0.5, 10], [2, 1, 20], [-1, -0.5, -10], [99, 0, 1.0]])
    depth_m = depth_map(in_frame(xyz_m, CAMERA, SIZE), SIZE)
    assert (depth_m[215, 670], np.count_nonzero(depth_m)) == (10, 1)
    assert visible(xyz_m[2:], CAMERA, SIZE).shape == (0, 3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.evaluate
def test_a_pose_turns_as_scipys_does(seed):
    from scipy.spatial.transform import Rotation

    rng = np.random.default_rng(seed)
    pose, points = rng.normal(size=7), rng.normal(size=(9, 3))
    expected = Rotation.from_quat(pose[3:]).apply(points) + pose[:3]
    np.testing.assert_allclose(transformed(points, pose_matrix(pose)), expected, atol=1e-12)
