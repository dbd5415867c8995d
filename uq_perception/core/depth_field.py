"""A frame's depth and its error budget, which every correction takes and returns."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from uq_perception.geometry.camera import Camera, Size, pixel_rays, resized, to_pixels
from uq_perception.geometry.images import image_size, resize_map, size_with

MAX_COARSE_CELLS = 16_000  # our own networks' grids are within this
NEAR_M = 0.1
FAR_M = 200.0


@dataclass(frozen=True, eq=False)
class ErrorBudget:
    """Three standard deviations of log depth, which add in quadrature.

    `depth.uncertainty` says what each is made of.
    """

    local: np.ndarray  # float32 h x w: the network's own error
    camera: np.ndarray  # float32 h x w: what an unfamiliar camera adds, where nothing has checked
    scale: float  # common to the whole frame
    averages_out: bool = True  # an object's range is known to be better than its pixels' `local`

    @property
    def total(self) -> np.ndarray:
        return np.sqrt(np.square(self.local) + np.square(self.camera) + self.scale**2)

    def resized(self, size: Size) -> "ErrorBudget":
        local = resize_map(self.local, size)
        return ErrorBudget(local, resize_map(self.camera, size), self.scale, self.averages_out)


@dataclass(frozen=True, eq=False)
class DepthField:
    """Finite h x w maps on the network's own grid, over the rectified camera's whole view."""

    camera: Camera  # of that grid, on the mount in use
    log_depth: np.ndarray  # float32 log metres
    error: ErrorBudget
    valid: np.ndarray  # bool: neither sky nor hidden
    static: np.ndarray  # bool: valid, and not seen as a vehicle, a person or an anomaly
    ground: np.ndarray  # bool: static, and seen as road or roadside

    @property
    def size(self) -> Size:
        return image_size(self.log_depth)

    @cached_property
    def rays(self) -> np.ndarray:
        """h x w x 3, each with a z of 1."""
        return pixel_rays(self.camera, np.arange(self.size[0]), np.arange(self.size[1]))

    @cached_property
    def coarse(self) -> "DepthField":
        """The field within a fixed size and range, so that geometry costs any net the same."""
        size = size_with(MAX_COARSE_CELLS, self.size)
        valid, static, ground = (
            cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
            for mask in (self.valid, self.static, self.ground)
        )
        log_depth = resize_map(self.log_depth, size).clip(math.log(NEAR_M), math.log(FAR_M))
        camera = resized(self.camera, self.size, size)
        return DepthField(camera, log_depth, self.error.resized(size), valid, static, ground)

    def cells(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows and columns in which N x 2 places on the plane z = 1 lie."""
        last = np.subtract(self.size, 1)
        columns, rows = to_pixels(self.camera, xy).round().clip(0, last).astype(int).T
        return rows, columns
