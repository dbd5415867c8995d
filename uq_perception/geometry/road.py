"""The road as a plane in the camera's optical frame, and finding it among predicted points."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.geometry.mount import Mount

# Lengths are in camera heights, so that the search is the same whatever the scale is.
REACH_AHEAD = 12.0
REACH_ASIDE = 2.0
TOLERANCE = 0.03
MAX_TILT_DEG = 30.0
POINTS = 400
TRIALS = 160
MIN_POINTS = 60
MIN_SUPPORT = 0.3
_TRIPLES = np.random.default_rng(0).integers(POINTS, size=(3, TRIALS))


@dataclass(frozen=True, eq=False)
class RoadPlane:
    up: np.ndarray  # unit normal; x is right, y down and z forward
    camera_height_m: float

    def height_m(self, points: np.ndarray) -> np.ndarray:
        """Returns how high ... x 3 points lie above the plane."""
        return points @ self.up.astype(points.dtype) + self.camera_height_m

    def scaled(self, log_scale: float) -> "RoadPlane":
        return RoadPlane(self.up, self.camera_height_m * math.exp(log_scale))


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
    ahead_m, left_m, above_m = mount.base_from_camera()[:3, :3] @ points_m.T
    searched = (ahead_m < -REACH_AHEAD * above_m) & (np.abs(left_m) < -REACH_ASIDE * above_m)
    if len(places := np.flatnonzero(searched)) < MIN_POINTS:
        return None
    shares = weights[places].cumsum(dtype=float)
    drawn = np.searchsorted(shares, (np.arange(POINTS) + 0.5) / POINTS * shares[-1])
    points_m = points_m[places[drawn]].astype(float)

    a, b, c = points_m[_TRIPLES]
    ups = np.cross(b - a, c - a)
    tilts = ups @ mount.up
    ups *= (np.sign(tilts) / (np.linalg.norm(ups, axis=1) + 1e-12))[:, None]
    heights_m = -(ups * a).sum(axis=1, keepdims=True)
    plausible = ups @ mount.up > math.cos(math.radians(MAX_TILT_DEG))
    gaps_m = np.c_[ups, heights_m].astype("f4") @ np.c_[points_m, np.ones(POINTS)].T.astype("f4")
    tolerances_m = (TOLERANCE * heights_m * plausible[:, None]).astype("f4")
    on_planes = np.abs(gaps_m, out=gaps_m) < tolerances_m
    on_road = on_planes[on_planes.view(np.uint8).sum(axis=1, dtype=np.uint16).argmax()]
    for _ in range(2):
        if on_road.mean() < MIN_SUPPORT:
            return None
        centre_m = points_m[on_road].mean(axis=0)
        apart_m = points_m[on_road] - centre_m
        up = np.linalg.eigh(apart_m.T @ apart_m)[1][:, 0]
        up *= np.sign(up @ mount.up)
        plane = RoadPlane(up, float(-centre_m @ up))
        on_road = np.abs(plane.height_m(points_m)) < TOLERANCE * plane.camera_height_m
    return RoadFit(plane, centre_m, float(on_road.mean()))
