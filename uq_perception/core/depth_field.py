"""A frame's depth on a small grid, on which all the work with motion is done."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from uq_perception.geometry.camera import Camera, Size, pixel_rays
from uq_perception.geometry.images import image_size

CELLS = 12_000
FAR_M = 200.0  # stands in for the sky


def size_with(pixels: int, size: Size) -> Size:
    """Returns a size of the same shape with about this many pixels, but never a larger one."""
    zoom = min(1.0, math.sqrt(pixels / math.prod(size)))
    return max(2, round(zoom * size[0])), max(2, round(zoom * size[1]))


def read(values: np.ndarray, xy_px: np.ndarray) -> np.ndarray:
    """Interpolates a float32 map at N x 2 places, or at a whole h x w x 2 map of them."""
    places = xy_px.astype(np.float32, copy=False)
    if places.ndim == 2:
        return read(values, places[:, None])[:, 0]
    return cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def to_pixels(camera: Camera, xy: np.ndarray) -> np.ndarray:
    """Returns the pixels of ... x 2 places on the plane z = 1."""
    return xy * np.array([camera.fx, camera.fy], xy.dtype) + np.array(
        [camera.cx, camera.cy], xy.dtype
    )


def to_plane(camera: Camera, xy_px: np.ndarray) -> np.ndarray:
    """Returns the places on the plane z = 1 of ... x 2 pixels."""
    return (xy_px - (camera.cx, camera.cy)) / (camera.fx, camera.fy)


@dataclass(frozen=True, eq=False)
class Sketch:
    """Maps of h x w, all finite."""

    camera: Camera
    log_depth: np.ndarray  # float32 log metres
    sigma: np.ndarray  # float32, of log depth, without what an unknown camera adds
    solid: np.ndarray  # bool: neither sky nor hidden
    still: np.ndarray  # bool: solid, and not known to be a vehicle or a person

    @property
    def size(self) -> Size:
        return image_size(self.log_depth)

    @cached_property
    def rays(self) -> np.ndarray:
        return pixel_rays(self.camera, np.arange(self.size[0]), np.arange(self.size[1]))

    def cells(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows and columns in which N x 2 places on the plane z = 1 lie."""
        last = np.subtract(self.size, 1)
        columns, rows = to_pixels(self.camera, xy).round().clip(0, last).astype(int).T
        return rows, columns
