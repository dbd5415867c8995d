"""One frame seen from above, as a laser scan and as an occupancy grid."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.camera import matrix
from uq_perception.geometry.planar_pose import PlanarPose, road_from_camera
from uq_perception.geometry.poses import transformed
from uq_perception.geometry.road import RoadPlane
from uq_perception.pipeline.result import Result
from uq_perception.planning.clouds import OBSTACLE_RANGE_M, Clouds

NEAREST_M = 0.3
CELL_M = 0.2
CELLS = 400  # a side of the grid, whose middle is the frame's origin
_FIRST_M = (0.5 - CELLS / 2) * CELL_M
BASE_FROM_CELL = np.array([[CELL_M, 0, _FIRST_M], [0, CELL_M, _FIRST_M], [0, 0, 0], [0, 0, 1]])
UNKNOWN = -1
OCCUPIED = 50  # per cent
BEAM_RAD = math.radians(0.5)  # unless the pixels are further apart
SURFACE_STEP = 0.05  # of log range
RING_STEP = 0.015
MIN_SURFACE_M = 0.1  # of height, across a whole beam
# How far behind a surface the grid goes on, before it calls the rest hidden. Guessed.
BEHIND_PROBABILITY = 0.9
BEHIND_M = (0.4, 1.5)
BEHIND_SHARE = 0.1
BESIDE_CELLS = 5
CLEAR_M = 20.0  # a beam has no return only if it crosses open road this far away
RINGS_M = NEAREST_M * np.exp(np.arange(0, math.log(50 / NEAREST_M), RING_STEP, dtype=np.float32))


class PlanarScan(NamedTuple):
    """A laser scan from right to left: +inf is clear, -inf too near, NaN unknown (REP 117)."""

    first_rad: float
    step_rad: float
    ranges_m: np.ndarray  # float32

    def points_m(self) -> np.ndarray:
        """Returns the x and y of the returns, as N x 2."""
        beams = np.flatnonzero(np.isfinite(self.ranges_m))
        angles_rad = self.first_rad + self.step_rad * beams
        return self.ranges_m[beams, None] * np.column_stack(
            [np.cos(angles_rad), np.sin(angles_rad)]
        )


class Surfaces(NamedTuple):
    """What stands in the beams around one origin, by beam and then from near to far."""

    beams: np.ndarray  # beam 0 points straight back
    ranges_m: np.ndarray
    sigmas: np.ndarray  # of log range


class TopDownView:
    """Projects one frame's obstacles into a laser scan and an occupancy grid.

    They lie in the vehicle's frame where the camera's place on it is known, or else the road frame.
    """

    def __init__(self, result: Result, clouds: Clouds) -> None:
        self._result = result
        self._clouds = clouds
        self._place = result.view.frame.place or PlanarPose()
        self._standing = clouds.standing()
        pixel_rad = 1 / min(clouds.camera.fx, clouds.camera.fy)
        self._beam_count = round(math.tau / max(BEAM_RAD, 1.05 * pixel_rad))
        self._beam_rad = math.tau / self._beam_count
        plane = result.road.plane or RoadPlane(result.road.up, 0)
        forward = result.view.lens.rotation_matrix[:, 2]
        self.road_from_rectified = road_from_camera(plane.up, forward, plane.camera_height_m)
        self.base_from_rectified = self._place.base_from_road() @ self.road_from_rectified

    @property
    def camera_from_road(self) -> np.ndarray:
        """The road frame's 4 x 4 pose in the optical frame that the image's header names."""
        pose = np.linalg.inv(self.road_from_rectified)
        pose[:3] = self._result.view.lens.rotation_matrix.T @ pose[:3]
        return pose

    @cached_property
    def scan(self) -> PlanarScan | None:
        """The nearest obstacle in each beam. A range also clears, so it needs a trusted frame."""
        if not self._result.trusted:
            return None
        angles_rad = np.arange(self._beam_count) * self._beam_rad - math.pi
        crossed_m = np.arange(CLEAR_M, OBSTACLE_RANGE_M - 1, 1.0)[:, None]
        clear = self._open_road[_cells(crossed_m, angles_rad)].any(axis=0)
        ranges_m = np.where(clear, np.inf, np.nan).astype(np.float32)
        surfaces = self._surfaces(self.base_from_rectified)
        beams, nearest = np.unique(surfaces.beams, return_index=True)
        ranges_m[beams] = surfaces.ranges_m[nearest]
        ranges_m[np.isfinite(ranges_m) & (ranges_m > OBSTACLE_RANGE_M)] = np.nan
        ranges_m[ranges_m < NEAREST_M] = -np.inf
        in_view = self._beams_in_view()
        first_rad = in_view[0] * self._beam_rad - math.pi
        return PlanarScan(float(first_rad), self._beam_rad, ranges_m.take(in_view, mode="wrap"))

    @cached_property
    def occupancy(self) -> np.ndarray:
        """int8 CELLS x CELLS, by y and then x: the chance in per cent that a cell is not free.

        That is the chance that a surface seen in its direction lies at the cell or nearer. A cell
        is under OCCUPIED only where open road was seen.
        """
        if not self._result.faults.image_is_live:
            return np.full((CELLS, CELLS), UNKNOWN, np.int8)
        polar = self._polar_percent()
        percent = polar[_polar_of_cells(self._place, self._beam_count)]
        # Near the camera a cell spans many beams, and a pole may miss its centre.
        beams, rings = np.nonzero(polar >= OCCUPIED)
        order = np.argsort(polar[beams, rings], kind="stable")
        beams, rings = beams[order], rings[order]
        angles_rad = beams * self._beam_rad - math.pi + math.radians(self._place.yaw_deg)
        rows, columns = _cells(RINGS_M[rings], angles_rad, self._place)
        inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < CELLS)
        marked = np.zeros_like(percent)
        marked[rows[inside], columns[inside]] = polar[beams, rings][inside]
        percent = np.maximum(percent, marked)
        # The network blurs an outline, and a body overhangs the road that shows beside it.
        beside = cv2.dilate(percent.view(np.uint8), np.ones((BESIDE_CELLS, BESIDE_CELLS), np.uint8))
        percent = np.maximum(percent, (beside.view(np.int8) - 1) // 2)
        return np.where(self._open_road | (percent >= OCCUPIED), percent, np.int8(UNKNOWN))

    def _surfaces(self, origin_from_rectified: np.ndarray) -> Surfaces:
        """Gathers the obstacles' pixels by beam and range, and leaves out stray ones."""
        standing = self._standing
        x_m, y_m, _ = transformed(standing.points_m, origin_from_rectified).T
        ranges_m = np.hypot(x_m, y_m).clip(min=NEAREST_M / 2)
        beams = np.rint((np.arctan2(y_m, x_m) + math.pi) / self._beam_rad) % self._beam_count
        steps = np.log(2 * ranges_m / NEAREST_M) // SURFACE_STEP
        keys, owners = np.unique(
            (1000 * beams + steps.clip(0, 999)).astype(int), return_inverse=True
        )
        counts = np.bincount(owners)
        range_m, sigma = (np.bincount(owners, one) / counts for one in (ranges_m, standing.sigmas))
        height_m = np.bincount(owners, standing.areas_m2 / ranges_m) / self._beam_rad
        kept = (height_m >= MIN_SURFACE_M) | (np.bincount(owners, standing.anomalous) > 0)
        return Surfaces(keys[kept] // 1000, range_m[kept], sigma[kept])

    def _polar_percent(self) -> np.ndarray:
        """Returns int8 beams x rings around the camera."""
        polar = np.zeros((self._beam_count, len(RINGS_M)), np.int8)
        surfaces = self._surfaces(self.road_from_rectified)
        errors = self._result.prior.intervals
        if not len(surfaces.beams):
            return polar
        range_m, sigma = (one.astype(np.float32)[:, None] for one in surfaces[1:])
        behind_m = range_m * np.expm1(sigma * errors.bounds(2 * BEHIND_PROBABILITY - 1)[1])
        behind_m = behind_m.clip(BEHIND_M[0], np.maximum(BEHIND_M[1], BEHIND_SHARE * range_m))
        far_edges = np.log(RINGS_M) + np.float32(RING_STEP / 2)
        percent = errors.percent_under((far_edges - np.log(range_m)) / sigma.clip(min=1e-3))
        np.maximum(percent, OCCUPIED, out=percent, where=far_edges >= np.log(range_m))
        percent[range_m + behind_m < RINGS_M] = 0
        beams, starts = np.unique(surfaces.beams, return_index=True)
        polar[beams] = np.maximum.reduceat(percent, starts)
        return polar

    @cached_property
    def _open_road(self) -> np.ndarray:
        """Whether each cell, put on the road plane, shows as open road in the picture."""
        rectified_from_cell = (np.linalg.inv(self.base_from_rectified) @ BASE_FROM_CELL)[:3]
        seen = cv2.warpPerspective(
            self._clouds.open_road.view(np.uint8),
            matrix(self._clouds.camera) @ rectified_from_cell,
            (CELLS, CELLS),
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
        )
        per_column, per_row, at_corner = rectified_from_cell[2]
        steps = np.arange(CELLS, dtype=np.float32)
        in_front = per_column * steps > -(per_row * steps[:, None] + at_corner)
        return seen.view(bool) & in_front

    def _beams_in_view(self) -> np.ndarray:
        """Returns the beams that may meet anything in view, in steps that jitter does not move."""
        camera = self._clouds.camera
        rows, columns = self._clouds.open_road.shape
        corners = [[x, y, 1] for x in (0, columns - 1) for y in (0, rows - 1)]
        ahead, left, _ = self.road_from_rectified[:3, :3] @ np.linalg.solve(
            matrix(camera), np.transpose(corners)
        )
        edges_rad = np.arctan2(left, ahead)
        rays_rad = np.linspace(edges_rad.min(), edges_rad.max(), 9)
        view_m = np.array([[NEAREST_M], [OBSTACLE_RANGE_M]]) * np.exp(1j * rays_rad)
        x_m, y_m, yaw_deg = self._place
        bearings_rad = np.angle(view_m + complex(x_m, y_m) * np.exp(-1j * math.radians(yaw_deg)))
        tens = (bearings_rad + math.radians(yaw_deg) + math.pi) / self._beam_rad / 10
        beams = np.arange(10 * math.floor(tens.min()), 10 * math.ceil(tens.max()) + 1)
        return beams[: self._beam_count]


def _cells(
    ranges_m: np.ndarray, angles_rad: np.ndarray, origin: tuple[float, ...] = (0, 0)
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the grid's rows and columns at these ranges and angles from an x and y."""
    x_m = origin[0] + ranges_m * np.cos(angles_rad)
    y_m = origin[1] + ranges_m * np.sin(angles_rad)
    rows, columns = (np.floor(one / CELL_M + CELLS / 2).astype(int) for one in (y_m, x_m))
    return rows, columns


@lru_cache(maxsize=16)
def _polar_of_cells(place: PlanarPose, beam_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the camera's beam and ring that each cell's centre lies in."""
    centres_m = (np.arange(CELLS) + 0.5 - CELLS / 2) * CELL_M
    x_m, y_m = centres_m - place.x_m, centres_m[:, None] - place.y_m
    turns = (np.arctan2(y_m, x_m) - math.radians(place.yaw_deg)) / math.tau + 0.5
    rings = np.log(np.hypot(x_m, y_m).clip(min=NEAREST_M) / NEAREST_M) / RING_STEP
    beams = np.rint(turns * beam_count).astype(int) % beam_count
    return beams, np.rint(rings).astype(int).clip(max=len(RINGS_M) - 1)
