"""Draws the truth over a frame, so that a user can see whether the two agree."""

import cv2
import numpy as np

from uq_perception.geometry.images import resize_image
from uq_perception.io.sample import Sample
from uq_perception.viz.preview import FAR_M, NEAR_M, coloured

OVERLAY_WIDTH_PX, OVERLAY_POINTS = 1280, 25_000


def overlay(sample: Sample) -> np.ndarray:
    """Returns the frame with its truth as dots, red for near and blue for far."""
    assert sample.depth_m is not None
    zoom = OVERLAY_WIDTH_PX / sample.rgb.shape[1]
    size = OVERLAY_WIDTH_PX, max(1, round(zoom * sample.rgb.shape[0]))
    picture = resize_image(sample.rgb, size).copy()
    rows, columns = np.nonzero(sample.depth_m > 0)
    chosen = np.random.default_rng(0).permutation(len(rows))[:OVERLAY_POINTS]
    rows, columns = rows[chosen], columns[chosen]
    nearness = np.log(FAR_M / sample.depth_m[rows, columns]) / np.log(FAR_M / NEAR_M)
    y, x = (((places + 0.5) * zoom).astype(int) for places in (rows, columns))
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        dots = (y + down).clip(max=size[1] - 1), (x + right).clip(max=size[0] - 1)
        picture[dots] = coloured(nearness, cv2.COLORMAP_TURBO)
    return picture
