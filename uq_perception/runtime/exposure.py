"""Whether a camera can see at all."""

import cv2
import numpy as np

from uq_perception.runtime.graph import resize_image


def blindness(rgb: np.ndarray) -> str | None:
    """Why a uint8 H x W x 3 frame shows nothing usable, or None where it may."""
    # Sampled first, so that a large frame costs no more; then averaged, so that noise is no scene.
    grey = resize_image(cv2.cvtColor(cv2.resize(rgb, (256, 128)), cv2.COLOR_RGB2GRAY), (64, 32))
    low, high = np.sort(grey, axis=None, kind="stable")[[40, -41]].tolist()  # 2 % from each end
    if high < 12:
        return "the frame is black"
    if (grey > 248).mean() > 0.7:
        return "the frame is washed out by light"
    if high - low < 8:
        return "the frame is featureless; the lens may be covered"
    return None
