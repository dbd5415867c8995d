"""Plates on an exact road, followed from frame to frame."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.scenes import LEVEL, Plate, moving, result_of
from uq_perception.core import classes
from uq_perception.core.faults import Fault
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.geometry.planar_pose import PlanarPose
from uq_perception.objects.box3d import box_of_track
from uq_perception.objects.detection import find_objects
from uq_perception.objects.track import Shot
from uq_perception.objects.tracker import ObjectTracker
from uq_perception.odometry.own_motion import OwnMotionFilter, SeenStep

NOTHING = result_of()


def followed(results, step_s=0.1, speed_m_s=None, turn_rad_s=0.0, **said):
    """Each frame's result with its tracks. `said` is changed in every detection."""
    tracker = ObjectTracker()
    frames = []
    for number, result in enumerate(results):
        one = moving(result, 100 + number * step_s, speed_m_s, turn_rad_s)
        found = find_objects(one.maps, one.depth.error, one.sized, one.camera)
        grey = cv2.cvtColor(one.rgb, cv2.COLOR_RGB2GRAY)
        shot = Shot(one.view.frame.time_s, grey, one.camera, one.own_motion, one.trusted)
        frames.append(
            replace(one, tracks=tracker.update([d._replace(**said) for d in found], shot))
        )
    return frames


def ids(frames):
    return [[track.id for track in one.tracks] for one in frames]


def test_a_track_is_confirmed_in_three_frames_or_at_once_if_it_is_near_and_sure():
    far, near = result_of(Plate(20)), result_of(Plate(8))
    assert ids(followed([far] * 3)) == [[], [], [1]]
    assert ids(followed([near])) == [[1]]
    assert ids(followed([near] * 3, score=0.5)) == [[], [], [1]]
    assert ids(followed([far, far, NOTHING, NOTHING])) == [[]] * 4
    assert ids(followed([far] * 3, score=0.1)) == [[]] * 3


def test_frames_that_come_seldom_still_give_objects():
    car = result_of(Plate(20))
    assert ids(followed([car] * 2, 0.5)) == [[], [1]]
    for step_s in (-0.1, 0, 2):
        assert ids(followed([car] * 3, step_s)) == [[], [1], [2]]


def test_a_new_track_is_taken_to_stand_still():
    (thing,) = followed([result_of(Plate(10, kind=classes.OTHER, anomalous=True))], speed_m_s=8)[
        0
    ].objects
    assert thing.closing_m_s.value == pytest.approx(8, abs=0.1)
    assert 4 < thing.closing_m_s.lower < thing.closing_m_s.upper < 12
    assert thing.time_to_collision_s.value == pytest.approx(10 / 8, rel=0.05)


@pytest.mark.parametrize("speed_m_s", [8, 30])
@pytest.mark.parametrize("ahead_m", [9, 25])
def test_a_car_that_keeps_pace_gives_no_warning_even_when_it_is_new(speed_m_s, ahead_m):
    unnamed = result_of(Plate(ahead_m, kind=classes.OTHER))
    frames = followed([unnamed] + [result_of(Plate(ahead_m))] * 6, speed_m_s=speed_m_s)
    things = [thing for one in frames for thing in one.objects]
    assert len(things) >= 4
    for thing in things:
        assert thing.time_to_collision_s.lower > 2.5
        assert thing.closing_m_s.lower < 0 < thing.closing_m_s.upper


def test_a_followed_car_keeps_its_id_and_its_range_is_steady():
    errors = np.exp(np.random.default_rng(0).normal(0, 0.05, 30))
    frames = followed(result_of(Plate(20), sigma=0.1, error=error) for error in errors)[2:]
    assert ids(frames) == [[1]] * 28
    ranges_m = np.array([one.objects[0].range_m.value for one in frames])
    assert np.abs(np.diff(20 * errors)).max() > 2
    assert np.abs(np.diff(ranges_m[3:])).max() < 0.02 * 20
    (last,) = frames[-1].objects
    assert -2 < last.closing_m_s.lower < 0 < last.closing_m_s.upper < 2
    assert last.time_to_collision_s.upper == np.inf
    assert last.range_m.upper - last.range_m.lower > 2  # a lasting error cannot be averaged away
    assert last.track.age_s == pytest.approx(2.9)


@pytest.mark.parametrize("speed_m_s", [None, 0, 8, 20])
@pytest.mark.parametrize("step_s", [0.1, 0.3])
def test_the_time_to_collision_is_right_though_the_networks_error_drifts(step_s, speed_m_s):
    times_s = np.arange(0, 1.9, step_s)
    results = (result_of(Plate(25 - 8 * t), sigma=0.1, error=0.9 + 0.1 * t) for t in times_s)
    for time_s, frame in list(zip(times_s, followed(results, step_s, speed_m_s), strict=True))[2:]:
        (thing,) = frame.objects
        assert thing.track.id == 1
        assert thing.closing_m_s.lower < 8 < thing.closing_m_s.upper
        assert thing.time_to_collision_s.lower < 25 / 8 - time_s < thing.time_to_collision_s.upper
    assert thing.time_to_collision_s == pytest.approx([25 / 8 - time_s] * 3, rel=0.7)
    assert thing.time_to_collision_s.value == pytest.approx(25 / 8 - time_s, rel=0.15)


def test_a_parked_car_coasts_behind_one_that_crosses_and_never_seems_to_recede():
    def scene(time_s):
        crossing = Plate(9, 6 - 6 * time_s, 4.5, 1.8)
        return result_of(Plate(24 - 5 * time_s), crossing)

    times_s = np.arange(0, 2.2, 0.1)
    frames = followed(map(scene, times_s), speed_m_s=5)
    (parked,) = (one.id for one in frames[2].tracks if one.face_m[2] > 15)
    unseen = 0
    for time_s, frame in list(zip(times_s, frames, strict=True))[2:]:
        (thing,) = (one for one in frame.objects if one.track.id == parked)
        unseen += thing.track.seen_m is None
        assert thing.range_m.lower < 24 - 5 * time_s < thing.range_m.upper
        assert thing.closing_m_s.value == pytest.approx(5, abs=1)
        assert abs(thing.track.face_m[0]) < 1
    assert unseen >= 5
    assert thing.track.seen_m


def test_a_parked_car_is_not_taken_for_one_that_draws_away_past_it():
    def scene(time_s):
        plates = Plate(24 - 10 * time_s, -0.3), Plate(9 + 4 * time_s, 1.6 - 1.2 * time_s)
        return result_of(*sorted(plates, key=lambda one: -one.ahead_m))

    frames = followed(map(scene, np.arange(0, 1.9, 0.1)), speed_m_s=10)[2:]
    closing = [[one.track.id for one in f.objects if one.closing_m_s.lower > 5] for f in frames]
    assert closing == [closing[0]] * len(frames) != [[]] * len(frames)


def test_a_thing_that_was_first_placed_far_too_far_soon_has_its_true_range():
    times_s = np.arange(0, 1.4, 0.1)
    results = (
        result_of(Plate(22 - 7 * t), sigma=0.2, error=1.6 if t < 0.6 else 1) for t in times_s
    )
    frames = followed(results, speed_m_s=7)
    for time_s, frame in list(zip(times_s, frames, strict=True))[8:]:
        assert frame.objects[0].range_m.value == pytest.approx(22 - 7 * time_s, rel=0.08)


def test_the_bounds_follow_a_car_that_brakes_hard():
    braked_s = (np.arange(25) * 0.1 - 1).clip(min=0)
    frames = followed((result_of(Plate(20 - 4 * t**2)) for t in braked_s), speed_m_s=20)
    assert ids(frames)[2:] == [[1]] * 23
    uppers_m_s = [one.objects[0].closing_m_s.upper for one in frames[2:]]
    assert np.mean(uppers_m_s > 8 * braked_s[2:]) >= 0.85


def test_a_track_that_is_missed_in_plain_view_says_so_and_soon_ends():
    frames = followed([result_of(Plate(15))] * 3 + [NOTHING] * 5)
    assert ids(frames)[2:] == [[1]] * 4 + [[]] * 2
    seen, missed, later = (one.tracks[0] for one in frames[2:5])
    assert (bool(seen.seen_m), missed.seen_m) == (True, None)
    assert seen.score > missed.score > later.score
    assert seen.sigma < missed.sigma < later.sigma


def test_a_car_that_cuts_in_is_at_its_own_range_at_once():
    *_, before, after = followed([result_of(Plate(30))] * 5 + [result_of(Plate(30), Plate(11))])
    assert after.objects[0].range_m.value == pytest.approx(11, rel=0.03)
    assert after.tracks[0].id != before.tracks[0].id


def test_the_lateral_speed_is_the_things_own_and_not_the_turn_of_the_camera():
    times_s = np.arange(0, 1.2, 0.1)
    walking = (result_of(Plate(10, 1 - 1.5 * t, 0.5, 1.7, classes.PERSON)) for t in times_s)
    assert followed(walking, speed_m_s=0)[-1].tracks[0].velocity_m_s == pytest.approx(
        (1.5, 0), abs=0.3
    )
    turning = (result_of(Plate(20 * math.cos(0.3 * t), -20 * math.sin(0.3 * t))) for t in times_s)
    frames = followed(turning, speed_m_s=0, turn_rad_s=0.3)
    assert ids(frames)[2:] == [[1]] * 10
    assert frames[-1].tracks[0].velocity_m_s == pytest.approx((0, 0), abs=0.3)


def test_a_frame_that_is_not_trusted_claims_next_to_nothing_also_if_that_is_found_later():
    frames = followed([result_of(Plate(15 - n)) for n in range(4)], speed_m_s=10)
    timely = replace(frames[-1], lidar_agrees=True)
    late = timely.with_faults(Fault.STALE.because("late"))
    assert (timely.calibrated, late.calibrated) == (True, False)
    assert timely.objects[0].ranged.sigma < 0.2
    (thing,) = late.objects
    assert thing.range_m.lower < 4 < 36 < thing.range_m.upper
    assert thing.closing_m_s.lower < 0 < 20 < thing.closing_m_s.upper
    assert thing.time_to_collision_s.lower < 0.6


@pytest.mark.parametrize("seed", range(6))
def test_a_box_lies_around_the_thing_and_faces_its_way(seed):
    rng = np.random.default_rng(seed)
    size_m = 4.2, 1.4, 1.8
    said = {"size_m": size_m, "alpha_rad": rng.uniform(-math.pi, math.pi)}
    frame = followed([result_of(Plate(9, rng.uniform(-4, 4)))], **said)[0]
    box = box_of_track(frame.objects[0], frame.own_motion.axes)
    yaw_rad = said["alpha_rad"] + math.atan2(box.face_m[0], box.face_m[2])
    cuboid = Cuboid(tuple(box.centre_m), size_m, yaw_rad)
    assert box.face_m == pytest.approx(cuboid.face_m)
    assert box.axes[:, 2] == pytest.approx(cuboid.axes[0])
    assert np.linalg.det(box.axes) == pytest.approx(1)
    assert box.size_m == pytest.approx((1.8, 1.4, 4.2))


def test_the_own_motion_has_the_speeds_pace_and_the_pictures_course():
    def at(time_s, speed_m_s, **more):
        return replace(
            NOTHING.view.frame, stamp_ns=round(time_s * 1e9), speed_m_s=speed_m_s, **more
        )

    up = mount_of(LEVEL).up
    own = OwnMotionFilter()
    assert own.update(at(1, None), up, None).velocity_m_s is None
    to_the_left = at(2, 5.0, place=PlanarPose(0, 0, 90))
    assert own.update(to_the_left, up, None).velocity_m_s == pytest.approx((5, 0))
    backwards = np.eye(4)
    backwards[:3, :3] = Rotation.from_rotvec(-0.02 * up).as_matrix()
    backwards[2, 3] = 0.4
    seen = own.update(at(3, 5.0), up, SeenStep(backwards, 0.1))
    assert (*seen.velocity_m_s, seen.turn_rad_s) == pytest.approx((0, -5, 0.2))
    assert own.update(at(3.1, None), up, None).velocity_m_s == pytest.approx((0, -4))
    assert own.update(at(9, -2.0), up, None).velocity_m_s == pytest.approx((0, 2))
