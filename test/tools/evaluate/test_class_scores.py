from types import SimpleNamespace

import numpy as np
import pytest

from uq_perception.tools.evaluate.class_scores import ClassTally


def test_a_model_with_no_classes_gets_no_figures():
    tally = ClassTally()
    tally.add(SimpleNamespace(classes=None, class_confidence=None), np.zeros((1, 5), np.uint8))
    assert tally.figures() == {}


def test_classes_are_scored_over_labelled_pixels():
    tally = ClassTally()
    predicted = SimpleNamespace(
        classes=np.array([[1, 1, 4, 4, 3]], np.uint8),
        class_confidence=np.array([[1, 1, 0.7, 0.7, 0.1]], np.float32),
    )
    tally.add(predicted, np.array([[1, 1, 1, 4, 255]], np.uint8))
    assert tally.figures() == pytest.approx(
        {
            "class_road_iou": 2 / 3,
            "class_person_iou": 0.5,
            "class_mean_iou": 7 / 12,
            "class_ece": 0.1,
        }
    )
