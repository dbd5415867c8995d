"""Signed distance fields for the objects in the rendered street, and their sphere tracing.

Points are 3 x N, in metres from the middle of an object's foot: x to the right, y up and z ahead.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MAX_STEPS = 22
TOUCH_M = 0.015
SUN = np.array([-0.45, 0.8, -0.4], np.float32)
SKY_RGB = (200, 215, 235)
LEAF_RGB = (62, 84, 40)
_NOISE = np.pad(np.random.default_rng(0).normal(size=(32,) * 3), (0, 1), "wrap").astype(np.float32)
_CORNERS = sliding_window_view(_NOISE, (2, 2, 2)).reshape(-1, 8).T.copy()  # of each of its cells


class Solid(ABC):
    size_m: tuple[float, float, float]  # the width, height and length of a box around it
    shadow = 0.0  # the share of light that it takes from the ground under it

    @abstractmethod
    def distance_m(self, points: np.ndarray) -> np.ndarray:
        """Returns how far outside it each point lies."""

    @abstractmethod
    def rgb(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Returns the N x 3 colour of points on it, before lighting."""

    def trace(self, eye: np.ndarray, rays: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, ...]:
        """Follows 3 x N rays on from the depth `start`. Gives the hits, their depth and colour."""
        depth_m = start.astype(np.float32)
        lengths = np.linalg.norm(rays, axis=0)
        eye = eye.astype(np.float32)[:, None]
        hit = np.zeros(len(depth_m), bool)
        active = np.arange(len(depth_m))
        for _ in range(MAX_STEPS):
            gap_m = self.distance_m(eye + rays.take(active, axis=1) * depth_m[active])
            depth_m[active] += gap_m / lengths[active]
            hit[active] = gap_m < 4 * TOUCH_M
            active = active[(gap_m > TOUCH_M) & (gap_m < max(self.size_m))]
        points = eye + rays.compress(hit, axis=1) * depth_m[hit]
        steps = TOUCH_M * np.eye(3, dtype=np.float32)[..., None]
        normals = np.array([self.distance_m(points + s) for s in steps]) - self.distance_m(points)
        normals /= np.linalg.norm(normals, axis=0) + 1e-9
        light = 0.55 + 0.55 * (SUN @ normals).clip(min=0)
        return hit, depth_m[hit], self.rgb(points, normals) * light[:, None]


def noise(points: np.ndarray, size_m: float) -> np.ndarray:
    """Returns value noise: smooth, random and of about unit size, with blobs of `size_m`."""
    cells = np.floor(scaled := points / size_m)
    x, y, z = cells.astype(np.int32) & 31
    values = _CORNERS.take((x * 32 + y) * 32 + z, axis=1)
    for share in scaled - cells:  # trilinear, as SciPy's is several times slower
        low, high = np.split(values, 2)
        values = low + share * (high - low)
    return values[0]


def _block(offsets: Sequence[np.ndarray], half_m: Sequence[float], radius_m: float) -> np.ndarray:
    over = np.array([np.abs(o) - h + radius_m for o, h in zip(offsets, half_m, strict=True)])
    return np.linalg.norm(over.clip(min=0), axis=0) + over.max(axis=0).clip(max=0) - radius_m


def _painted(base: np.ndarray, *parts: tuple[np.ndarray, Sequence[float]]) -> np.ndarray:
    for where, rgb in parts:
        base[where] = rgb
    return base


@dataclass(frozen=True)
class Sedan(Solid):
    paint: Sequence[float]
    shadow = 0.8
    size_m = (1.84, 1.5, 4.3)

    def distance_m(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points
        body = _block((x, y - 0.6, z), (0.88, 0.37, 2.1), 0.2)
        rise = (y - 0.9).clip(min=0)
        leaning = np.abs(x) + 0.3 * rise, y - 1.05, np.abs(z + 0.45) + 0.9 * rise
        cabin = 0.8 * _block(leaning, (0.84, 0.42, 1.58), 0.16)
        wheels = np.maximum(self._from_axle_m(points) - 0.32, np.abs(np.abs(x) - 0.78) - 0.12)
        return np.minimum(np.minimum(body, cabin), wheels)

    @staticmethod
    def _from_axle_m(points: np.ndarray) -> np.ndarray:
        return np.hypot(points[1] - 0.32, np.abs(points[2]) - 1.33)

    def rgb(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        x, y, z = points
        axle_m = self._from_axle_m(points)
        out = np.abs(x)
        rear = z < -1.75
        side = np.abs(normals[0]) > 0.8
        sheen = (0.45 * normals[1].clip(min=0) + 0.07 * noise(points, 0.35) + 0.08)[:, None]
        pane = (y > 1.0) & (y < 1.37) & np.where(side, np.abs(z + 0.4) > 0.05, out < 0.6)
        base = np.where(pane[:, None], (12, 16, 20), self.paint)
        return _painted(
            base + sheen * (1 - 0.6 * pane[:, None]) * (SKY_RGB - base),
            (y < 0.42, (28, 28, 30)),
            (rear & (np.abs(y - 0.55) < 0.012), (25, 25, 25)),
            (rear & (out > 0.52) & (np.abs(y - 0.82) < 0.08), (170, 22, 22)),
            (rear & (out < 0.26) & (np.abs(y - 0.68) < 0.06), (245, 245, 240)),
            (rear & (out < 0.22) & (np.abs(y - 0.68) < 0.03) & (x % 0.07 < 0.035), (60, 60, 60)),
            ((axle_m < 0.39) & (out > 0.6), (18, 18, 18)),
            ((axle_m < 0.2) & (out > 0.85), (175, 175, 180)),
        )


@dataclass(frozen=True)
class Tree(Solid):
    seed: int
    size_m = (5.4, 7.6, 5.4)

    def distance_m(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points
        own = points + 7 * self.seed
        ball = np.sqrt(x**2 + (y - 4.9) ** 2 + z**2) - 2
        crown = ball + 0.4 * noise(own, 0.9) + 0.16 * noise(own, 0.25)
        return np.minimum(0.8 * crown, np.maximum(np.hypot(x, z) - 0.16, y - 4))

    def rgb(self, points: np.ndarray, _: np.ndarray) -> np.ndarray:
        leaves = np.hypot(points[0], points[2]) > 0.25
        dapple = np.exp(0.55 * noise(points, 0.11) + 0.3 * noise(points, 0.5))
        return np.where(leaves[:, None], LEAF_RGB, (70, 58, 46)) * dapple[:, None]


@dataclass(frozen=True)
class House(Solid):
    wall: Sequence[float]
    size_m: tuple[float, float, float]

    def distance_m(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points
        half_m = np.divide(self.size_m, 2).tolist()
        return _block((x, y - half_m[1], z), half_m, 0)

    def rgb(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        x, y, z = points
        along_m = np.asarray(np.where(np.abs(normals[0]) > 0.5, z, x), points.dtype)
        across_m = np.abs(along_m % 2.4 - 1.2)
        up_m = np.abs(y % 2.9 - 1.75)
        pane = (across_m > 0.04) & (across_m < 0.42) & (up_m < 0.6) & (np.abs(up_m - 0.2) > 0.025)
        painted = _painted(
            np.outer(1 - 0.14 * (y % 0.3 < 0.05), self.wall),
            (y < 0.7, (125, 120, 112)),
            ((across_m < 0.8) & (up_m < 0.66), (70, 85, 70)),
            ((across_m < 0.52) & (up_m < 0.72), (240, 238, 232)),
            (pane, (45, 55, 66)),
            (y > self.size_m[1] - 0.5, (110, 62, 50)),
        )
        return painted * (1 + 0.04 * noise(points, 0.8) + 0.05 * noise(points, 0.12))[:, None]


class Hedge(Solid):
    shadow = 0.5
    size_m = (1.6, 1.7, 9.0)

    def distance_m(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points
        return _block((x, y - 0.5, z), (0.55, 0.8, 4.2), 0.4) + 0.1 * noise(points, 0.3)

    def rgb(self, points: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.outer(np.exp(0.5 * noise(points, 0.08)), LEAF_RGB)


class Calf(Solid):
    """A calf, side on, for which the model has no class."""

    shadow = 0.4
    size_m = (1.7, 1.2, 0.7)

    def distance_m(self, points: np.ndarray) -> np.ndarray:
        x, y, z = points
        parts = (
            _block((x + 0.15, y - 0.66, z), (0.58, 0.27, 0.27), 0.25),
            _block((x - 0.56, y - 0.92, z), (0.24, 0.17, 0.15), 0.14),
            _block((np.abs(x + 0.15) - 0.36, y - 0.25, np.abs(z) - 0.14), (0.08, 0.27, 0.07), 0.06),
        )
        return np.min(parts, axis=0)

    def rgb(self, points: np.ndarray, _: np.ndarray) -> np.ndarray:
        fur = 1 + 0.2 * noise(points, 0.03)[:, None]
        return fur * np.where(noise(points, 0.13)[:, None] > 0.1, (30, 22, 18), (250, 245, 235))
