"""Copy-paste augmentation: stands objects on a view's road, at their true size."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.core import classes
from uq_perception.io.sample import IGNORE
from uq_perception.learning.train.augment.box_targets import IGNORED, Target
from uq_perception.learning.train.augment.cutouts import Billboard, Cutouts, draw_billboard

NEAR_M = (0.5, 6.0)
FAR_M = (5.0, 45.0)
NEAR_SHARE = 0.35  # of views, which get one object from NEAR_M
TRIES = 9
MAX_GROUND_GAP = 0.2  # of log depth, between a flat road and the truth at an object's foot
MAX_NEARER_SHARE = 0.1  # of the truth that an object covers
NEAREST_CORNER_M = 0.4
DAYLIGHT = 90.0  # the mean grey level, from which on a pasted object keeps its own brightness
MAX_BLUR_PX = 0.7


class Road(NamedTuple):
    """A flat road as a view shows it. Lengths in pixels are the view's."""

    fx: float
    fy: float
    horizon_row: float
    camera_height_m: float

    def row(self, depth_m: np.ndarray | float, above_m: float = 0.0) -> np.ndarray | float:
        return self.horizon_row + self.fy * (self.camera_height_m - above_m) / depth_m


class Spot(NamedTuple):
    """A place on the ground. It may lie below the view."""

    column: float
    row: float
    depth_m: float


@dataclass
class Canvas:
    """A view that is being painted on. Every map is H x W."""

    rgb: np.ndarray  # uint8
    depth_m: np.ndarray  # float32; 0 where not measured
    labels: np.ndarray  # uint8 classes
    ground: np.ndarray  # uint8 classes before any pasting; guessed, where there are no labels
    targets: list[Target] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.pasted = np.zeros(self.labels.shape, bool)
        self.obstacles = np.zeros(self.labels.shape, np.uint8)  # 0, 1 or IGNORE

    def ground_m(self, column: int, row: int, flat_m: float) -> float | None:
        """Returns the ground's depth at a pixel, or None if something else is there."""
        if row >= len(self.rgb):
            return flat_m
        if row < 0:
            return None
        window_m = self.depth_m[max(0, row - 2) : row + 3, max(0, column - 8) : column + 9]
        if window_m.any():
            measured_m = float(np.median(window_m[window_m > 0]))
            return measured_m if abs(np.log(measured_m / flat_m)) < MAX_GROUND_GAP else None
        return flat_m if self.ground[row, column] in classes.GROUND or flat_m < NEAR_M[1] else None

    def projected(self, picture: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Draws a float32 h x w x C picture between its top and then its bottom two corners."""
        size = np.minimum(np.ptp(corners, axis=0), picture.shape[1::-1]).clip(min=1).round()
        small = cv2.resize(picture, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
        own = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size - 0.5
        warp = cv2.getPerspectiveTransform(own.astype(np.float32), corners.astype(np.float32))
        return np.atleast_3d(cv2.warpPerspective(small, warp, self.rgb.shape[1::-1]))


def paste_objects(canvas: Canvas, road: Road, cutouts: Cutouts, rng: Generator) -> None:
    """Pastes a few objects from far to near, each where the truth shows room for it."""
    low, high = np.log(FAR_M)
    ranges_m = sorted(np.exp(rng.uniform(low, high, TRIES)).tolist(), reverse=True)
    if rng.random() < NEAR_SHARE:
        ranges_m = [*ranges_m[::3], np.exp(rng.uniform(*np.log(NEAR_M)))]
    for range_m in ranges_m:
        column = rng.triangular(0, 0.5, 1) * (canvas.rgb.shape[1] - 1)
        row = float(road.row(range_m))
        if (depth_m := canvas.ground_m(round(column), round(row), range_m)) is not None:
            board = draw_billboard(cutouts, canvas.rgb, road.fy / depth_m, rng)
            paste_at(canvas, board, road, Spot(column, row, depth_m), rng)


def paste_at(canvas: Canvas, board: Billboard, road: Road, spot: Spot, rng: Generator) -> None:
    """Stands a picture on a spot, with all its truth, unless something nearer is in the way."""
    road = road._replace(horizon_row=road.horizon_row + spot.row - road.row(spot.depth_m))
    half_m = np.array([-0.5, 0.5]) * board.width_m
    ends_m = spot.depth_m + half_m * np.sin(board.yaw_rad)
    if ends_m.min() < NEAREST_CORNER_M:
        return
    columns = spot.column + road.fx * half_m * np.cos(board.yaw_rad) / ends_m
    rows = np.r_[road.row(ends_m, board.height_m), road.row(ends_m)]
    rgba = canvas.projected(_lit(board.rgba, canvas.rgb), np.c_[np.tile(columns, 2), rows])
    covered = rgba[..., 3] > 0.5
    inverse = np.interp(np.arange(covered.shape[1]), columns, 1 / ends_m)  # linear on a plane
    own_m = np.broadcast_to(1 / inverse, covered.shape)
    hidden = covered & (canvas.depth_m > 0)
    if hidden.any() and np.mean(canvas.depth_m[hidden] < 0.9 * own_m[hidden]) > MAX_NEARER_SHARE:
        return
    if not covered.any():
        return

    darkness = max(0, rng.uniform(-0.3, 0.7))
    lit = 1 - darkness * _shadow(columns, rows[2:], road.fy / spot.depth_m, covered.shape)
    rgba = cv2.GaussianBlur(rgba, (3, 3), rng.uniform(0.2, MAX_BLUR_PX))
    behind = canvas.rgb * (lit * (1 - rgba[..., 3]))[..., None]
    canvas.rgb = (behind + rgba[..., :3]).clip(0, 255).astype(np.uint8)
    canvas.depth_m[covered] = own_m[covered]
    canvas.labels[covered] = board.label
    canvas.pasted |= covered
    is_known = board.label in (classes.VEHICLE, classes.PERSON)
    canvas.obstacles[covered] = 1 if board.is_obstacle else 0 if is_known else IGNORE
    _hide_targets(canvas, covered)
    if is_known:
        logs = np.log([spot.depth_m / road.fy, ends_m.min() / spot.depth_m])
        target = Target(board.label, columns[0], rows.min(), columns[1], rows.max(), *logs)
        canvas.targets.append(target._replace(log_height=math.log(board.height_m)))


def _lit(rgba: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """Returns a picture times its opacity, and dimmed in a dark scene."""
    light = min(1, 0.25 + 0.75 * scene.mean() / DAYLIGHT)
    return np.dstack([light * rgba[..., :3] * rgba[..., 3:], rgba[..., 3]]).astype(np.float32)


def _hide_targets(canvas: Canvas, covered: np.ndarray) -> None:
    """Stops asking for the vehicles and people that are now mostly hidden."""
    for number, target in enumerate(canvas.targets):
        left, top, right, bottom = (max(0, round(edge)) for edge in target[1:5])
        if (window := covered[top : bottom + 1, left : right + 1]).size and window.mean() > 0.6:
            canvas.targets[number] = target._replace(kind=IGNORED)


def _shadow(
    columns: np.ndarray, rows: np.ndarray, px_per_m: float, shape: tuple[int, ...]
) -> np.ndarray:
    shadow = np.zeros(shape, np.float32)
    start, end = np.c_[columns, rows].round().astype(int).tolist()
    thickness = max(1, round(0.1 * px_per_m))
    cv2.line(shadow, start, end, (1.0,), thickness)
    return cv2.blur(shadow, (thickness, thickness))
