"""Point clouds for planners, in the optical frame that the image's header names."""

from functools import cached_property

import cv2
import numpy as np

from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.pipeline.result import Result
from uq_perception.planning.blind_zone import BlindZone, Remembered
from uq_perception.planning.clusters import thinned_for_clustering
from uq_perception.planning.ground import Ground

# `rgb` is PCL's packing, which RViz reads: the bytes blue, green, red, 0 seen as one float32.
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "rgb", "uncertainty")])
NEEDS = ("depth", "uncertainty", "anomaly", "classes")
MIN_VIEW_ANGLE_RAD = 0.07  # guessed
PULL_SHARES = np.array([1, 0.5, 0], np.float32)


class Clouds:
    """Makes the three clouds of one result, as arrays of `POINT`, from a regular grid of pixels."""

    def __init__(self, result: Result, blind_zone: BlindZone | None = None) -> None:
        self.ground = Ground(result)
        self._blind_zone = blind_zone

    @cached_property
    def remembered(self) -> Remembered:
        """The obstacles in the camera's blind zone, which takes this frame when first asked."""
        return self._blind_zone.update(self.ground) if self._blind_zone else Remembered()

    def points(self) -> np.ndarray:
        """Returns every surface, without the false ramps that interpolation draws across edges.

        Such a ramp runs almost along the line of sight. So does the distant road, which stays.
        """
        ground = self.ground
        padded = np.pad(np.log(ground.depth_m), 1, mode="edge")
        down = np.abs(np.diff(padded[:, 1:-1], axis=0))
        across = np.abs(np.diff(padded[1:-1]))
        slope = np.hypot(
            np.maximum(down[:-1], down[1:]) * ground.camera.fy,
            np.maximum(across[:, :-1], across[:, 1:]) * ground.camera.fx,
        )
        solid = (slope < 1 / MIN_VIEW_ANGLE_RAD) | ground.flat
        return self._cloud(ground.depth_m, solid & (ground.depth_m <= MAX_DEPTH_M))

    def obstacles(self) -> np.ndarray:
        """Returns the obstacles, from where they seem to be to a bit nearer.

        Neighbouring pixels take turns at the ends and the middle of that stretch, so that an object
        is marked both cautiously and where it most likely is.
        """
        ground = self.ground
        rows, columns = (np.arange(count, dtype=np.int16) for count in ground.depth_m.shape)
        pulls = PULL_SHARES[np.add.outer(rows, columns) % len(PULL_SHARES)]
        depth_m = ground.depth_m + pulls * (ground.cautious_m - ground.depth_m)
        points_m, sigmas = self.remembered
        remembered = self._placed(points_m)
        remembered["uncertainty"] = sigmas * np.linalg.norm(points_m, axis=1)
        parts = self._cloud(depth_m, ground.obstacle), remembered
        return np.concatenate([part.view(np.uint8) for part in parts]).view(POINT)  # as one copy

    def obstacles_for_clustering(self) -> np.ndarray:
        """Returns the obstacles, thinned to about as many as a LiDAR would have."""
        cloud = self.obstacles()
        axes = self.ground.axes @ self.ground.result.view.lens.rotation_matrix
        level_m = np.column_stack([cloud[axis] for axis in "xyz"]) @ axes.T
        heights_m = level_m[:, 2] + self.ground.camera_height_m
        return cloud[thinned_for_clustering(level_m[:, :2], heights_m)]

    def free_space(self) -> np.ndarray:
        """Returns the free road, at the lower bound of its depth."""
        return self._cloud(self.ground.lower_m, self.ground.surely_free)

    @cached_property
    def _packed_colours(self) -> np.ndarray:
        rows, columns = self.ground.every
        rgb = np.ascontiguousarray(self.ground.result.rgb[rows])
        packed = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA).view("<u4")[:, columns, 0] & 0xFFFFFF
        return packed.view("<f4")

    def _cloud(self, depth_m: np.ndarray, keep: np.ndarray) -> np.ndarray:
        ground = self.ground
        chosen = np.flatnonzero(keep)
        rays = ground.rays.reshape(-1, 3).take(chosen, axis=0)
        cloud = self._placed(rays * depth_m.take(chosen)[:, None])
        cloud["rgb"] = self._packed_colours.take(chosen)
        cloud["uncertainty"] = ground.sigma_m.take(chosen)
        return cloud

    def _placed(self, rectified_m: np.ndarray) -> np.ndarray:
        cloud = np.zeros(len(rectified_m), POINT)
        unrectify = self.ground.result.view.lens.rotation_matrix.astype(np.float32)
        cloud["x"], cloud["y"], cloud["z"] = (rectified_m @ unrectify).T
        return cloud
