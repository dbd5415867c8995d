"""Copy-paste augmentation: stands objects on a view's road, at their true size."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.core import classes
from uq_perception.learning.train.augment.cutouts import Billboard, Cutouts, draw_billboard

NEAR_M = (0.5, 6.0)
FAR_M = (5.0, 45.0)
NEAR_SHARE = 0.35  # of views, which get one object from NEAR_M
TRIES = 9
MAX_GROUND_GAP = 0.2  # of log depth, between a flat road and the truth at an object's foot
MAX_NEARER_SHARE = 0.1  # of the truth that an object covers
NEAREST_CORNER_M = 0.4


class Road(NamedTuple):
    """A flat road as a view shows it. Lengths in pixels are the view's."""

    fx: float
    fy: float
    horizon_row: float
    camera_height_m: float

    def row(self, depth_m: np.ndarray | float, above_m: float = 0.0) -> np.ndarray | float:
        return self.horizon_row + self.fy * (self.camera_height_m - above_m) / depth_m


@dataclass
class Canvas:
    """A view that is being painted on. Every map is H x W."""

    rgb: np.ndarray  # uint8
    depth_m: np.ndarray  # float32; 0 where not measured
    labels: np.ndarray  # uint8 classes
    pasted: np.ndarray  # bool


def paste_objects(canvas: Canvas, road: Road, cutouts: Cutouts, rng: Generator) -> None:
    """Pastes a few objects from far to near, each where the truth shows room for it."""
    low, high = np.log(FAR_M)
    ranges_m = sorted(np.exp(rng.uniform(low, high, TRIES)).tolist(), reverse=True)
    if rng.random() < NEAR_SHARE:
        ranges_m = [*ranges_m[::3], np.exp(rng.uniform(*np.log(NEAR_M)))]
    for range_m in ranges_m:
        column = rng.triangular(0, 0.5, 1) * (canvas.rgb.shape[1] - 1)
        foot_row = float(road.row(range_m))
        if (depth_m := _ground_m(canvas, round(column), round(foot_row), range_m)) is not None:
            board = draw_billboard(cutouts, canvas.rgb, road.fy / depth_m, rng)
            local = road._replace(horizon_row=road.horizon_row + foot_row - road.row(depth_m))
            _paste(canvas, board, local, column, depth_m, rng)


def _ground_m(canvas: Canvas, column: int, row: int, flat_m: float) -> float | None:
    """Returns the ground's depth at a pixel, or None if something else is there."""
    if row >= len(canvas.rgb):
        return flat_m
    if row < 0:
        return None
    window = np.s_[max(0, row - 2) : row + 3, max(0, column - 8) : column + 9]
    if canvas.depth_m[window].any():
        measured_m = float(np.median(canvas.depth_m[window][canvas.depth_m[window] > 0]))
        return measured_m if abs(np.log(measured_m / flat_m)) < MAX_GROUND_GAP else None
    on_ground = canvas.labels[row, column] in (classes.ROAD, classes.ROADSIDE)
    return flat_m if on_ground or flat_m < NEAR_M[1] else None


def _paste(
    canvas: Canvas, board: Billboard, road: Road, column: float, depth_m: float, rng: Generator
) -> None:
    half_m = np.array([-0.5, 0.5]) * board.width_m
    ends_m = depth_m + half_m * np.sin(board.yaw_rad)
    if ends_m.min() < NEAREST_CORNER_M:
        return
    columns = column + road.fx * half_m * np.cos(board.yaw_rad) / ends_m
    rows = np.r_[road.row(ends_m, board.height_m), road.row(ends_m)]
    rgba = _projected(board.rgba, np.c_[np.tile(columns, 2), rows], canvas.rgb.shape)
    covered = rgba[..., 3] > 0.5
    inverse = np.interp(np.arange(covered.shape[1]), columns, 1 / ends_m)  # linear on a plane
    own_m = np.broadcast_to(1 / inverse, covered.shape)
    hidden = covered & (canvas.depth_m > 0)
    if hidden.any() and np.mean(canvas.depth_m[hidden] < 0.9 * own_m[hidden]) > MAX_NEARER_SHARE:
        return
    lit = 1 - rng.uniform(0, 0.7) * _shadow(columns, rows[2:], road.fy / depth_m, covered.shape)
    behind = canvas.rgb * (lit * (1 - rgba[..., 3]))[..., None]
    canvas.rgb = (behind + rgba[..., :3]).clip(0, 255).astype(np.uint8)
    canvas.depth_m[covered] = own_m[covered]
    canvas.labels[covered] = board.label
    canvas.pasted |= covered


def _projected(rgba: np.ndarray, corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Draws a picture, times its opacity, between its top and then its bottom two corners."""
    rgba = np.dstack([rgba[..., :3] * rgba[..., 3:], rgba[..., 3]])
    size = np.minimum(np.ptp(corners, axis=0), rgba.shape[1::-1]).clip(min=1).round()
    rgba = cv2.resize(rgba, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
    own = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size - 0.5
    warp = cv2.getPerspectiveTransform(own.astype(np.float32), corners.astype(np.float32))
    return cv2.warpPerspective(rgba, warp, (shape[1], shape[0]))


def _shadow(
    columns: np.ndarray, rows: np.ndarray, px_per_m: float, shape: tuple[int, ...]
) -> np.ndarray:
    shadow = np.zeros(shape, np.float32)
    start, end = np.c_[columns, rows].round().astype(int).tolist()
    thickness = max(1, round(0.1 * px_per_m))
    cv2.line(shadow, start, end, (1.0,), thickness)
    return cv2.blur(shadow, (thickness, thickness))
