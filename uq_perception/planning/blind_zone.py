"""Remembers the low obstacles that have passed under the picture's edge.

A camera sees no road right in front of the vehicle. A planner that clears its map along the rays
to free road would forget a crate there. One that does not would never forget a person who has left.
"""

from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.camera import to_pixels
from uq_perception.planning.ground import Ground

# All guessed.
CELL_M = 0.1
SAME_THING_M = 0.5  # cells this near to a high one are its feet
MARGIN_RAD = 0.05  # above the picture's edge, in which the network may miss a sliver
DOUBT_S = 0.35  # for which a thing that should show, and does not, may be only missed
MAX_GAP_S = 2.0  # between frames, over which a vehicle that moves cannot be followed
REACH_M = 12.0
SIDE = 2 * round(REACH_M / CELL_M) + 2  # in cells, of a grid around the camera
HEIGHT_SHARES = (0.25, 0.5, 0.75, 1.0)  # at which a column gets a point


class Columns(NamedTuple):
    """N cells of the ground on which something stands."""

    places_m: np.ndarray  # N x 2, as `OwnMotion` has them
    tops_m: np.ndarray  # above the road
    sigmas: np.ndarray  # of log range
    seen_s: np.ndarray
    doubted_s: np.ndarray  # for how long it should have shown since

    def only(self, keep: np.ndarray) -> "Columns":
        return Columns(*(part[keep] for part in self))


class Remembered(NamedTuple):
    points_m: np.ndarray = np.zeros((0, 3))  # in the rectified camera's frame
    sigmas: np.ndarray = np.zeros(0)  # of their log range


NO_COLUMNS = Columns(np.zeros((0, 2)), *np.zeros((4, 0)))


class BlindZone:
    """Belongs to one camera. What is high enough to show is never remembered, as it may leave."""

    def __init__(self) -> None:
        self._columns = NO_COLUMNS
        self._time_s = 0.0

    def update(self, ground: Ground) -> Remembered:
        """Takes the next frame, and returns what lies where that frame cannot show it."""
        result = ground.result
        time_s = result.view.frame.time_s
        seconds = time_s - self._time_s
        self._time_s = time_s
        velocity_m_s = result.own_motion.velocity_m_s
        stands = velocity_m_s is not None and not velocity_m_s.any()
        if seconds < 0 or (seconds > MAX_GAP_S and not stands):
            self._columns = NO_COLUMNS
        columns = _moved(self._columns, ground, seconds)
        in_front, should_show, is_bare = _judge(columns, ground)
        columns = columns._replace(doubted_s=columns.doubted_s + seconds * (should_show | is_bare))
        kept = in_front & (columns.doubted_s < DOUBT_S)
        kept &= time_s - columns.seen_s < result.settings.blind_zone_memory
        hidden = columns.only(kept & ~should_show & ~is_bare)
        self._columns = columns.only(kept)
        if result.trusted:
            joined = map(np.concatenate, zip(_standing(ground, time_s), self._columns, strict=True))
            columns = Columns(*joined)
            self._columns = columns.only(_firsts(columns.places_m))
        points_m = [_points_m(hidden, share * hidden.tops_m, ground) for share in HEIGHT_SHARES]
        return Remembered(np.concatenate(points_m), np.tile(hidden.sigmas, len(HEIGHT_SHARES)))


def _moved(columns: Columns, ground: Ground, seconds: float) -> Columns:
    """Follows the camera's motion. Where nothing tells that, it is taken to stand."""
    own = ground.result.own_motion
    places_m = columns.places_m @ own.turned(seconds).T
    if own.velocity_m_s is not None:
        places_m = places_m - own.velocity_m_s * seconds
    return columns._replace(places_m=places_m)


def _judge(columns: Columns, ground: Ground) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Says of each column whether a ray may cross it, its top should show, and its foot is free."""
    rows, width = ground.depth_m.shape
    distances_m = np.hypot(*columns.places_m.T)

    def cells(heights_m: np.ndarray | float) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        points_m = _points_m(columns, heights_m, ground)
        xy = points_m[:, :2] / points_m[:, 2:].clip(min=1e-3)
        x, y = to_pixels(ground.camera, xy).round().astype(int).T
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < rows)
        return inside, (y * inside, x * inside)

    inside, top = cells(columns.tops_m - MARGIN_RAD * distances_m)
    should_show = inside & ~np.isnan(ground.depth_m[top]) & ground.result.trusted
    inside, foot = cells(0.0)
    in_front = ground.is_in_view(columns.places_m) & (distances_m < REACH_M)
    return in_front, should_show, inside & ground.free[foot]


def _points_m(columns: Columns, heights_m: np.ndarray | float, ground: Ground) -> np.ndarray:
    rises_m = np.broadcast_to(heights_m - ground.camera_height_m, len(columns.tops_m))
    return np.asarray(np.column_stack([columns.places_m, rises_m]) @ ground.axes)


def _standing(ground: Ground, time_s: float) -> Columns:
    """Returns the frame's near obstacles that are lower than the camera."""
    near = np.flatnonzero(ground.obstacle & (ground.depth_m < REACH_M))
    depth_m = ground.depth_m.take(near)
    rays = ground.rays.reshape(-1, 3).take(near, axis=0)
    level_m = ground.axes.astype(np.float32) @ rays.T * depth_m
    downwards = np.argsort((-100 * level_m[2]).astype(np.int16), kind="stable")  # a radix sort
    highest = downwards[_firsts(level_m[:2].take(downwards, axis=1).T)]
    columns = Columns(
        places_m=level_m[:2, highest].T,
        tops_m=level_m[2, highest] + ground.camera_height_m,
        sigmas=ground.sigma_m.take(near[highest]) / depth_m[highest],
        seen_s=np.full(len(highest), time_s),
        doubted_s=np.zeros(len(highest)),
    )
    columns = columns._replace(tops_m=_highest_around(columns))
    return columns.only(columns.tops_m < ground.camera_height_m)


def _cells(places_m: np.ndarray) -> np.ndarray:
    return (places_m.clip(-REACH_M, REACH_M) / CELL_M + SIDE // 2).astype(int)


def _firsts(places_m: np.ndarray) -> np.ndarray:
    """Returns the index of the first of N x 2 places in each cell."""
    rows, across = _cells(places_m).T
    first = np.full(SIDE * SIDE, -1, np.int32)
    first[(rows * SIDE + across)[::-1]] = np.arange(len(rows))[::-1]  # the last one written stays
    return first[first >= 0]


def _highest_around(columns: Columns) -> np.ndarray:
    cells = tuple(_cells(columns.places_m).T)
    tops_m = np.zeros((SIDE, SIDE), np.float32)
    tops_m[cells] = columns.tops_m
    window = 2 * round(SAME_THING_M / CELL_M) + 1
    return np.asarray(cv2.dilate(tops_m, np.ones((window, window), np.uint8))[cells])
