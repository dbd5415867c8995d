"""Point clouds for planners, in the optical frame that the image's header names."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.maps import bounds_m, thinned, thinning_step
from uq_perception.geometry.camera import Camera, pixel_rays
from uq_perception.geometry.images import image_size, resize_map
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.pipeline.result import Result

# `rgb` is PCL's packing, which RViz reads: the bytes blue, green, red, 0 seen as one float32.
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "rgb", "uncertainty")])
NEEDS = ("depth", "uncertainty", "anomaly")
FREE_SPACE_NEEDS = (*NEEDS, "classes")
MAX_POINTS = 60_000
# All of these limits are guessed.
OBSTACLE_RANGE_M = 40.0
FREE_RANGE_M = 25.0
OBSTACLE_HEIGHT_M = (0.25, 3.0)
FLAT_M = 0.15
CERTAINLY_FLAT_M = 0.4  # also at the lower bound of its depth
MAX_GRADE = 0.2
MIN_VIEW_ANGLE_RAD = 0.07
MAX_PULL = 0.1  # share of its range by which uncertainty may bring an obstacle nearer
NEAR_PULL_M = 0.6  # is allowed at any range: an object whose foot is out of view is hard to place
PULL_SHARES = np.array([1, 0.5, 0], np.float32)
FREE_MARGIN_RAD = 0.02  # beside an obstacle, whose outline the network blurs


class Standing(NamedTuple):
    """The N pixels that are obstacles."""

    points_m: np.ndarray  # N x 3, in the rectified camera's frame
    sigmas: np.ndarray  # of log depth
    areas_m2: np.ndarray  # that each stands for
    anomalous: np.ndarray


class Clouds:
    """Makes the three clouds of one result, as arrays of `POINT`, from a regular grid of pixels."""

    def __init__(self, result: Result) -> None:
        self._result = result
        width, height = result.size
        step = thinning_step(result.size, MAX_POINTS)
        every = np.s_[step // 2 :: step]
        maps = thinned(result.maps, step)
        camera = result.camera
        first = step // 2
        self._rays = pixel_rays(camera, np.arange(width)[every], np.arange(height)[every])
        self.camera = Camera(
            camera.fx / step,
            camera.fy / step,
            (camera.cx - first) / step,
            (camera.cy - first) / step,
        )
        self._ray_step = (step / camera.fy, step / camera.fx)
        self._every = every
        self._plane = result.road.plane
        self._classes = maps.classes
        self._sigma_m = maps.uncertainty
        self._depth_m = np.where(np.isnan(self._sigma_m), np.nan, maps.depth)
        self._lower_m = bounds_m(self._depth_m, self._sigma_m, result.sigmas[:1])[0]
        if self._plane:
            self._rise = self._rays @ self._plane.up.astype(np.float32)  # for a metre of depth
        # An anomaly smaller than the step must not fall between the chosen pixels.
        spread = np.ones((step, step), np.uint8)
        self._anomaly = cv2.dilate(result.maps.anomaly.view(np.uint8), spread)[every, every] > 0

    def points(self) -> np.ndarray:
        """Returns every surface, without the false ramps that interpolation draws across edges.

        Such a ramp runs almost along the line of sight. So does the distant road, which stays.
        """
        padded = np.pad(np.log(self._depth_m), 1, mode="edge")
        down = np.abs(np.diff(padded[:, 1:-1], axis=0))
        across = np.abs(np.diff(padded[1:-1]))
        slope = np.hypot(
            np.maximum(down[:-1], down[1:]) / self._ray_step[0],
            np.maximum(across[:, :-1], across[:, 1:]) / self._ray_step[1],
        )
        faces_camera = slope < 1 / MIN_VIEW_ANGLE_RAD
        road = np.abs(self._height_m) < FLAT_M
        return self._cloud(self._depth_m, (faces_camera | road) & (self._depth_m <= MAX_DEPTH_M))

    def obstacles(self) -> np.ndarray:
        """Returns what stands above the road or is anomalous, from where it seems to a bit nearer.

        Neighbouring pixels take turns at the ends and the middle of that stretch, so that an object
        is marked both cautiously and where it most likely is.
        """
        rows, columns = (np.arange(count, dtype=np.int16) for count in self._depth_m.shape)
        pulls = PULL_SHARES[np.add.outer(rows, columns) % len(PULL_SHARES)]
        depth_m = self._depth_m + pulls * (self._cautious_m - self._depth_m)
        return self._cloud(depth_m, self._is_obstacle)

    def free_space(self) -> np.ndarray:
        """Returns road that is surely flat, at its lower bound, up to the first obstacle.

        A costmap clears the whole ray to each point, so road seen over an obstacle is not free.
        """
        if not self.open_road.any():
            return np.zeros(0, POINT)
        nearest_m = np.where(self._is_obstacle, self._lower_m, FREE_RANGE_M).min(axis=0)
        margin = np.ones((1, 2 * round(FREE_MARGIN_RAD / self._ray_step[1]) + 1), np.uint8)
        nearest_m = cv2.erode(nearest_m[None], margin)
        return self._cloud(self._lower_m, self.open_road & (self._depth_m < nearest_m))

    def standing(self) -> Standing:
        """Returns the obstacles, less a road that merely rises over the plane."""
        climb_m, run_m = (np.gradient(one, axis=0) for one in (self._height_m, self._depth_m))
        gentle = np.abs(climb_m) < MAX_GRADE * np.abs(run_m)
        where = self._is_obstacle & ~(gentle & (self._classes == classes.ROAD) & ~self._anomaly)
        depth_m = self._depth_m[where]
        return Standing(
            points_m=self._rays[where] * depth_m[:, None],
            sigmas=self._sigma_m[where] / depth_m,
            areas_m2=np.square(depth_m) * math.prod(self._ray_step),
            anomalous=self._anomaly[where],
        )

    @cached_property
    def open_road(self) -> np.ndarray:
        """Which pixels of `camera` show road that is surely flat. None do in an untrusted frame."""
        result = self._result
        if self._plane is None or not result.trusted:
            return np.zeros(self._depth_m.shape, bool)
        # A plane that was fitted to the depth shares all but its local error, so only that can lift
        # a pixel off the road.
        error = result.depth.error
        sigma = resize_map(error.local if result.road.seen else error.total, image_size(self._rays))
        drivable = classes.may_be_road(self._classes)
        if result.settings.roadside_is_free:
            drivable |= self._classes == classes.ROADSIDE
        return (
            drivable
            & (np.abs(self._height_m) < FLAT_M)
            & (self._height_at(self._depth_m * np.exp(result.sigmas[0] * sigma)) < CERTAINLY_FLAT_M)
            & (self._depth_m < FREE_RANGE_M)
            & ~self._anomaly
        )

    @cached_property
    def _cautious_m(self) -> np.ndarray:
        """The lower bound, within limits: on an edge, that bound is near zero."""
        pull_m = np.maximum(MAX_PULL * self._depth_m, NEAR_PULL_M)
        return np.maximum(self._lower_m, self._depth_m - pull_m)

    @cached_property
    def _height_m(self) -> np.ndarray:
        return self._height_at(self._depth_m)

    @cached_property
    def _is_obstacle(self) -> np.ndarray:
        in_range = self._cautious_m < OBSTACLE_RANGE_M
        if self._plane is None:  # it may lie anywhere below the camera
            above_camera_m = self._rays @ self._result.road.up * self._cautious_m
            return in_range & (above_camera_m < OBSTACLE_HEIGHT_M[1])
        raised = self._height_m > OBSTACLE_HEIGHT_M[0]
        # Overhead only if it is so at both ranges: uncertainty never removes an obstacle.
        lowest_m = np.minimum(self._height_m, self._height_at(self._cautious_m))
        return in_range & (raised | self._anomaly) & (lowest_m < OBSTACLE_HEIGHT_M[1])

    def _height_at(self, depth_m: np.ndarray) -> np.ndarray:
        if self._plane is None:
            return np.full(depth_m.shape, np.nan)
        return self._rise * depth_m + self._plane.camera_height_m

    def _cloud(self, depth_m: np.ndarray, keep: np.ndarray) -> np.ndarray:
        cloud = np.zeros(np.count_nonzero(keep), POINT)
        rectified_m = self._rays[keep] * depth_m[keep, None]
        unrectify = self._result.view.lens.rotation_matrix.astype(np.float32)
        cloud["x"], cloud["y"], cloud["z"] = (rectified_m @ unrectify).T
        packed = np.zeros((len(cloud), 4), np.uint8)
        packed[:, :3] = self._result.rgb[self._every, self._every][keep][:, ::-1]
        cloud["rgb"] = packed.view("<f4")[:, 0]
        cloud["uncertainty"] = self._sigma_m[keep]
        return cloud
