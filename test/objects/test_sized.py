"""Objects from an object head: they stay apart, and their ranges keep to the depth's scale."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from support.scenes import LEVEL, SIZE, Plate, box_of, result_of
from uq_perception.core import classes
from uq_perception.depth.scale import ScaleMeasurement
from uq_perception.depth.sightings import sight_instances
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import mount_of, to_plane
from uq_perception.geometry.levelling import levelling
from uq_perception.model.instances import CUES, Instance
from uq_perception.objects.detection import NAMES, find_objects
from uq_perception.objects.sized import SizedObjects


def instance(plate, error=1.0, sigma=0.04, **cues):
    box = Box(*box_of(plate))
    range_m = error * plate.ahead_m
    size_m = 4.0, plate.height_m, plate.width_m
    foot_px = box.centre[0], box.bottom
    cues = np.array([cues.get(name, 0) for name in CUES])
    return Instance(plate.kind, 0.9, box, range_m, range_m, size_m, 0.0, cues, foot_px, sigma)


def seen(plates, instances, gap=0.0, **options):
    sized = SizedObjects(lambda: instances, SIZE, ScaleMeasurement(gap, 0.01))
    return replace(result_of(*plates, **options), sized=sized)


def found(result):
    return find_objects(result.maps, result.depth.error, result.sized, result.camera)


def test_cars_that_touch_at_one_range_are_two():
    plates = Plate(15, 4.9), Plate(15, 3.1)
    things = found(seen(plates, list(map(instance, plates))))
    assert sorted(one.box for one in things) == [pytest.approx(box_of(one)) for one in plates]


def test_an_odd_car_is_one_vehicle_and_a_crate_before_it_is_an_object_of_its_own():
    car, crate = Plate(20, anomalous=True), Plate(17, 0, 0.5, 0.8, classes.OTHER, True)
    things = found(seen([car, crate], [instance(car)]))
    assert [NAMES[one.kind] for one in things] == ["unknown", "vehicle"]
    assert things[0].ranged.range_m == pytest.approx(17, rel=0.03)


def test_an_animal_is_one_unknown_thing_whatever_its_classes_and_its_depth_say():
    parts = [Plate(17, 0.9, 1, 1.4, classes.PERSON, True), Plate(10, 0, 1.2, 1.4, 3, True)]
    weak = instance(parts[1])._replace(score=0.45)
    assert [NAMES[one.kind] for one in found(seen(parts, [weak]))] == ["unknown"]


@pytest.mark.parametrize("scale", [0.6, 1, 1.3])
def test_range_and_size_follow_the_depths_scale(scale):
    car = Plate(20)
    (thing,) = found(seen([car], [instance(car)], math.log(scale), error=scale))
    assert thing.size_m[1] == pytest.approx(1.4 * scale)
    assert thing.ranged.range_m == pytest.approx(20 * scale, rel=0.06)


def test_a_size_narrows_the_interval_of_its_own_box_unless_the_depth_contradicts_it():
    car, other = Plate(20), Plate(20, 6)

    def bounds(plate, *instances):
        return seen([car, other], list(instances)).prediction.range_of(*box_of(plate))[1:]

    assert np.ptp(bounds(car, instance(car))) < 0.7 * np.ptp(bounds(car))
    assert bounds(other, instance(car)) == bounds(other)
    lower_m, upper_m = bounds(car, instance(car, error=2))
    assert lower_m < 20 < 40 < upper_m


@pytest.mark.parametrize("cue", ["cut", "hidden"])
def test_sure_pixels_do_not_narrow_the_range_of_what_is_not_in_plain_view(cue):
    car = Plate(20)
    plain, hard = (found(seen([car], [instance(car, 1, 0.25, **{cue: n})]))[0] for n in (0, 1))
    assert plain.ranged.sigma < 0.15 < 0.22 < hard.ranged.sigma


@pytest.mark.parametrize(("error", "range_m"), [(0.7, 7), (2.5, 10)])
def test_a_car_cut_by_the_edge_is_at_the_nearer_of_its_two_ranges(error, range_m):
    car = Plate(10)
    (thing,) = found(seen([car], [instance(car, error, 0.25, cut=1)]))
    assert thing.ranged.range_m == pytest.approx(range_m, rel=0.03)


def test_a_prediction_can_be_sent_to_another_process():
    car = Plate(20)
    prediction = seen([car], [instance(car, error=1.1)]).prediction
    sent = pickle.loads(pickle.dumps(prediction))
    assert sent.range_of(*box_of(car)) == prediction.range_of(*box_of(car))


@pytest.mark.parametrize("error", [0.5, 1, 1.6])
def test_a_sighting_measures_the_gap_between_a_size_and_the_road_under_it(error):
    cars = [Plate(25, 3), Plate(9, -2), Plate(3, 2)]  # the last one's wheels are out of view
    result = result_of(*cars)
    depth = replace(result.depth, ground=result.maps.classes == classes.ROAD)
    instances = [instance(car, error) for car in cars]
    sightings = sight_instances(instances, LEVEL, depth, mount_of(LEVEL).up)
    assert [one.log_scale for one in sightings] == pytest.approx([math.log(error)] * 2, abs=0.01)


@pytest.mark.parametrize("roll_deg", [0, 7, -30, 90, 180])
def test_a_foot_in_the_levelled_frame_is_put_back_under_the_rolled_cameras_horizon(roll_deg):
    camera = replace(LEVEL, roll_deg=roll_deg)
    level = levelling(camera, SIZE)
    foot_px = np.array([[level.upright.cx + 30, level.upright.cy + 40]])
    size = tuple(side // 2 for side in level.upright_size)
    small_px = (foot_px + 0.5) * np.divide(size, level.upright_size) - 0.5
    ray = np.append(to_plane(camera, level.restore_points(small_px, size)), 1)
    assert ray @ mount_of(camera).up == pytest.approx(-40 / 400, abs=1e-6)


@pytest.mark.parametrize(
    ("width_m", "score", "kinds"),
    [
        (1.6, 0.6, ["unknown"]),
        (0.3, 0.6, ["unknown"]),
        (0.3, 0.45, ["unknown"]),
        (1.6, 0.7, ["person"]),
    ],
)
def test_an_animal_or_its_legs_are_no_person_unless_the_head_is_very_sure(width_m, score, kinds):
    animal = Plate(12, 0, 1.6, 1.2, classes.PERSON, True)
    taken = instance(animal._replace(width_m=width_m))._replace(score=score)
    assert [NAMES[thing.kind] for thing in found(seen([animal], [taken]))] == kinds


def test_a_plain_person_before_a_large_anomaly_is_kept():
    heap = Plate(14, 0, 6, 3, classes.OTHER, True)
    person = Plate(12, 0, 0.5, 1.7, classes.PERSON)
    things = found(seen([heap, person], [instance(person)._replace(score=0.45)]))
    assert [NAMES[thing.kind] for thing in things] == ["person", "unknown"]
