"""The manual's recipes for Nav2 and Autoware, against copies of those projects' rules."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from support.drives import drive, results_of
from support.planners import Costmap, clustered
from support.scenes import LEVEL, Plate, moving, result_of
from uq_perception.core import classes
from uq_perception.core.faults import Fault
from uq_perception.geometry.camera import mount_of
from uq_perception.planning.blind_zone import BlindZone
from uq_perception.planning.clouds import Clouds
from uq_perception.planning.clusters import thinned_for_clustering
from uq_perception.planning.top_down import TopDownView
from uq_perception.tools.demo.street import CAMERA, STREET_FROM_BODY, Box

BASE_FROM_CAMERA = mount_of(LEVEL).base_from_camera()  # which shows the road from 4.3 m on
STEP_S = 0.2
CRATE = Plate(8, 0, 0.5, 0.4, classes.OTHER)
PERSON = Plate(8, 0, 0.5, 1.75, classes.PERSON)


def xyz(cloud):
    return np.column_stack([cloud[axis] for axis in "xyz"])


def topics(clouds):
    names = ("obstacles", "free_space")
    return {f"/uq_perception/{name}": xyz(getattr(clouds, name)()) for name in names}


class Approach:
    """Drives along the odometry's x axis, with a costmap."""

    def __init__(self, altitude_m=0.0, **settings):
        self.costmap = Costmap()
        self._zone = BlindZone()
        self._settings = settings
        self._pose = BASE_FROM_CAMERA.copy()
        self._pose[2, 3] += altitude_m
        self._time_s = 0.0

    def go(self, frames, speed_m_s, *plates, step_s=STEP_S, **options):
        for _ in range(frames):
            self._time_s += step_s
            self._pose[0, 3] += speed_m_s * step_s
            shown = [one._replace(ahead_m=one.ahead_m - self._pose[0, 3]) for one in plates]
            result = result_of(*shown, **self._settings, **options)
            self.clouds = Clouds(moving(result, self._time_s, speed_m_s), self._zone)
            self.costmap.update(topics(self.clouds), self._pose)
        return self

    def marks(self, plate):
        """How many cells are marked within a metre of it."""
        gaps_m = self.costmap.marks_m() - (plate.ahead_m, plate.left_m)
        return np.count_nonzero(np.hypot(*gaps_m.T) < 1)


@pytest.mark.parametrize("altitude_m", [0, 30, -30])
def test_a_person_in_the_blind_zone_is_marked_until_they_leave(altitude_m):
    approach = Approach(altitude_m).go(9, 3, PERSON).go(3, 0, PERSON)
    assert approach.marks(PERSON) >= 2
    assert approach.go(2, 0).marks(PERSON) == 0


def test_a_crate_under_the_picture_stays_marked_but_not_for_ever():
    approach = Approach().go(10, 3, CRATE)
    assert not approach.clouds.ground.obstacle.any()
    assert approach.go(5, 0, CRATE, step_s=5).marks(CRATE) >= 2
    scan = TopDownView(approach.clouds.ground.result, approach.clouds).scan
    assert np.nanmin(scan.ranges_m) == pytest.approx(2, abs=0.2)
    assert approach.go(2, 0, step_s=5).marks(CRATE) == 0
    assert Approach(blind_zone_memory=0.0).go(10, 3, CRATE).marks(CRATE) == 0


def test_a_crate_outlasts_a_missed_frame_and_a_fault_and_goes_once_its_place_shows_empty():
    approach = Approach().go(5, 3, CRATE).go(1, 3).go(4, 3, CRATE)
    approach.go(3, 0, faults=Fault.STALE.because("late"))
    assert approach.go(1, 0).marks(CRATE) >= 2
    assert approach.go(6, -3).marks(CRATE) == 0


def test_nothing_is_remembered_over_a_long_gap_unless_the_vehicle_stands():
    approach = Approach().go(10, 3, CRATE)
    assert len(approach.go(1, 0, step_s=10).clouds.remembered.points_m)
    assert not len(approach.go(1, 0.01, step_s=10).clouds.remembered.points_m)


def test_a_remembered_crate_moves_to_the_right_in_a_turn_to_the_left():
    zone = BlindZone()
    for number, ahead_m in enumerate((5, 4, 3)):
        result = moving(result_of(CRATE._replace(ahead_m=ahead_m)), number, 1.0)
        zone.update(Clouds(result).ground)
    turning = moving(result_of(), 3, 0.0, turn_rad_s=0.3)
    points_m = Clouds(turning, zone).remembered.points_m
    assert np.median(points_m[:, 0] / points_m[:, 2]) == pytest.approx(np.tan(0.3), abs=0.03)


def test_the_obstacle_band_follows_its_settings():
    def heights_m(**settings):
        cloud = Clouds(result_of(Plate(20, 0, 2, 5, classes.OTHER), **settings)).obstacles()
        return 1.5 - cloud["y"][np.abs(cloud["z"] - 20) < 0.01]

    band_m = heights_m(obstacle_min_height=1.0, obstacle_max_height=4.0)
    assert (band_m.min(), band_m.max()) == pytest.approx((1, 4), abs=0.3)
    assert not len(heights_m(obstacle_range=15.0))
    near = Clouds(result_of(Plate(20), obstacle_range=15.0))
    assert 12 < near.free_space()["z"].max() < 15
    assert np.isposinf(TopDownView(near.ground.result, near).scan.ranges_m).any()
    far = Clouds(result_of(Plate(55), obstacle_range=60.0))
    assert np.nanmin(TopDownView(far.ground.result, far).scan.ranges_m) == pytest.approx(55, abs=1)


@pytest.fixture(scope="module")
def street(tiny_model):
    """A drive past parked cars and houses, up to a box on the road."""
    samples = drive(14, CAMERA, (Box(0, 14.5, (0.6, 0.5, 0.6), 0, (160, 110, 60)),))
    zone = BlindZone()
    frames = []
    for sample, result in zip(
        samples, results_of(samples, tiny_model, mount_of(CAMERA)), strict=True
    ):
        clouds = Clouds(result, zone)
        frames.append((STREET_FROM_BODY.T @ sample.pose, clouds, topics(clouds)))
    return frames


def test_on_a_drive_nav2_keeps_the_box_that_it_can_no_longer_see_and_the_lane_clear(street):
    costmap = Costmap()
    for pose, _, clouds in street:
        costmap.update(clouds, pose)
    ahead_m, left_m = costmap.marks_m().T
    in_lane_m = ahead_m[np.abs(left_m) < 1.5]
    assert len(street[-1][1].remembered.points_m) > 0
    assert len(in_lane_m) >= 3
    assert in_lane_m.min() == pytest.approx(14.5, abs=0.3)  # its face
    assert np.median(in_lane_m) == pytest.approx(14.8, abs=0.3)  # its centre
    assert in_lane_m.max() < 16.2  # a few marks trail behind it


def lost_share(clouds, cloud, base_from_camera, *, voxels):
    """The share of the obstacles, and of the nearest, with no clustered point within 1 m."""
    whole_m, sent_m = (
        xyz(one) @ base_from_camera[:3, :3].T + base_from_camera[:3, 3]
        for one in (clouds.obstacles(), cloud)
    )
    whole_m = whole_m[whole_m[:, 2] <= 2, :2]
    lost = cKDTree(clustered(sent_m, voxels=voxels)[:, :2]).query(whole_m)[0] > 1
    return lost.mean(), lost[np.argsort(np.hypot(*whole_m.T))[:20]].mean()


@pytest.mark.parametrize("voxels", [False, True])
def test_on_a_drive_autoware_keeps_what_the_obstacles_hold(street, voxels):
    pose = mount_of(CAMERA).base_from_camera()
    for _, clouds, _ in street:
        lost, of_nearest = lost_share(
            clouds, clouds.obstacles_for_clustering(), pose, voxels=voxels
        )
        assert lost < 0.03
        assert of_nearest == 0
    clouds = street[6][1]
    assert lost_share(clouds, clouds.obstacles(), pose, voxels=True)[0] > 0.3


@pytest.mark.parametrize("seed", range(5))
def test_no_thing_is_too_large_or_too_small_to_be_a_cluster(seed):
    rng = np.random.default_rng(seed)
    hedge_m = rng.uniform((2, 4, 0.3), (40, 8, 1.9), (30_000, 3))
    post_m = rng.uniform((9, 0, 0.3), (9.1, 0.1, 1), (40, 3))
    points_m = rng.permutation(np.vstack([hedge_m, post_m]))
    sent_m = points_m[thinned_for_clustering(points_m[:, :2], points_m[:, 2])]
    for voxels in (False, True):
        kept = cKDTree(clustered(sent_m, voxels=voxels)[:, :2])
        assert kept.query([(9, 0), (2, 4), (40, 4), (40, 8)])[0].max() < 0.4
