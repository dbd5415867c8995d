"""`evaluate` counts objects and obstacles one by one."""

import math

import numpy as np
import pytest

from uq_perception.core.classes import PERSON, VEHICLE
from uq_perception.geometry.box import Box
from uq_perception.geometry.cuboid import Cuboid
from uq_perception.io.sample import IGNORE, BoxLabel
from uq_perception.objects.detection import Detection
from uq_perception.objects.ranging import RangeEstimate
from uq_perception.tools.evaluate.box_scores import BoxTally
from uq_perception.tools.evaluate.obstacle_scores import ObstacleTally


def label(kind, left, range_m, occlusion=0):
    cuboid = Cuboid((0, 0, range_m + 2), (4, 1.5, 2), -math.pi / 2)
    return BoxLabel(kind, Box(left, 0, left + 50, 50), cuboid, 0, occlusion)


def answer(kind, left, range_m):
    box = Box(left, 0, left + 50, 50)
    return Detection(kind, 0.9, box, None, RangeEstimate(range_m, 0.05), (4, 1.5, 2), -1.4)


def test_each_object_is_found_missed_false_or_not_asked_for():
    labels = [
        label(VEHICLE, 0, 10),
        label(VEHICLE, 100, 20),
        label(VEHICLE, 200, 60),  # out of reach
        label(VEHICLE, 300, 20, occlusion=2),
        label(PERSON, 400, 15),
        BoxLabel(None, Box(500, 0, 600, 60)),
    ]
    answers = [
        answer(VEHICLE, 2, 10.5),
        answer(VEHICLE, 10, 10),  # a second answer to the first car
        answer(VEHICLE, 300, 20),
        answer(VEHICLE, 400, 15),  # of the wrong kind
        answer(PERSON, 510, 30),
    ]
    tally = BoxTally()
    tally.add("a", answers, labels)
    tally.add("b", [], [])
    assert [row["outcome"] for row in tally.rows] == ["found", *["missed"] * 2, *["false"] * 2]
    figures = tally.figures()
    expected = {"count": 2, "recall": 0.5, "precision": 0.5, "range_error": 0.05, "coverage90": 1}
    assert {name: figures[f"vehicle_{name}"] for name in expected} == pytest.approx(expected)
    assert figures["vehicle_heading_error_deg"] == pytest.approx(9.8, abs=0.1)
    assert figures["person_recall"] == 0
    assert "person_precision" not in figures


def test_a_large_obstacle_does_not_hide_the_small_ones_that_are_missed():
    labels = np.zeros((200, 300), np.uint8)
    labels[:20] = IGNORE
    labels[100:180, :80] = labels[100:112, 100:112] = labels[100:112, 150:162] = 1
    mask = labels == IGNORE
    mask[100:180, :80] = mask[100:104, 100:112] = mask[150:170, 200:220] = True
    tally = ObstacleTally()
    tally.add("a", mask, labels)
    assert [row["found"] for row in tally.rows] == [True, True, False]
    assert tally.figures() == pytest.approx(
        {
            "obstacles": 3,
            "obstacles_found": 2 / 3,
            "small_obstacles_found": 0.5,
            "false_obstacles": 1,
        }
    )
