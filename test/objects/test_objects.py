from dataclasses import replace

import numpy as np
import pytest

from support.scenes import Plate, box_of, result_of
from uq_perception.core import classes
from uq_perception.core.faults import Fault
from uq_perception.objects.detection import NAMES, find_objects
from uq_perception.objects.tracker import ObjectTracker

STEP_NS = 10**8


def found(result):
    return find_objects(result.maps, result.depth.error, result.sized, result.camera)


def followed(results, step_ns=STEP_NS):
    tracker = ObjectTracker()
    return [
        replace(
            one, tracks=tracker.update(found(one), one.rgb, number * step_ns, trusted=one.trusted)
        ).objects
        for number, one in enumerate(results)
    ]


def test_each_kind_is_found_at_its_place_and_a_wall_is_not():
    plates = [
        Plate(25, -6),
        Plate(14, 4, 0.5, 1.8, classes.PERSON),
        Plate(9, 0, 0.5, 0.4, classes.OTHER, True),
    ]
    things = found(result_of(Plate(30, 12, 8, 5, classes.OTHER), *plates))
    assert [NAMES[thing.kind] for thing in things] == ["unknown", "person", "vehicle"]
    for thing, plate in zip(things, plates[::-1], strict=True):
        assert thing.box == pytest.approx(box_of(plate), abs=2.5)
        assert thing.ranged.range_m == pytest.approx(plate.ahead_m, rel=0.03)


def test_an_anomaly_up_on_a_wall_is_no_object():
    result = result_of(Plate(20, 0, 10, 5, classes.OTHER))
    result.prediction.anomaly[60:80, 300:330] = True
    assert found(result) == []


@pytest.mark.parametrize(("confidence", "kinds"), [(0.4, ["unknown"]), (0.9, ["person"])])
def test_an_anomaly_is_one_unknown_thing_unless_its_class_is_sure(confidence, kinds):
    result = result_of(Plate(10, 0, 1.2, 1.2, classes.PERSON, True))
    result.prediction.class_confidence[result.prediction.anomaly] = confidence
    assert [NAMES[thing.kind] for thing in found(result)] == kinds


def test_an_odd_person_off_the_road_is_not_lost():
    result = result_of(Plate(10, 0, 0.6, 1.8, classes.PERSON, True))
    result.prediction.class_confidence[result.prediction.anomaly] = 0.4
    result.prediction.classes[result.prediction.classes == classes.ROAD] = classes.ROADSIDE
    assert [NAMES[thing.kind] for thing in found(result)] == ["person"]


def test_a_fault_that_is_found_later_widens_the_ranges_and_withdraws_calibrated():
    result = result_of(Plate(15))
    tracks = ObjectTracker().update(found(result), result.rgb, 0, trusted=True)
    result = replace(result, tracks=tracks, lidar_agrees=True)
    late = result.with_faults(Fault.STALE.because("late"))
    assert (result.calibrated, late.calibrated) == (True, False)
    assert result.objects[0].sigma < 0.2
    assert late.objects[0].sigma >= 1


def test_cars_that_overlap_in_the_picture_are_told_apart():
    things = found(result_of(Plate(30, -5.3), Plate(19, -2), Plate(10, 0)))
    assert [thing.ranged.range_m for thing in things] == pytest.approx([10, 19, 30], rel=0.03)


def test_a_followed_car_keeps_its_id_and_its_range_is_steady():
    errors = np.exp(np.random.default_rng(0).normal(0, 0.05, 30))
    frames = followed(result_of(Plate(20), sigma=0.1, error=error) for error in errors)
    assert {thing.id for (thing,) in frames} == {1}
    ranges_m = np.array([thing.range_m.value for (thing,) in frames])
    assert np.abs(np.diff(20 * errors)).max() > 2
    assert np.abs(np.diff(ranges_m[5:])).max() < 0.02 * 20
    (last,) = frames[-1]
    assert -2 < last.closing_m_s.lower < 0 < last.closing_m_s.upper < 2
    assert last.time_to_collision_s.upper == np.inf
    assert (
        last.range_m.upper - last.range_m.lower > 2
    )  # an error that lasts cannot be averaged away


@pytest.mark.parametrize("step_s", [0.1, 0.3])
def test_the_time_to_collision_is_right_though_the_networks_error_drifts(step_s):
    times_s = np.arange(0, 1.9, step_s)
    results = (result_of(Plate(25 - 8 * t), sigma=0.1, error=0.9 + 0.1 * t) for t in times_s)
    frames = followed(results, round(step_s * 1e9))
    for time_s, (thing,) in zip(times_s, frames, strict=True):
        assert thing.id == 1
        assert thing.closing_m_s.lower < 8 < thing.closing_m_s.upper
        assert thing.time_to_collision_s.lower < 25 / 8 - time_s < thing.time_to_collision_s.upper
    assert thing.time_to_collision_s == pytest.approx([25 / 8 - time_s] * 3, rel=0.7)
    assert thing.time_to_collision_s.value == pytest.approx(25 / 8 - time_s, rel=0.15)


def test_a_car_that_cuts_in_is_at_its_own_range_at_once():
    *_, (before,), after = followed([result_of(Plate(30))] * 5 + [result_of(Plate(30), Plate(12))])
    assert after[0].range_m.value == pytest.approx(12, rel=0.03)
    assert after[0].id != before.id


def test_an_id_outlasts_a_missed_frame_but_not_a_jump_in_time():
    car, missed = result_of(Plate(15)), result_of(Plate(15, kind=classes.OTHER))
    assert [[one.id for one in things] for things in followed([car, missed, car])] == [[1], [], [1]]
    for step_ns in (-STEP_NS, 0, 20 * STEP_NS):
        assert [thing.id for (thing,) in followed([car, car], step_ns)] == [1, 2]


def test_a_frame_that_is_not_trusted_claims_next_to_nothing():
    *_, (thing,) = followed(
        [result_of(Plate(15))] * 3 + [result_of(Plate(15), faults=Fault.STALE.because("late"))]
    )
    assert thing.range_m.lower < 5
    assert thing.range_m.upper > 45
