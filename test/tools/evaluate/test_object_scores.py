import numpy as np
import pytest

from support.scenes import Plate, result_of
from uq_perception.core import classes
from uq_perception.tools.evaluate.object_scores import object_figures, ranged_objects


def test_vehicles_and_people_within_50_m_are_scored_against_the_returns_on_them():
    plates = [Plate(60, 9, 4, 3), Plate(20, -3), Plate(9, 2, 0.6, 1.8, classes.PERSON)]
    result = result_of(*plates, Plate(8, -4, kind=classes.OTHER, anomalous=True))
    truth_m = np.nan_to_num(result.prediction.depth, posinf=0)
    truth_m[::2] = 0
    truth_m[:, 320:] *= 1.5  # the car's side
    rows = ranged_objects(result.prediction, result.camera, truth_m)
    assert [row[0] for row in rows] == pytest.approx([9, 30])
    figures = object_figures(rows)
    assert (figures["objects"], figures["object_coverage90"]) == (2, 0.5)
    assert figures["object_median_error"] == pytest.approx(1 / 6, abs=0.02)


def test_no_objects_give_no_figures():
    assert object_figures([]) == {}
