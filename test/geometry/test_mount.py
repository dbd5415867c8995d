import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support import road
from uq_perception import Camera, PerceptionError
from uq_perception.geometry.camera import horizon_row, pixel_rays
from uq_perception.geometry.levelling import levelling
from uq_perception.geometry.mount import Mount, mount_from_pose
from uq_perception.geometry.poses import pose_between, pose_matrix, pose_numbers
from uq_perception.geometry.road import fit_road


def random_mount(rng):
    return Mount(rng.uniform(0.4, 3), rng.uniform(-20, 20), rng.uniform(-179, 179))


def test_the_signs_are_rep_103s():
    down = Mount(1.5, 10, 0).base_from_camera()
    assert down[:3, 2] == pytest.approx([np.cos(np.radians(10)), 0, -np.sin(np.radians(10))])
    right_side_down = Mount(1.5, 0, 10).base_from_camera()
    assert right_side_down[2, 0] == pytest.approx(-np.sin(np.radians(10)))
    assert horizon_row(Camera(100, 100, 0, 50, pitch_deg=45)) == pytest.approx(-50)


@pytest.mark.parametrize("seed", range(20))
def test_a_mount_survives_its_pose_whichever_way_the_camera_faces(seed):
    rng = np.random.default_rng(seed)
    mount = random_mount(rng)
    heading = pose_matrix([2, -1, 0, *Rotation.from_euler("z", rng.uniform(-3, 3)).as_quat()])
    pose = pose_matrix(pose_numbers(heading @ mount.base_from_camera()))
    assert vars(mount_from_pose(pose, "eye", "base")) == pytest.approx(vars(mount), abs=1e-5)


def test_a_pose_that_is_no_cameras_is_named():
    with pytest.raises(PerceptionError, match="not an optical frame"):
        mount_from_pose(pose_matrix([0, 0, 1.5, 0, 0, 0, 1]), "eye", "base")
    with pytest.raises(PerceptionError, match=r"0\.00 m above base"):
        mount_from_pose(Mount().base_from_camera(), "eye", "base")


def test_poses_are_interpolated_the_short_way():
    quarter = Rotation.from_euler("z", 90, degrees=True).as_quat()
    pose = pose_between(np.array([[0, 0, 0, 0, 0, 0, 1], [3, 0, 0, *-quarter]]), 1 / 3)
    assert pose[:2, [0, 3]] == pytest.approx(np.array([[3**0.5 / 2, 1], [0.5, 0]]))


def test_what_is_unknown_stays_so_and_what_is_given_wins():
    tilt = Rotation.from_euler("x", 2, degrees=True).as_matrix()
    assert Mount(1.2).rotated(tilt) == Mount(1.2)
    assert Mount(1.2, 3).rotated(tilt) == Mount(1.2, 5, 0)
    assert Mount(pitch_deg=0).with_defaults(Mount(1.2, 3)) == Mount(1.2, 0)


@pytest.mark.parametrize("seed", range(10))
def test_levelling_puts_the_road_in_rows_and_restores_it(seed):
    mount = random_mount(np.random.default_rng(seed))
    camera = road.camera(mount.height_m, mount.pitch_deg / 2, round(mount.roll_deg))
    nearness = np.float32(1 / road.road_depth_m(camera))
    level = levelling(camera, road.SIZE)
    upright, seen = level.level(nearness), ~level.warp.unseen
    expected = 1 / road.road_depth_m(level.upright, level.upright_size)
    assert np.ptp(expected, axis=1).max() < 1e-6
    assert seen.sum() == pytest.approx(nearness.size, rel=0.01)
    np.testing.assert_allclose(upright[seen], expected[seen], atol=0.005)
    np.testing.assert_allclose(level.restore(upright), nearness, atol=0.008)


@pytest.mark.parametrize("seed", range(10))
def test_a_tilted_road_is_found_among_clutter(seed):
    rng = np.random.default_rng(seed)
    camera = road.camera(rng.uniform(0.4, 3), *rng.uniform(-5, 10, 2))
    depth_m = road.road_depth_m(camera)[::4, ::4]
    cluttered = rng.random(depth_m.shape) < 0.4
    noise = np.where(cluttered, rng.uniform(0.3, 1, depth_m.shape), 1)
    rays = pixel_rays(camera, np.arange(0, 644, 4), np.arange(0, 196, 4))
    points = (rays * (depth_m * noise)[..., None])[np.isfinite(depth_m)]
    plane = fit_road(points, np.ones(len(points)), Mount()).plane
    assert plane.camera_height_m == pytest.approx(camera.height_m, rel=0.01)
    assert plane.up == pytest.approx(Mount(1, camera.pitch_deg, camera.roll_deg).up, abs=0.003)


def test_a_wall_is_no_road():
    wall = 5 * pixel_rays(road.camera(), np.arange(644), np.arange(196)).reshape(-1, 3)
    assert fit_road(wall, np.ones(len(wall)), Mount()) is None
