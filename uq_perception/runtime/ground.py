"""The road as a plane in the camera's optical frame."""

from dataclasses import dataclass

import numpy as np

MAX_TILT_DEG = 25.0
HEIGHT_RANGE_M = (0.2, 4.0)
FIT_RANGE_M, FIT_TOLERANCE_M, FIT_MIN_SHARE = 25.0, 0.06, 0.15


@dataclass(frozen=True, eq=False)
class Ground:
    up: np.ndarray  # unit normal, x right, y down, z forward
    camera_height_m: float

    def height_m(self, points: np.ndarray) -> np.ndarray:
        """Of ... x 3 points above the plane."""
        return points @ self.up + self.camera_height_m


def fit_ground(points: np.ndarray, camera_height_m: float | None) -> Ground | None:
    """The best supported near-level plane under N x 3 points, by seeded RANSAC.

    A known height replaces the fitted one, and rules out planes far from it, such as a lorry's
    bed. With a known height and no plane in sight, the camera is taken as level.
    """
    points = points[(points[:, 2] < FIT_RANGE_M) & (np.abs(points[:, 0]) < 5) & (points[:, 1] > 0)]
    level = Ground(np.array([0.0, -1.0, 0.0]), camera_height_m) if camera_height_m else None
    if len(points) < 50:
        return level
    rng = np.random.default_rng(0)
    points = points[rng.integers(len(points), size=1000)].astype(np.float64)
    a, b, c = points[rng.integers(len(points), size=(3, 200))]
    ups = np.cross(b - a, c - a)
    ups *= -np.sign(ups[:, 1:2]) / (np.linalg.norm(ups, axis=1, keepdims=True) + 1e-12)
    heights_m = -(ups * a).sum(axis=1)
    low_m, high_m = np.multiply(camera_height_m, (0.7, 1.4)) if camera_height_m else HEIGHT_RANGE_M
    plausible = (-ups[:, 1] > np.cos(np.radians(MAX_TILT_DEG))) & (heights_m > low_m)
    on_plane = (
        (np.abs(points @ ups.T + heights_m) < FIT_TOLERANCE_M) & plausible & (heights_m < high_m)
    )
    inliers = points[on_plane[:, on_plane.sum(axis=0).argmax()]]
    if len(inliers) < FIT_MIN_SHARE * len(points):
        return level
    centre = inliers.mean(axis=0)
    up = np.linalg.svd(inliers - centre, full_matrices=False)[2][2]
    up *= -np.sign(up[1])
    return Ground(up, camera_height_m or float(-centre @ up))
