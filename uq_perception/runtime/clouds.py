"""Point clouds for planners, in the camera's optical frame."""

import math
from functools import cached_property

import cv2
import numpy as np

from uq_perception.runtime.camera import Camera
from uq_perception.runtime.ground import Ground, fit_ground
from uq_perception.runtime.prediction import Prediction

# `rgb` is PCL's packing, which RViz reads: the bytes blue, green, red, 0 seen as one float32.
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "rgb", "uncertainty")])
MAX_POINTS = 60_000
MAX_DEPTH_M, OBSTACLE_RANGE_M, FREE_RANGE_M = 80.0, 40.0, 25.0
OBSTACLE_HEIGHT_M = (0.25, 3.0)
FLAT_M, CERTAINLY_FLAT_M = 0.15, 0.35
MIN_VIEW_ANGLE_RAD = 0.07


class Clouds:
    """The three clouds of one rectified frame, from a regular subset of its pixels.

    `ground` comes from TF; without it a plane is fitted. Each cloud is an array of `POINT`.
    """

    def __init__(
        self,
        rgb: np.ndarray,
        prediction: Prediction,
        bounds_m: tuple[np.ndarray, np.ndarray],
        camera: Camera,
        ground: Ground | None = None,
    ) -> None:
        height, width = rgb.shape[:2]
        step = math.ceil(math.sqrt(width * height / MAX_POINTS))
        grid = np.s_[step // 2 :: step, step // 2 :: step]
        x = (np.arange(width)[grid[1]] - camera.cx) / camera.fx
        y = (np.arange(height)[grid[0]] - camera.cy) / camera.fy
        self._rays = np.dstack([*np.meshgrid(x, y), np.ones((len(y), len(x)))]).astype(np.float32)
        self._ray_step = (step / camera.fy, step / camera.fx)
        self._rgb, self._sigma_m = rgb[grid], prediction.uncertainty[grid]
        self._depth_m = np.where(prediction.sky[grid], np.nan, prediction.depth[grid])
        self._near_m = bounds_m[0][grid]
        # An anomaly smaller than the step must not fall between the chosen pixels.
        spread = np.ones((step, step), np.uint8)
        self._anomaly = cv2.dilate(prediction.anomaly.view(np.uint8), spread)[grid] > 0
        self.ground = ground or fit_ground(self._at(self._depth_m).reshape(-1, 3), camera.height_m)

    def points(self) -> np.ndarray:
        """Every surface, without the false ramps that interpolation draws across depth edges.

        Such a ramp runs almost along the line of sight. So does the distant road, which stays.
        """
        padded = np.pad(np.log(self._depth_m), 1, mode="edge")
        down, across = np.abs(np.diff(padded[:, 1:-1], axis=0)), np.abs(np.diff(padded[1:-1]))
        slope = np.hypot(
            np.maximum(down[:-1], down[1:]) / self._ray_step[0],
            np.maximum(across[:, :-1], across[:, 1:]) / self._ray_step[1],
        )
        faces_camera = slope < 1 / MIN_VIEW_ANGLE_RAD
        road = np.abs(self._height_m) < FLAT_M
        return self._cloud(self._depth_m, (faces_camera | road) & (self._depth_m <= MAX_DEPTH_M))

    def obstacles(self) -> np.ndarray:
        """What stands above the road or is anomalous, at the near bound of its interval."""
        return self._cloud(self._near_m, self._is_obstacle)

    def free_space(self, *, trusted: bool) -> np.ndarray:
        """Ground that is flat even at its near bound, up to the first obstacle in each column.

        A costmap clears the whole ray to each point, so road seen over an obstacle is not free.
        """
        if self.ground is None or not trusted:
            return np.zeros(0, POINT)
        nearest_m = np.where(self._is_obstacle, self._near_m, FREE_RANGE_M).min(axis=0)
        free = (
            (np.abs(self._height_m) < FLAT_M)
            & (self.ground.height_m(self._at(self._near_m)) < CERTAINLY_FLAT_M)
            & (self._depth_m < np.minimum(nearest_m, FREE_RANGE_M))
            & ~self._anomaly
        )
        return self._cloud(self._near_m, free)

    @cached_property
    def _height_m(self) -> np.ndarray:
        if self.ground is None:
            return np.full(self._depth_m.shape, np.nan)
        return self.ground.height_m(self._at(self._depth_m))

    @cached_property
    def _is_obstacle(self) -> np.ndarray:
        in_range = self._near_m < OBSTACLE_RANGE_M
        if self.ground is None:  # nothing can be told from the road, so everything counts
            return in_range
        raised = self._height_m > OBSTACLE_HEIGHT_M[0]
        # Overhead only if it is so at both ranges: uncertainty never removes an obstacle.
        lowest_m = np.minimum(self._height_m, self.ground.height_m(self._at(self._near_m)))
        return in_range & (raised | self._anomaly) & (lowest_m < OBSTACLE_HEIGHT_M[1])

    def _at(self, depth_m: np.ndarray) -> np.ndarray:
        return self._rays * depth_m[..., None]

    def _cloud(self, depth_m: np.ndarray, keep: np.ndarray) -> np.ndarray:
        cloud = np.zeros(np.count_nonzero(keep), POINT)
        cloud["x"], cloud["y"], cloud["z"] = (self._rays[keep] * depth_m[keep, None]).T
        packed = np.zeros((len(cloud), 4), np.uint8)
        packed[:, :3] = self._rgb[keep][:, ::-1]
        cloud["rgb"], cloud["uncertainty"] = packed.view("<f4")[:, 0], self._sigma_m[keep]
        return cloud
