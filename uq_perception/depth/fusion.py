"""Corrects a network's depth by triangulated points, and steadies it by the frame before."""

from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core.depth_field import Sketch, read, to_pixels
from uq_perception.odometry.ego_motion import Points

# The errors of two cells are alike within these reaches: of direction in radians, and of log depth.
REACHES = ((0.09, 0.55), (0.03, 0.2))
PRIOR_POINTS = (2.0, 0.7)  # as many points as this are needed to move a cell halfway, at each reach
SPREAD_SIGMA = 0.06  # of points about the error that they share
OUTLIER_SIGMAS, MIN_SIGMA = 2.5, 0.08
MEMORY = 0.6  # the earlier frame's say, where it shows the same thing
SAME_THING = 0.1, 0.35  # the limits of the gap in log depth that still counts as that


class Residuals(NamedTuple):
    """How N triangulated points differ from a sketch, once both are on the sketch's scale."""

    xy: np.ndarray  # N x 2, on the plane z = 1
    log_depth: np.ndarray  # the sketch's
    error: np.ndarray  # the point's log depth, less that
    sigma: np.ndarray  # of the point
    net_sigma: np.ndarray

    def only(self, keep: np.ndarray) -> "Residuals":
        return Residuals(*(part[keep] for part in self))

    @property
    def misfit(self) -> np.ndarray:
        """Each error in sigmas."""
        return np.abs(self.error) / np.sqrt(self.sigma**2 + self.net_sigma**2 + MIN_SIGMA**2)


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> float:
    order = np.argsort(values)
    total = weights[order].cumsum()
    return float(values[order][np.searchsorted(total, share * total[-1])])


def compare(points: Points, sketch: Sketch) -> tuple[Residuals, float]:
    """Returns the residuals, and the log of the distance driven on the sketch's scale.

    Corners lie on edges and leaves, where the network is poor, so its sure cells count for more.
    """
    places_px = to_pixels(sketch.camera, points.xy)
    log_depth, net_sigma = read(sketch.log_depth, places_px), read(sketch.sigma, places_px)
    gaps = log_depth - points.log_depth
    log_step = weighted_quantile(gaps, 1 / (points.sigma**2 + net_sigma**2))
    return Residuals(points.xy, log_depth, log_step - gaps, points.sigma, net_sigma), log_step


def spread(residuals: Residuals, sketch: Sketch) -> tuple[np.ndarray, np.ndarray]:
    """Hands each error on to still cells of like place and depth, first widely and then closely.

    Returns the h x w correction of log depth, and how well each cell is supported, from 0 to 1.
    A cell takes as much of an error as it is unsure, so the road does not follow a hedge.
    """
    weights = 1 / (1 + (residuals.sigma / SPREAD_SIGMA) ** 2)
    weights /= 1 + (residuals.misfit / OUTLIER_SIGMAS) ** 4
    places_px = to_pixels(sketch.camera, residuals.xy)
    correction = np.zeros_like(sketch.log_depth)
    for reach, prior in zip(REACHES, PRIOR_POINTS, strict=True):
        left = (residuals.error - read(correction, places_px)) / residuals.net_sigma
        sums = _blurred_sums(residuals, np.c_[weights * left, weights], sketch, reach)
        correction += sums[..., 0] / (sums[..., 1] + prior) * sketch.sigma
    support = sums[..., 1] / (sums[..., 1] + prior)
    return correction * sketch.still, support * sketch.still


def _blurred_sums(
    residuals: Residuals, values: np.ndarray, sketch: Sketch, reach: tuple[float, float]
) -> np.ndarray:
    """Sums N x 2 values around each cell, as h x w x 2, in a bilateral grid (Chen et al. 2007)."""
    reach_rad, reach_depth = reach
    corner, far_corner = sketch.rays[0, 0, :2], sketch.rays[-1, -1, :2]
    columns, rows = np.ceil((far_corner - corner) / reach_rad).clip(max=128).astype(int) + 1
    per_rad = np.array([columns - 1, rows - 1], np.float32) / (far_corner - corner)
    nearest = float(sketch.log_depth.min())
    levels = int((sketch.log_depth.max() - nearest) / reach_depth) + 2

    x, y = ((residuals.xy - corner) * per_rad).round().clip(0, (columns - 1, rows - 1)).T
    level = ((residuals.log_depth - nearest) / reach_depth).round().clip(0, levels - 1)
    bins = ((level * rows + y) * columns + x).astype(int)
    sums = [np.bincount(bins, part, levels * rows * columns) for part in values.T]
    grid = np.stack(sums, axis=1).astype(np.float32).reshape(levels, rows, columns, 2)
    for axis in range(3):
        along = grid.swapaxes(0, axis)
        half = along / 2
        along[1:] += half[:-1]
        along[:-1] += half[1:]

    level = (sketch.log_depth - nearest) / reach_depth
    under = np.floor(level)
    places = (sketch.rays[..., :2] - corner) * per_rad
    places[..., 1] += under * rows
    stack = grid.reshape(-1, columns, 2)
    low = read(stack, places)
    places[..., 1] += rows
    return low + (level - under)[..., None] * (read(stack, places) - low)


def steadied(now: Sketch, before: Sketch, motion: np.ndarray) -> np.ndarray:
    """Returns `now`'s log depth, drawn towards what `before` had for the same still things.

    `motion` is the 4 x 4 later camera from the earlier, in metres. A cell whose depth jumps keeps
    its new one, so a thing that appears is not delayed.
    """
    depth_m = np.exp(now.log_depth)
    back = np.linalg.inv(motion)[:3].astype(np.float32)
    then_m = cv2.transform(now.rays * depth_m[..., None], back)
    expected_m = then_m[..., 2].clip(min=0.1)
    places_px = to_pixels(before.camera, then_m[..., :2] / expected_m[..., None])
    gap = read(before.log_depth, places_px) - np.log(expected_m)
    known = cv2.remap(before.still.view(np.uint8), places_px, None, cv2.INTER_NEAREST)
    same = np.exp(-np.square(np.square(gap / (2 * now.sigma).clip(*SAME_THING))))
    return now.log_depth + MEMORY * same * (known & now.still) * gap
