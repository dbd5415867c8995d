import pytest

from support.scenes import Plate, box_of, result_of
from uq_perception.core import classes
from uq_perception.objects.detection import NAMES, find_objects


def found(result):
    return find_objects(result.maps, result.depth.error, result.sized, result.camera)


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


def test_cars_that_overlap_in_the_picture_are_told_apart():
    things = found(result_of(Plate(30, -5.3), Plate(19, -2), Plate(10, 0)))
    assert [thing.ranged.range_m for thing in things] == pytest.approx([10, 19, 30], rel=0.03)
