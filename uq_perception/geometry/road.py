"""The road as a plane in the camera's optical frame, and finding it among predicted points."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.geometry.mount import Mount

# Lengths are in camera heights, so that the search is the same whatever the scale is.
REACH_AHEAD, REACH_ASIDE, TOLERANCE = 12.0, 2.0, 0.03
MAX_TILT_DEG = 30.0
POINTS, TRIALS = 400, 160
LEAST_POINTS, LEAST_SUPPORT = 60, 0.3


@dataclass(frozen=True, eq=False)
class RoadPlane:
    up: np.ndarray  # unit normal; x is right, y down and z forward
    camera_height_m: float

    def height_m(self, points: np.ndarray) -> np.ndarray:
        """Returns how high ... x 3 points lie above the plane."""
        return points @ self.up.astype(points.dtype) + self.camera_height_m


class RoadFit(NamedTuple):
    plane: RoadPlane
    centre_m: np.ndarray  # of the points on it
    support: float  # the share of the searched points that lie on it

    def height_under(self, up: np.ndarray) -> float:
        """Returns the camera's height, by both the plane and the road's middle along `up`.

        A crest or a dip ahead misleads the two in opposite directions.
        """
        return math.sqrt(max(self.plane.camera_height_m * float(-self.centre_m @ up), 1e-6))


def fit_road(points_m: np.ndarray, weights: np.ndarray, mount: Mount) -> RoadFit | None:
    """Finds the best supported plane ahead among N x 3 weighted points, by seeded RANSAC.

    The mount's angles say where to look. Its height is not used, so that it can be checked.
    """
    ahead_m, left_m, above_m = (points_m @ mount.base_from_camera()[:3, :3].T).T
    searched = (ahead_m < -REACH_AHEAD * above_m) & (np.abs(left_m) < -REACH_ASIDE * above_m)
    if np.count_nonzero(searched) < LEAST_POINTS:
        return None
    shares = weights[searched].cumsum(dtype=float)
    drawn = np.searchsorted(shares, (np.arange(POINTS) + 0.5) / POINTS * shares[-1])
    points_m = points_m[searched][drawn].astype(float)

    a, b, c = points_m[np.random.default_rng(0).integers(POINTS, size=(3, TRIALS))]
    ups = np.cross(b - a, c - a)
    ups *= np.sign(ups @ mount.up)[:, None] / (np.linalg.norm(ups, axis=1, keepdims=True) + 1e-12)
    heights_m = -(ups * a).sum(axis=1)
    plausible = ups @ mount.up > math.cos(math.radians(MAX_TILT_DEG))
    on_planes = (np.abs(points_m @ ups.T + heights_m) < TOLERANCE * heights_m) & plausible
    on_road = on_planes[:, on_planes.sum(axis=0).argmax()]
    for _ in range(2):
        if on_road.mean() < LEAST_SUPPORT:
            return None
        centre_m = points_m[on_road].mean(axis=0)
        up = np.linalg.svd(points_m[on_road] - centre_m, full_matrices=False)[2][2]
        up *= np.sign(up @ mount.up)
        plane = RoadPlane(up, float(-centre_m @ up))
        on_road = np.abs(plane.height_m(points_m)) < TOLERANCE * plane.camera_height_m
    return RoadFit(plane, centre_m, float(on_road.mean()))
