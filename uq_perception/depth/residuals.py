"""How triangulated points differ from the network's depth, and the correction that follows."""

from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.statistics import weighted_quantile
from uq_perception.geometry.camera import to_pixels
from uq_perception.geometry.images import interpolate
from uq_perception.odometry.ego_motion import Points

# All tuned on training drives.
# The errors of two cells are alike within these reaches: of direction in radians, and of log depth.
REACHES = ((0.09, 0.55), (0.03, 0.2))
PRIOR_POINTS = (2.0, 0.7)  # as many points as this are needed to move a cell halfway, at each reach
SPREAD_SIGMA = 0.06  # of points about the error that they share
OUTLIER_SIGMAS = 2.5
MIN_SIGMA = 0.08


class Residuals(NamedTuple):
    """How N triangulated points differ from a depth field, once both are on the field's scale."""

    xy: np.ndarray  # N x 2, on the plane z = 1
    log_depth: np.ndarray  # the field's
    error: np.ndarray  # the point's log depth, less that
    sigma: np.ndarray  # of the point
    net_sigma: np.ndarray

    def only(self, keep: np.ndarray) -> "Residuals":
        return Residuals(*(part[keep] for part in self))

    @property
    def misfit(self) -> np.ndarray:
        """Each error in sigmas."""
        return np.abs(self.error) / np.sqrt(self.sigma**2 + self.net_sigma**2 + MIN_SIGMA**2)


def compare(points: Points, field: DepthField) -> tuple[Residuals, float]:
    """Returns the residuals, and the log of the distance driven on the field's scale.

    Corners lie on edges and leaves, where the network is poor, so its sure cells count for more.
    """
    places_px = to_pixels(field.camera, points.xy)
    log_depth = interpolate(field.log_depth, places_px)
    net_sigma = interpolate(field.error.local, places_px)
    gaps = log_depth - points.log_depth
    log_step = weighted_quantile(gaps, 1 / (points.sigma**2 + net_sigma**2))
    return Residuals(points.xy, log_depth, log_step - gaps, points.sigma, net_sigma), log_step


def propagate_residuals(residuals: Residuals, field: DepthField) -> tuple[np.ndarray, np.ndarray]:
    """Spreads each error to static cells of like place and depth, first widely and then closely.

    Returns the h x w correction of log depth, and how well each cell is supported, from 0 to 1.
    A cell takes as much of an error as it is unsure, so the road does not follow a hedge.
    """
    weights = 1 / (1 + (residuals.sigma / SPREAD_SIGMA) ** 2)
    weights /= 1 + (residuals.misfit / OUTLIER_SIGMAS) ** 4
    places_px = to_pixels(field.camera, residuals.xy)
    correction = np.zeros_like(field.log_depth)
    for reach, prior in zip(REACHES, PRIOR_POINTS, strict=True):
        left = (residuals.error - interpolate(correction, places_px)) / residuals.net_sigma
        sums = _blurred_sums(residuals, np.c_[weights * left, weights], field, reach)
        correction += sums[..., 0] / (sums[..., 1] + prior) * field.error.local
    support = sums[..., 1] / (sums[..., 1] + prior)
    return correction * field.static, support * field.static


def _blurred_sums(
    residuals: Residuals, values: np.ndarray, field: DepthField, reach: tuple[float, float]
) -> np.ndarray:
    """Sums N x 2 values around each cell, as h x w x 2, in a bilateral grid (Chen et al. 2007)."""
    reach_rad, reach_depth = reach
    corner = field.rays[0, 0, :2]
    far_corner = field.rays[-1, -1, :2]
    columns, rows = np.ceil((far_corner - corner) / reach_rad).clip(max=128).astype(int) + 1
    per_rad = np.array([columns - 1, rows - 1], np.float32) / (far_corner - corner)
    nearest = float(field.log_depth.min())
    levels = int((field.log_depth.max() - nearest) / reach_depth) + 2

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

    level = (field.log_depth - nearest) / reach_depth
    under = np.floor(level)
    across = np.tile((field.rays[:1, :, 0] - corner[0]) * per_rad[0], (len(level), 1))
    down = (field.rays[:, :1, 1] - corner[1]) * per_rad[1] + under * int(rows)
    stack = grid.reshape(-1, columns, 2)
    low, high = (interpolate(stack, cv2.merge([across, down + up])) for up in (0, int(rows)))
    return low + cv2.merge([level - under] * 2) * (high - low)
