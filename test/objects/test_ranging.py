from dataclasses import replace

import numpy as np
import pytest

from support.frames import CAMERA, scene
from support.scenes import Plate, box_of, result_of
from uq_perception import Camera, Estimator, PerceptionError
from uq_perception.core import classes
from uq_perception.geometry.box import Box, rectified_box
from uq_perception.geometry.rectify import Lens, rectification

PERSON = Plate(12, 2, 0.5, 1.8, classes.PERSON)


def widened(box, across, down=1.0):
    box = Box(*box)
    return Box.around(*box.centre, across * box.size[0], down * box.size[1])


@pytest.mark.parametrize("with_classes", [True, False])
@pytest.mark.parametrize(
    "plate", [Plate(8), Plate(35, -4), PERSON, Plate(15, 1, 0.3, 3, classes.OTHER)]
)
def test_a_loose_box_gives_the_thing_and_not_what_is_behind_it(plate, with_classes):
    prediction = result_of(plate).prediction
    prediction = prediction if with_classes else replace(prediction, classes=None)
    for box in (box_of(plate), widened(box_of(plate), 2.2, 1.2)):
        range_m, lower_m, upper_m = prediction.range_of(*box)
        assert range_m == pytest.approx(plate.ahead_m, rel=0.05)
        assert lower_m < plate.ahead_m < upper_m


def test_a_post_in_front_of_a_car_is_not_the_car():
    prediction = result_of(Plate(20), Plate(8, 0, 0.15, 3, classes.OTHER)).prediction
    assert prediction.range_of(*box_of(Plate(20)))[0] == pytest.approx(20, rel=0.03)


def test_more_pixels_do_not_narrow_the_interval_but_doubt_and_confidence_widen_it():
    def width(plate, confidence=0.9, sigma=0.05):
        found = result_of(plate, sigma=sigma).prediction.range_of(*box_of(plate), confidence)
        return (found[2] - found[1]) / found[0]

    assert width(Plate(10, width_m=6)) == pytest.approx(width(Plate(10, width_m=0.6)), rel=0.05)
    assert width(Plate(10), 0.5) < width(Plate(10)) < width(Plate(10), sigma=0.2)


def test_sky_and_no_answer_have_no_bounds():
    prediction = result_of().prediction
    np.testing.assert_equal(prediction.range_of(300, 0, 340, 20), (np.inf, np.nan, np.nan))
    prediction.depth[200:] = prediction.uncertainty[200:] = np.nan
    assert np.isnan(prediction.range_of(300, 210, 340, 230)).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((50, 50, 20, 90), "empty"),
        ((700, 0, 800, 50), "outside the 640 x 240 frame"),
        ((0, 0, np.nan, 5), "finite"),
        ((0, 0, "9", 5), "finite"),
        ((0, 0, 9, 9, 90), "confidence"),
    ],
)
def test_a_bad_box_is_refused_by_name(arguments, cause):
    with pytest.raises(PerceptionError, match=cause):
        result_of().prediction.range_of(*arguments)


def test_any_box_in_the_frame_gives_ordered_bounds():
    prediction, rng = result_of(Plate(9), PERSON).prediction, np.random.default_rng(0)
    for _ in range(200):
        x, y = rng.uniform((0, 60), (639, 239))
        box = Box.around(x, y, *10 ** rng.uniform(-1, 3.3, 2))
        range_m, lower_m, upper_m = prediction.range_of(*box)
        assert 0 < lower_m < range_m < upper_m < np.inf


def test_boxes_are_in_input_pixels_whatever_the_maps_size(tiny_model):
    estimator, box = Estimator(tiny_model), (200, 50, 260, 90)
    whole = estimator(scene(), CAMERA).range_of(*box)
    small = estimator(scene(), CAMERA, ["range_of"], output_size=(160, 48))
    assert small.range_of(*box) == pytest.approx(whole, rel=0.05)
    with pytest.raises(PerceptionError, match="add 'range_of'"):
        estimator(scene(), CAMERA, ["depth"]).range_of(*box)


def test_a_box_of_a_raw_image_is_found_in_the_rectified_one():
    pinhole = Camera(200, 200, 159.5, 119.5)
    lens = Lens(replace(pinhole, distortion=(-0.3, 0.1, 0, 0)), pinhole)
    raw = np.zeros((240, 320), np.uint8)
    raw[150:191, 230:271] = 255
    rows, columns = np.nonzero(rectification(lens, (320, 240), (320, 240))(raw) > 127)
    found = rectified_box(Box(229.5, 149.5, 270.5, 190.5), lens, (320, 240))
    assert found == pytest.approx((columns.min(), rows.min(), columns.max(), rows.max()), abs=3)
    assert found.right > 280
    assert rectified_box(Box(400, 0, 500, 50), lens, (320, 240)) is None
