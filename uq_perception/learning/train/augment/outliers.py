"""Outlier exposure: strews a view's road with obstacles, and with flat marks that are none."""

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.core import classes
from uq_perception.learning.train.augment.cutouts import Cutouts
from uq_perception.learning.train.augment.obstacles import (
    draw_barrier,
    draw_obstacle,
    lying_person,
    silhouette,
)
from uq_perception.learning.train.augment.paste import Canvas, Road, Spot, paste_at
from uq_perception.learning.train.augment.photometric import smooth_noise

RANGES_M = (3.0, 55.0)
BARRIER_RANGES_M = (3.0, 24.0)
CHAIN_RANGE_M = 11.0
OBSTACLES = (4, 13)
MARKS = (2, 7)
BARRIER_SHARE = 0.5  # of views
LYING_SHARE = 0.25
TRIES = 12  # for each spot


def paste_outliers(canvas: Canvas, road: Road, cutouts: Cutouts, rng: Generator) -> None:
    """Pastes from far to near. The marks carry the same traces of pasting as the obstacles."""
    for spot in _spots(canvas, road, int(rng.integers(*MARKS)), RANGES_M, rng):
        _paint_mark(canvas, road, spot, rng)
    boards = [
        (spot, draw_obstacle(cutouts, canvas.rgb, road.fy / spot.depth_m, rng))
        for spot in _spots(canvas, road, int(rng.integers(*OBSTACLES)), RANGES_M, rng)
    ]
    barriers = int(rng.random() < BARRIER_SHARE)
    for spot in _spots(canvas, road, barriers, BARRIER_RANGES_M, rng):
        boards.append((spot, draw_barrier(rng, is_near=spot.depth_m < CHAIN_RANGE_M)))
    lying = int(rng.random() < LYING_SHARE and bool(cutouts.get("person")))
    for spot in _spots(canvas, road, lying, BARRIER_RANGES_M, rng):
        boards.append((spot, lying_person(cutouts, rng)))
    for spot, board in sorted(boards, key=lambda pair: -pair[0].depth_m):
        paste_at(canvas, board, road, spot, rng)


def _spots(
    canvas: Canvas, road: Road, count: int, ranges_m: tuple[float, float], rng: Generator
) -> list[Spot]:
    """Draws places on the road, evenly in log range. Below the view, all is taken for road."""
    spots = []
    height, width = canvas.ground.shape
    low, high = np.log(ranges_m)
    for flat_m in np.exp(rng.uniform(low, high, TRIES * count)).tolist():
        row = float(road.row(flat_m))
        columns = np.flatnonzero(canvas.ground[np.clip(round(row), 0, height - 1)] == classes.ROAD)
        if row < 0 or not len(columns) or (row >= height and ranges_m == RANGES_M):
            continue
        column = float(rng.choice(columns))
        if depth_m := canvas.ground_m(round(column), round(row), flat_m):
            spots.append(Spot(min(column + rng.random(), width - 1), row, depth_m))
    return spots[:count]


def _paint_mark(canvas: Canvas, road: Road, spot: Spot, rng: Generator) -> None:
    """Lays a shadow, a repair, a manhole, a puddle or paint flat on the road."""
    kind = rng.choice(["shadow", "repair", "manhole", "puddle", "paint"])
    opacity = silhouette(rng)
    size_m = np.exp(rng.uniform(np.log(0.4), np.log(3.5), 2))
    if kind == "manhole":
        opacity = cv2.circle(np.zeros_like(opacity), (32, 32), 31, (1.0,), -1)
        size_m[:] = rng.uniform(0.4, 0.9)
    elif kind in ("repair", "paint") and rng.random() < 0.6:
        opacity = np.ones_like(opacity)
    if kind == "paint":
        size_m[rng.integers(2)] = rng.uniform(0.1, 0.5)

    near_m, far_m = spot.depth_m + np.array([0, size_m[1]])
    ends_m = np.array([far_m, far_m, near_m, near_m])
    middle_m = (spot.column - canvas.rgb.shape[1] / 2) * spot.depth_m / road.fx
    across_m = middle_m + np.array([-0.5, 0.5, -0.5, 0.5]) * size_m[0]
    rows = road.row(ends_m) + spot.row - road.row(spot.depth_m)
    corners = np.c_[canvas.rgb.shape[1] / 2 + road.fx * across_m / ends_m, rows]
    cover = (
        canvas.projected(opacity[..., None], corners) * (canvas.ground == classes.ROAD)[..., None]
    )

    grain = smooth_noise(rng, canvas.rgb.shape, 120) - 0.5
    under = canvas.rgb.astype(np.float32)
    if kind == "paint":
        over = under.mean() * rng.uniform(1.6, 2.6) * np.array([1, 1, rng.choice([1, 1, 0.4])])
    elif kind == "puddle":
        mirrored = np.clip(2 * road.horizon_row - np.arange(len(under)), 0, len(under) - 1)
        over = rng.uniform(0.5, 0.9) * cv2.blur(under[mirrored.astype(int)], (3, 7))
    else:
        gains = {"shadow": (0.25, 0.6), "repair": (0.55, 1.35), "manhole": (0.35, 1.2)}[kind]
        over = under * rng.uniform(*gains) * (1 + rng.uniform(0, 0.5) * grain)
    canvas.rgb = (under + cover * (over - under)).clip(0, 255).astype(np.uint8)
