"""Online conformal prediction: the factor at which intervals hold their share of points."""

from collections import deque

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.statistics import weighted_quantile
from uq_perception.depth.uncertainty import IntervalCheck, fused_sigma
from uq_perception.geometry.camera import to_pixels
from uq_perception.geometry.images import interpolate
from uq_perception.odometry.ego_motion import Points

CONFIDENCE = 0.9
# Tuned on training drives.
FRAMES = 50
MIN_FRAMES = 8
# What can be tracked is easier than the rest, so these often bind. They were fitted against LiDAR
# on two training drives, each seen by a decoder that was trained without it.
MIN_GROUND_FACTOR = 0.35
MIN_STANDING_FACTOR = 0.8
MAX_FACTOR = 4.0
MAX_POINT_SIGMA = 0.08
MIN_POINTS = 5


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
    needed = error / np.where(error < 0, *bounds)
    # On the road, a point's own error is as large as the depth's, and is not charged to it.
    ours = np.sqrt((np.square(needed) - np.square(points.sigma)).clip(min=0))
    return ours / interpolate(sigma, places_px)


class OnlineConformal:
    """Split conformal prediction over a sliding window, in which every frame counts the same."""

    def __init__(self, min_factor: float, factor: float = 1.0) -> None:
        self._min_factor = min_factor
        self._scores: deque[np.ndarray] = deque(maxlen=FRAMES)
        self._held: deque[float] = deque(maxlen=FRAMES)
        self.needed = factor
        """The factor on the sigma that the recent points ask for."""

    @property
    def checked(self) -> bool:
        return len(self._scores) >= MIN_FRAMES

    @property
    def factor(self) -> float:
        """By which to multiply the sigma."""
        return max(self.needed, self._min_factor if self.checked else 1)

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
        self.needed = min(needed, MAX_FACTOR)


class GroupedConformal:
    """One check for the ground and one for what stands on it (Mondrian conformal prediction).

    The road has most of the pixels and the smallest errors, so one factor would fail the rest.
    """

    def __init__(self, factor: float = 1.0) -> None:
        self._ground = OnlineConformal(MIN_GROUND_FACTOR, factor)
        self._standing = OnlineConformal(MIN_STANDING_FACTOR, factor)
        self._groups = self._ground, self._standing

    @property
    def checked(self) -> bool:
        return any(group.checked for group in self._groups)

    @property
    def factor(self) -> float:
        """The most that either group asks for, within the limits."""
        least = MIN_GROUND_FACTOR if self.checked else 1
        return max(least, *(group.needed for group in self._groups))

    @property
    def coverage(self) -> float | None:
        """The lower of the two."""
        shares = [group.coverage for group in self._groups]
        return min((share for share in shares if share is not None), default=None)

    def add(
        self, points: Points, depth: DepthField, support: np.ndarray, bounds: tuple[float, float]
    ) -> None:
        """Takes the points that were held out of one frame's corrected depth."""
        sigma = fused_sigma(depth.error.local, support)
        on_ground = depth.ground[depth.cells(points.xy)]
        for group, chosen in ((self._ground, on_ground), (self._standing, ~on_ground)):
            group.add(needed_factors(points.only(chosen), depth, sigma, bounds))

    def check(self, support: np.ndarray | None) -> IntervalCheck:
        """Returns the factors for one frame, which narrow nothing without its `support`."""
        ground, standing = (group.factor if group.checked else None for group in self._groups)
        return IntervalCheck(ground, standing, max(1.0, self.factor), support)
