"""Scores `range_of` on vehicles and people, pooled over a data set's objects."""

import cv2
import numpy as np

from uq_perception.geometry.camera import Camera
from uq_perception.objects.blobs import UNKNOWN
from uq_perception.objects.detection import find_objects
from uq_perception.pipeline.prediction import Prediction, for_ranging

MAX_RANGE_M = 50.0
MIN_RETURNS = 10


def ranged_objects(
    prediction: Prediction, camera: Camera, truth_m: np.ndarray
) -> list[list[float]]:
    """Returns the true range, and `range_of`'s three, for each vehicle and person that is found.

    The truth is the median of the returns on the object, less its outline.
    """
    rows = []
    for found in find_objects(*for_ranging(prediction), camera):
        left, top, right, bottom = (round(edge + 0.5) for edge in found.box)
        window_m = truth_m[top:bottom, left:right]
        mask = cv2.resize(found.mask.view(np.uint8), window_m.shape[::-1])
        inner = cv2.erode(mask, np.ones((5, 5), np.uint8), borderValue=0) > 0
        returns_m = window_m[inner & (window_m > 0)]
        if found.kind != UNKNOWN and len(returns_m) >= MIN_RETURNS:
            rows.append([float(np.median(returns_m)), *prediction.range_of(*found.box)])
    return [row for row in rows if row[0] <= MAX_RANGE_M]


def object_figures(rows: list[list[float]]) -> dict[str, float]:
    """Returns the error, coverage and width of the ranges, as shares of the true ones."""
    if not rows:
        return {}
    truth_m, range_m, lower_m, upper_m = np.transpose(rows)
    return {
        "objects": len(rows),
        "object_median_error": float(np.median(np.abs(range_m / truth_m - 1))),
        "object_coverage90": float(np.mean((lower_m <= truth_m) & (truth_m <= upper_m))),
        "object_median_width90": float(np.median((upper_m - lower_m) / truth_m)),
    }
