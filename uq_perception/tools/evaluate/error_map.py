"""Draws where a frame's depth is wrong, and where its intervals do not admit it."""

import cv2
import numpy as np
from matplotlib import colormaps

from uq_perception.geometry.images import resize_image
from uq_perception.io.image_files import encode_rgb
from uq_perception.tools.evaluate.points import Points
from uq_perception.viz.preview import tile_size, titled

FULL_COLOUR_RATIO = 1.5
COVERED_RGB = (90, 130, 150)
MISSED_RGB = (255, 215, 0)
MAX_DOTS = 20_000


def error_map(rgb: np.ndarray, points: Points) -> bytes:
    """Returns a JPEG of three tiles: the frame, the error of its depth, and the missed truth."""
    size = tile_size(rgb)
    picture = resize_image(rgb, size)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, axis=2) // 3
    shown = np.random.default_rng(0).permutation(len(points.xy))[:MAX_DOTS]
    centres = (points.xy[shown] * size).astype(int).tolist()
    radius_px = 1 if len(shown) > MAX_DOTS // 5 else 2

    def dotted(colours: np.ndarray, title: str) -> np.ndarray:
        tile = grey.copy()
        for centre, colour in zip(centres, colours[shown].tolist(), strict=True):
            cv2.circle(tile, centre, radius_px, colour, cv2.FILLED)
        return titled(tile, title)

    too_far = np.log(points.depth_m / points.truth_m) / np.log(FULL_COLOUR_RATIO)
    errors = colormaps["coolwarm"]((too_far + 1) / 2, bytes=True)[:, :3]
    misses = np.where(points.covered[:, None], COVERED_RGB, MISSED_RGB)
    tiles = [
        titled(picture, "frame"),
        dotted(errors, "error: red is placed too far, blue too near"),
        dotted(misses, "yellow: the truth is outside the 90 % interval"),
    ]
    return encode_rgb(np.hstack(tiles), ".jpg")
