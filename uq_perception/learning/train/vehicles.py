"""What an unfamiliar vehicle, and a mount that nobody gave, add to the error bars."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from uq_perception.learning.train.calibration import AtPoints, HeldOut
from uq_perception.learning.train.held_out_scores import CONFIDENCE, coverage
from uq_perception.learning.train.views import CANONICAL_HEIGHT_M
from uq_perception.model.interval_table import IntervalTable

AMPLE_FRAMES = 20  # a vehicle with fewer counts for less
MIN_VEHICLES = 2
MIN_HEIGHT_SIGMA = 0.1  # a guess: research cars are more alike than the world's
SIGMAS = np.arange(0, 0.5, 0.0025)


def with_other_vehicles(calibration: IntervalTable, others: Sequence[HeldOut]) -> IntervalTable:
    """Measures the three camera sigmas on plain views of vehicles that were held out whole.

    With too few vehicles, the calibration keeps the sigmas that it has.
    """
    frames = Counter(one.view.vehicle for one in others)
    if len(frames) < MIN_VEHICLES:
        return calibration
    weights = [min(1, AMPLE_FRAMES / frames[one.view.vehicle]) for one in others]

    def smallest_sigma(points_of: Callable[[HeldOut], AtPoints]) -> float:
        for sigma in SIGMAS:
            shares = [coverage(points_of(s), s.shift, calibration, sigma) for s in others]
            if np.average(shares, weights=weights) >= CONFIDENCE:
                break
        return float(sigma)

    with_pitch = smallest_sigma(lambda one: one.points)
    without_pitch = smallest_sigma(lambda one: one.points_without_pitch or one.points)
    heights_m = [one.view.mount.height_m or CANONICAL_HEIGHT_M for one in others]
    variance = np.average(np.log(np.divide(heights_m, CANONICAL_HEIGHT_M)) ** 2, weights=weights)
    sigmas = {
        "other_camera_sigma": with_pitch,
        "unknown_pitch_sigma": math.sqrt(max(0, without_pitch**2 - with_pitch**2)),
        "unknown_height_sigma": max(math.sqrt(variance), MIN_HEIGHT_SIGMA),
    }
    return calibration.model_copy(update={name: round(v, 4) for name, v in sigmas.items()})
