"""Online conformal prediction: the factor at which intervals hold their share of points."""

from collections import deque

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.statistics import weighted_quantile
from uq_perception.geometry.camera import to_pixels
from uq_perception.geometry.images import interpolate
from uq_perception.odometry.ego_motion import Points

CONFIDENCE = 0.9
# Tuned on training drives.
FRAMES = 50
MIN_FRAMES = 8
MIN_FACTOR = 0.55  # what can be tracked is easier than the rest, so this often binds
MAX_FACTOR = 4.0
MAX_POINT_SIGMA = 0.08
MIN_POINTS = 12


def needed_factors(
    points: Points, depth: DepthField, sigma: np.ndarray, bounds: tuple[float, float]
) -> np.ndarray:
    """Returns, for each precise point, the factor on the h x w `sigma` at which it is just held.

    `bounds` are those of the interval at CONFIDENCE, in sigmas.
    """
    points = points.only(points.sigma < MAX_POINT_SIGMA)
    if not len(points.xy):
        return np.zeros(0)
    places_px = to_pixels(depth.camera, points.xy)
    error = points.log_depth - interpolate(depth.log_depth, places_px)
    return error / np.where(error < 0, *bounds) / interpolate(sigma, places_px)


class OnlineConformal:
    """Split conformal prediction over a sliding window, in which every frame counts the same."""

    def __init__(self) -> None:
        self._scores: deque[np.ndarray] = deque(maxlen=FRAMES)
        self._held: deque[float] = deque(maxlen=FRAMES)
        self.factor = 1.0
        """By which to multiply the sigma."""

    @property
    def checked(self) -> bool:
        return len(self._scores) >= MIN_FRAMES

    @property
    def coverage(self) -> float | None:
        """The share of the recent points that the 90 % interval held, before it knew of them."""
        return float(np.mean(self._held)) if self._held else None

    def add(self, scores: np.ndarray) -> None:
        """Takes one frame's points, as the factor that each would have needed to be held."""
        if len(scores) < MIN_POINTS:
            return
        self._held.append(float(np.mean(scores <= self.factor)))
        self._scores.append(scores)
        weights = np.concatenate([np.full(len(one), 1 / len(one)) for one in self._scores])
        needed = weighted_quantile(np.concatenate(self._scores), weights, CONFIDENCE)
        self.factor = float(np.clip(needed, MIN_FACTOR if self.checked else 1, MAX_FACTOR))
