"""Whether a camera can see at all."""

import cv2
import numpy as np

from uq_perception.runtime.graph import resize_image


def blindness(rgb: np.ndarray) -> str | None:
    """Why a uint8 H x W x 3 frame shows nothing usable, or None where it may."""
    grey = cv2.cvtColor(resize_image(rgb, (64, 32)), cv2.COLOR_RGB2GRAY)
    low, high = np.percentile(grey, (2, 98))
    if high < 12:
        return "the frame is black"
    if (grey > 248).mean() > 0.7:
        return "the frame is washed out by light"
    if high - low < 8:
        return "the frame is featureless; the lens may be covered"
    return None
