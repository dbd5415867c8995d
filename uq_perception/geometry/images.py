"""The size of an image, and resizing it."""

import math

import cv2
import numpy as np

from uq_perception.geometry.camera import Size


def image_size(pixels: np.ndarray) -> Size:
    """Returns the width and height of an H x W or H x W x C array."""
    return pixels.shape[1], pixels.shape[0]


def resize_image(rgb: np.ndarray, size: Size) -> np.ndarray:
    """Resizes without aliasing. Halving first is several times faster than INTER_AREA alone."""
    while rgb.shape[1] >= 2 * size[0] and rgb.shape[0] >= 2 * size[1]:
        half = ((rgb.shape[1] + 1) // 2, (rgb.shape[0] + 1) // 2)
        rgb = cv2.resize(rgb, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_LINEAR)


def resize_map(values: np.ndarray, size: Size) -> np.ndarray:
    """Resizes a float32 map bilinearly. One of that size already is not copied."""
    return values if image_size(values) == size else cv2.resize(values, size)


def size_with(pixels: int, size: Size) -> Size:
    """Returns a size of the same shape with about this many pixels, but never a larger one."""
    zoom = min(1.0, math.sqrt(pixels / math.prod(size)))
    return max(2, round(zoom * size[0])), max(2, round(zoom * size[1]))


def interpolate(values: np.ndarray, xy_px: np.ndarray) -> np.ndarray:
    """Reads a float32 map bilinearly at N x 2 pixels, or at a whole h x w x 2 map of them."""
    places = xy_px.astype(np.float32, copy=False)
    if places.ndim == 2:
        return interpolate(values, places[:, None])[:, 0]
    return cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
