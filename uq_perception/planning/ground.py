"""Sorts a frame's pixels into obstacles, free road and the unanswered.

The clouds, the scan and the grid are all drawn from this one verdict, so they agree.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.maps import bounds_m, each, thinned, thinning_step
from uq_perception.geometry.camera import Camera, pixel_rays
from uq_perception.geometry.images import image_size, resize_map
from uq_perception.geometry.planar_pose import road_from_camera
from uq_perception.geometry.road import RoadPlane
from uq_perception.odometry.own_motion import ground_axes
from uq_perception.pipeline.result import Result


@dataclass(frozen=True)
class GroundLimits:
    """All guessed."""

    free_range_m: float = 25.0
    flat_m: float = 0.15
    certainly_flat_m: float = 0.4  # also at the lower bound of its depth
    max_grade: float = 0.2
    min_surface_m: float = 0.1  # of height, across a whole beam; less is a stray pixel
    max_pull: float = 0.1  # of its range, by which uncertainty may bring an obstacle nearer
    max_free_pull: float = 0.33  # and end free space before it: an outline's bound is near zero
    near_pull_m: float = 0.6  # at any range: an object whose foot is out of view is hard to place
    beside_rad: float = 0.02  # of an obstacle, whose outline the network blurs


LIMITS = GroundLimits()
MAX_PIXELS = 60_000
BEAM_RAD = math.radians(0.5)  # unless the pixels are further apart
NEAREST_M = 0.15
SPECK = np.ones((5, 9), np.uint8)  # the rows and columns that one spans at most
RING_STEP = 0.025  # of log range
RINGS = math.ceil(math.log(90 / NEAREST_M) / RING_STEP)  # the last holds all that is further


class Ground:
    """Holds h x w maps of a regular subset of one result's pixels, which `camera` describes.

    A beam is a wedge of bearings around the point of the road under the camera.
    """

    def __init__(self, result: Result) -> None:
        self.result = result
        self.range_m = result.settings.obstacle_range
        width, height = result.size
        step = thinning_step(result.size, MAX_PIXELS)
        first = step // 2
        self.every = np.s_[first::step, first::step]
        full = result.camera
        self.camera = Camera(
            full.fx / step, full.fy / step, (full.cx - first) / step, (full.cy - first) / step
        )
        self.rays = pixel_rays(full, np.arange(first, width, step), np.arange(first, height, step))
        maps = each(thinned(result.maps, step), np.ascontiguousarray)
        self._classes = maps.classes
        self.sigma_m = maps.uncertainty
        self.depth_m = np.where(np.isnan(self.sigma_m), np.nan, maps.depth)
        # An anomaly smaller than the step must not fall between the chosen pixels.
        spread = np.ones((step, step), np.uint8)
        self._anomaly = cv2.dilate(result.maps.anomaly.view(np.uint8), spread)[self.every] > 0

        self._plane = result.road.plane
        plane = self._plane or RoadPlane(result.road.up, 0)
        forward = result.view.lens.rotation_matrix[:, 2]
        self.road_from_rectified = road_from_camera(plane.up, forward, plane.camera_height_m)
        self.axes = ground_axes(plane.up)
        self.camera_height_m = plane.camera_height_m
        self._rise = self.rays @ plane.up.astype(np.float32)  # for a metre of depth
        pixel_rad = 1 / min(self.camera.fx, self.camera.fy)
        self.beam_count = round(math.tau / max(BEAM_RAD, 1.05 * pixel_rad))

    @cached_property
    def lower_m(self) -> np.ndarray:
        return bounds_m(self.depth_m, self.sigma_m, self.result.sigmas[:1])[0]

    @cached_property
    def cautious_m(self) -> np.ndarray:
        """The lower bound, within limits: on an edge, that bound is near zero."""
        pull_m = np.maximum(LIMITS.max_pull * self.depth_m, LIMITS.near_pull_m)
        return np.maximum(self.lower_m, self.depth_m - pull_m)

    @cached_property
    def flat(self) -> np.ndarray:
        return np.abs(self._height_m) < LIMITS.flat_m

    @cached_property
    def obstacle(self) -> np.ndarray:
        """What stands above the road or is anomalous, but for a hill and for stray pixels."""
        low_m = self.result.settings.obstacle_min_height
        high_m = self.result.settings.obstacle_max_height
        in_range = self.cautious_m < self.range_m
        if self._plane is None:  # it may lie anywhere below the camera
            return in_range & (self._rise * self.cautious_m < high_m)
        # Overhead only if it is so at both ranges: uncertainty never removes an obstacle.
        in_range &= np.minimum(self._height_m, self._height_at(self.cautious_m)) < high_m
        raised = in_range & (self._height_m > low_m)
        return self._without_strays(self._without_hills(raised)) | (in_range & self._anomaly)

    @cached_property
    def unanswered(self) -> np.ndarray:
        """Where ground in range should show, but the network gave no depth."""
        missing = np.isnan(self.depth_m) & (self.ground_depth_m < self.range_m)
        return missing & self._in_view

    @cached_property
    def free(self) -> np.ndarray:
        """Road that is surely flat, as is all the ground in view between it and the camera.

        A costmap clears the whole ray to a free point, so a ray ends at the first pixel that is
        anything else, and under what overhangs it. Nothing is free in a frame that is not trusted.
        """
        if self._plane is None or not self.result.trusted:
            return np.zeros(self.depth_m.shape, bool)
        road = self._surely_road()
        ground_rings = _rings(self.ground_depth_m * self._spread)
        ends = self._nearest(ground_rings, ~road & self._in_view & (ground_rings < RINGS - 1))
        ends = np.minimum(ends, self._nearest(self._rings, self.obstacle) + 1)
        return road & (ground_rings < ends[self._beams])

    @cached_property
    def surely_free(self) -> np.ndarray:
        """Free road that lies before the lower bound of every obstacle in or beside its beam."""
        if not self.free.any():
            return self.free
        least_m = np.minimum(self.cautious_m, (1 - LIMITS.max_free_pull) * self.depth_m)
        nearest_m = np.maximum(self.lower_m, least_m)
        ends = self._nearest(_rings(nearest_m * self._spread), self.obstacle)
        beside = round(LIMITS.beside_rad / math.tau * self.beam_count)
        ends = cv2.erode(ends[None], np.ones((1, 2 * beside + 1), np.uint8))[0]
        return self.free & (self._rings < ends[self._beams])

    @cached_property
    def ground_depth_m(self) -> np.ndarray:
        """The depth at which each pixel's ray meets the road's plane; very far if it never does."""
        height_m = self._plane.camera_height_m if self._plane else np.inf
        return height_m / (-self._rise).clip(min=1e-6)

    def is_in_view(self, places_m: np.ndarray) -> np.ndarray:
        """Whether each of N x 2 places, to the right and ahead, lies in a beam that has pixels."""
        turns = np.arctan2(-places_m[:, 0], places_m[:, 1]) / math.tau + 0.5
        first, last = self._beams_in_view
        return (turns * self.beam_count > first - 1) & (turns * self.beam_count < last + 1)

    def _surely_road(self) -> np.ndarray:
        result = self.result
        # A plane that was fitted to the depth shares all but its local error, so only that can lift
        # a pixel off the road.
        error = result.depth.error
        size = image_size(self.rays)
        sigma = resize_map(error.local if result.road.seen else error.total, size)
        nearest_m = self.depth_m * np.exp(result.sigmas[0] * sigma)
        drivable = classes.may_be_road(self._classes)
        if result.settings.roadside_is_free:
            drivable |= self._classes == classes.ROADSIDE
        # A speck of another class on flat road is a marking or a shadow, and ends no ray.
        drivable = cv2.morphologyEx(drivable.view(np.uint8), cv2.MORPH_CLOSE, SPECK).view(bool)
        flat = self.flat & (self._height_at(nearest_m) < LIMITS.certainly_flat_m)
        output = result.output
        doubtful = cv2.resize(output.anomaly_score, size) > output.suspect_threshold
        doubtful |= self._anomaly | (self._classes == classes.PERSON)
        in_range = self.depth_m < min(LIMITS.free_range_m, self.range_m)
        return drivable & flat & in_range & ~doubtful

    def _without_hills(self, raised: np.ndarray) -> np.ndarray:
        """Leaves out road that climbs gently from the last flat road in its beam.

        A roof is level too, and may be taken for road, but no slope leads up to it.
        """
        if not (road := raised & (self._classes == classes.ROAD)).any():
            return raised
        foot = RINGS - 1 - self._nearest(RINGS - 1 - self._rings, self.flat)  # 0 if none is flat
        foot_m = np.where(foot > 0, NEAREST_M * np.exp(foot * RING_STEP), np.inf)
        run_m = (self.depth_m * self._spread)[road] - foot_m[self._beams[road]]
        climb_m, step_m = (np.gradient(one, axis=0)[road] for one in (self._height_m, self.depth_m))
        gentle = np.abs(climb_m) < LIMITS.max_grade * np.abs(step_m)
        road[road] = gentle & (self._height_m[road] - LIMITS.flat_m < LIMITS.max_grade * run_m)
        return raised & ~road

    def _without_strays(self, raised: np.ndarray) -> np.ndarray:
        """Keeps the pixels that add up to a surface with the others of their beam and range."""
        beams = self._beams[raised]
        first = int(beams.min(initial=self.beam_count))
        cells = (beams - first) * RINGS + self._rings[raised]
        beam_rad = math.tau / self.beam_count
        heights_m = self.depth_m[raised] / self._spread[raised] / (self.camera.fx * self.camera.fy)
        sums_m = np.bincount(cells, heights_m / beam_rad, minlength=5)
        kept = raised.copy()
        kept[raised] = np.convolve(sums_m, np.ones(5), "same")[cells] >= LIMITS.min_surface_m
        return kept

    def _nearest(self, rings: np.ndarray, where: np.ndarray) -> np.ndarray:
        """Returns, for each beam, the least of these pixels' rings, or the last ring."""
        first, last = self._beams_in_view
        marked = np.zeros((last + 1 - first, RINGS), bool)
        chosen = np.flatnonzero(where)
        marked.put((self._beams.take(chosen) - first) * RINGS + rings.take(chosen), True)
        marked[:, -1] = True
        nearest = np.full(self.beam_count, RINGS - 1, np.int16)
        nearest[first : last + 1] = marked.argmax(axis=1)
        return nearest

    @cached_property
    def _beams_in_view(self) -> tuple[int, int]:
        return int(self._beams.min()), int(self._beams.max())

    @cached_property
    def _in_view(self) -> np.ndarray:
        outside = self.result.view.out_of_view(self.result.size)
        return np.ones(self.depth_m.shape, bool) if outside is None else ~outside[self.every]

    @cached_property
    def _level(self) -> tuple[np.ndarray, ...]:
        """The metres ahead and to the left that a metre of depth goes."""
        right, ahead, _ = self.axes.astype(np.float32)
        return self.rays @ ahead, self.rays @ -right

    @cached_property
    def _spread(self) -> np.ndarray:
        """The metres along the ground that a metre of depth goes."""
        return cv2.magnitude(*self._level).clip(min=1e-3)

    @cached_property
    def _beams(self) -> np.ndarray:
        """Beam 0 points straight back."""
        ahead, left = self._level
        turns = cv2.phase(-ahead, -left) / math.tau
        return (turns * self.beam_count + 0.5).astype(np.int32) % self.beam_count

    @cached_property
    def _rings(self) -> np.ndarray:
        return _rings(self.depth_m * self._spread)

    @cached_property
    def _height_m(self) -> np.ndarray:
        return self._height_at(self.depth_m)

    def _height_at(self, depth_m: np.ndarray) -> np.ndarray:
        if self._plane is None:
            return np.full(depth_m.shape, np.nan)
        return self._rise * depth_m + np.float32(self._plane.camera_height_m)


def _rings(ranges_m: np.ndarray) -> np.ndarray:
    """A range that is not known lies in the last ring."""
    steps = np.log(np.maximum(ranges_m, NEAREST_M) / NEAREST_M) / RING_STEP
    return np.fmin(steps, RINGS - 1).astype(np.int16)
