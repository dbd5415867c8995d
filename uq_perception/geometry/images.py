"""The size of an image, and resizing it."""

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
