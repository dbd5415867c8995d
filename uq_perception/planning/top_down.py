"""One frame seen from above, as a laser scan and as an occupancy grid."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.camera import matrix
from uq_perception.geometry.planar_pose import PlanarPose
from uq_perception.geometry.poses import transformed
from uq_perception.pipeline.result import Result
from uq_perception.planning.clouds import Clouds

NEAREST_M = 0.3
CELL_M = 0.2
CELLS = 400  # a side of the grid, whose middle is the frame's origin
_FIRST_M = (0.5 - CELLS / 2) * CELL_M
BASE_FROM_CELL = np.array([[CELL_M, 0, _FIRST_M], [0, CELL_M, _FIRST_M], [0, 0, 0], [0, 0, 1]])
UNKNOWN = -1
OCCUPIED = 50  # per cent
SURFACE_STEP = 0.05  # of log range
SURFACE_STEPS = 140
RING_STEP = 0.015
# How far behind a surface the grid goes on, before it calls the rest hidden. Guessed.
BEHIND_PROBABILITY = 0.9
BEHIND_M = (0.4, 1.5)
BEHIND_SHARE = 0.1
BESIDE_CELLS = 5
CLEAR_M = 20.0  # a beam has no return only if it crosses free road this far away
CLEAR_SHARE = 0.8  # or at this share of a shorter `obstacle_range`
RINGS_M = NEAREST_M * np.exp(np.arange(0, math.log(60 / NEAREST_M), RING_STEP, dtype=np.float32))
PHASES = 8  # the steps within a ring at which a surface may lie
SIGMAS = np.geomspace(0.002, 2, 128)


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
        self._ground = ground = clouds.ground
        self._clouds = clouds
        self._place = result.view.frame.place or PlanarPose()
        self._beam_count = ground.beam_count
        self._beam_rad = math.tau / self._beam_count
        self.road_from_rectified = ground.road_from_rectified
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
        range_m = self._ground.range_m
        crossed_m = np.arange(min(CLEAR_M, CLEAR_SHARE * range_m), -_FIRST_M - 1, 1.0)[:, None]
        clear = self._free[_cells(crossed_m, angles_rad)].any(axis=0)
        ranges_m = np.where(clear, np.inf, np.nan).astype(np.float32)
        surfaces = self._around_camera
        if self._place != PlanarPose():
            surfaces = self._surfaces(self.base_from_rectified)
        beams, nearest = np.unique(surfaces.beams, return_index=True)
        ranges_m[beams] = surfaces.ranges_m[nearest]
        self._end_at_unanswered(ranges_m)
        ranges_m[np.isfinite(ranges_m) & (ranges_m > range_m)] = np.nan
        ranges_m[ranges_m < NEAREST_M] = -np.inf
        in_view = self._beams_in_view()
        first_rad = in_view[0] * self._beam_rad - math.pi
        return PlanarScan(float(first_rad), self._beam_rad, ranges_m.take(in_view, mode="wrap"))

    @cached_property
    def occupancy(self) -> np.ndarray:
        """int8 CELLS x CELLS, by y and then x: the chance in per cent that a cell is not free.

        That is the chance that a surface seen in its direction lies at the cell or nearer. A cell
        is under OCCUPIED only where free road was seen.
        """
        if not self._result.faults.image_is_live:
            return np.full((CELLS, CELLS), UNKNOWN, np.int8)
        polar = self._polar_percent()
        percent = polar.take(_polar_of_cells(self._place, self._beam_count))
        # Near the camera a cell spans many beams, and a pole may miss its centre.
        beams, rings = np.divmod(np.flatnonzero(polar >= OCCUPIED), len(RINGS_M))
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
        return np.where(self._free | (percent >= OCCUPIED), percent, np.int8(UNKNOWN))

    def _end_at_unanswered(self, ranges_m: np.ndarray) -> None:
        """Makes each beam unknown, in place, that meets unanswered ground before its range."""
        ground = self._ground
        if (where := ground.unanswered).any():
            points_m = ground.rays[where] * ground.ground_depth_m[where, None]
            beams, ends_m = self._polar(points_m, self.base_from_rectified)
            ranges_m[beams[ends_m < ranges_m[beams]]] = np.nan

    def _polar(
        self, points_m: np.ndarray, origin_from_rectified: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the beams and the ranges of N x 3 points."""
        x_m, y_m, _ = transformed(points_m, origin_from_rectified).T
        beams = np.rint((np.arctan2(y_m, x_m) + math.pi) / self._beam_rad).astype(int)
        return beams % self._beam_count, np.sqrt(x_m * x_m + y_m * y_m).clip(min=NEAREST_M / 2)

    def _surfaces(self, origin_from_rectified: np.ndarray) -> Surfaces:
        """Gathers the obstacles' pixels by beam and range."""
        points_m, sigmas = self._obstacles
        beams, ranges_m = self._polar(points_m, origin_from_rectified)
        steps = (np.log(2 * ranges_m / NEAREST_M) / SURFACE_STEP).astype(int)
        cells = beams * SURFACE_STEPS + steps.clip(0, SURFACE_STEPS - 1)
        counts = np.bincount(cells)
        held = np.flatnonzero(counts)
        means = (np.bincount(cells, one)[held] / counts[held] for one in (ranges_m, sigmas))
        return Surfaces(held // SURFACE_STEPS, *means)

    @cached_property
    def _around_camera(self) -> Surfaces:
        return self._surfaces(self.road_from_rectified)

    @cached_property
    def _obstacles(self) -> tuple[np.ndarray, np.ndarray]:
        """The N x 3 points in the rectified camera's frame, and the sigmas of their log depth."""
        ground = self._ground
        chosen = np.flatnonzero(ground.obstacle)
        depth_m = ground.depth_m.take(chosen)
        points_m = ground.rays.reshape(-1, 3).take(chosen, axis=0) * depth_m[:, None]
        sigmas = ground.sigma_m.take(chosen) / depth_m
        remembered = self._clouds.remembered
        points_m = np.vstack([points_m, remembered.points_m.astype(np.float32)])
        return points_m, np.append(sigmas, remembered.sigmas)

    def _polar_percent(self) -> np.ndarray:
        """Returns int8 beams x rings around the camera."""
        polar = np.zeros((self._beam_count, len(RINGS_M)), np.int8)
        surfaces = self._around_camera
        errors = self._result.prior.intervals
        if not len(surfaces.beams):
            return polar
        range_m = surfaces.ranges_m
        behind_m = range_m * np.expm1(
            surfaces.sigmas * errors.bounds(2 * BEHIND_PROBABILITY - 1)[1]
        )
        behind_m = behind_m.clip(BEHIND_M[0], np.maximum(BEHIND_M[1], BEHIND_SHARE * range_m))
        profiles = _profiles(tuple(errors.quantiles), tuple(errors.probabilities))
        places = np.log(range_m / NEAREST_M) / RING_STEP * PHASES
        rings, phases = np.divmod(
            places.round().clip(0, PHASES * len(RINGS_M) - 1).astype(int), PHASES
        )
        sigmas = np.searchsorted(SIGMAS, surfaces.sigmas).clip(max=len(SIGMAS) - 1)
        percent = profiles[sigmas, phases, len(RINGS_M) - rings]
        shown = np.searchsorted(RINGS_M, range_m + behind_m, "right").astype(np.int16)
        percent *= np.arange(len(RINGS_M), dtype=np.int16) < shown[:, None]
        # Each beam's first surface, then its second, and so on: `reduceat` is slow along rows.
        places = np.arange(len(percent)) - np.searchsorted(surfaces.beams, surfaces.beams)
        for place in range(places.max() + 1):
            chosen = np.flatnonzero(places == place)
            beams = surfaces.beams[chosen]
            polar[beams] = np.maximum(polar[beams], percent[chosen])
        return polar

    @cached_property
    def _free(self) -> np.ndarray:
        """Whether each cell, put on the road plane, shows as free road in the picture."""
        rectified_from_cell = (np.linalg.inv(self.base_from_rectified) @ BASE_FROM_CELL)[:3]
        seen = cv2.warpPerspective(
            self._ground.free.view(np.uint8),
            matrix(self._ground.camera) @ rectified_from_cell,
            (CELLS, CELLS),
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
        )
        per_column, per_row, at_corner = rectified_from_cell[2]
        steps = np.arange(CELLS, dtype=np.float32)
        in_front = per_column * steps > -(per_row * steps[:, None] + at_corner)
        return seen.view(bool) & in_front

    def _beams_in_view(self) -> np.ndarray:
        """Returns the beams that may meet anything in view, in steps that jitter does not move."""
        camera = self._ground.camera
        rows, columns = self._ground.free.shape
        corners = [[x, y, 1] for x in (0, columns - 1) for y in (0, rows - 1)]
        ahead, left, _ = self.road_from_rectified[:3, :3] @ np.linalg.solve(
            matrix(camera), np.transpose(corners)
        )
        edges_rad = np.arctan2(left, ahead)
        rays_rad = np.linspace(edges_rad.min(), edges_rad.max(), 9)
        view_m = np.array([[NEAREST_M], [self._ground.range_m]]) * np.exp(1j * rays_rad)
        x_m, y_m, yaw_deg = self._place
        bearings_rad = np.angle(view_m + complex(x_m, y_m) * np.exp(-1j * math.radians(yaw_deg)))
        tens = (bearings_rad + math.radians(yaw_deg) + math.pi) / self._beam_rad / 10
        beams = np.arange(10 * math.floor(tens.min()), 10 * math.ceil(tens.max()) + 1)
        return beams[: self._beam_count]


@lru_cache(maxsize=4)
def _profiles(quantiles: tuple[float, ...], probabilities: tuple[float, ...]) -> np.ndarray:
    """Returns the int8 chance, in per cent, that a surface lies within each ring's far edge.

    Its axes are the surface's sigma, its phase, the count of rings less its own, and the ring.
    """
    count = len(RINGS_M)
    beyond = RING_STEP * (np.arange(-count, count) + 0.5 - np.arange(PHASES)[:, None] / PHASES)
    percent = 100 * np.interp(beyond / SIGMAS[:, None, None], quantiles, probabilities)
    percent = np.where(beyond >= 0, percent.clip(min=OCCUPIED), percent).round().astype(np.int8)
    return np.lib.stride_tricks.sliding_window_view(percent, count, axis=2)


def _cells(
    ranges_m: np.ndarray, angles_rad: np.ndarray, origin: tuple[float, ...] = (0, 0)
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the grid's rows and columns at these ranges and angles from an x and y."""
    x_m = origin[0] + ranges_m * np.cos(angles_rad)
    y_m = origin[1] + ranges_m * np.sin(angles_rad)
    rows, columns = (np.floor(one / CELL_M + CELLS / 2).astype(int) for one in (y_m, x_m))
    return rows, columns


@lru_cache(maxsize=16)
def _polar_of_cells(place: PlanarPose, beam_count: int) -> np.ndarray:
    """Returns the flat index of the camera's beam and ring that each cell's centre lies in."""
    centres_m = (np.arange(CELLS) + 0.5 - CELLS / 2) * CELL_M
    x_m, y_m = centres_m - place.x_m, centres_m[:, None] - place.y_m
    turns = (np.arctan2(y_m, x_m) - math.radians(place.yaw_deg)) / math.tau + 0.5
    rings = np.log(np.hypot(x_m, y_m).clip(min=NEAREST_M) / NEAREST_M) / RING_STEP
    beams = np.rint(turns * beam_count).astype(int) % beam_count
    return beams * len(RINGS_M) + np.rint(rings).astype(int).clip(max=len(RINGS_M) - 1)
