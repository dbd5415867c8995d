"""Made-up objects pasted on the road, from which the anomaly head learns what an obstacle is."""

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.learning.train.augment.photometric import smooth_noise


def _silhouette(rng: Generator, width: int, height: int) -> np.ndarray:
    """Draws a float32 height x width opacity of a few overlapping lumps and boxes."""
    canvas = np.zeros((128, 128), np.uint8)
    for _ in range(rng.integers(1, 5)):
        centre = rng.uniform(40, 88, 2)
        if rng.random() < 0.5:
            axes = rng.uniform(10, 40, 2).astype(int).tolist()
            angle_deg = rng.uniform(0, 180)
            cv2.ellipse(canvas, centre.astype(int).tolist(), axes, angle_deg, 0, 360, (255,), -1)
        else:
            corners = centre + rng.uniform(-40, 40, (rng.integers(4, 9), 2))
            cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), (255,))
    x, y, w, h = cv2.boundingRect(canvas)
    fitted = cv2.resize(canvas[y : y + h, x : x + w], (width, height), interpolation=cv2.INTER_AREA)
    return fitted.astype(np.float32) / 255


def _surface(rng: Generator, rgb: np.ndarray, width: int, height: int) -> np.ndarray:
    """Mixes paint with a rotated piece of the frame, as float32 height x width x 3 of 0-255."""
    side = int(rng.integers(12, min(rgb.shape[:2]) // 2))
    top, left = rng.integers(rgb.shape[0] * 2 // 3 - side), rng.integers(rgb.shape[1] - side)
    piece = np.rot90(rgb[top : top + side, left : left + side], int(rng.integers(4)))
    texture = cv2.resize(np.ascontiguousarray(piece), (width, height)).astype(np.float32)
    paint = rng.uniform(20, 230) + rng.uniform(0, 1) * rng.uniform(-110, 110, 3)
    texture += rng.uniform(0.3, 1) * (paint - texture.mean(axis=(0, 1)))
    return texture * (0.65 + 0.6 * smooth_noise(rng, texture.shape, int(rng.integers(2, 6))))


def paste_outliers(rgb: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pastes objects on a uint8 frame. Also returns an H x W map of their numbers from 1."""
    frame_height, frame_width = rgb.shape[:2]
    image = rgb.astype(np.float32)
    numbers = np.zeros(rgb.shape[:2], np.uint8)
    for number in range(1, rng.integers(3, 7)):
        side = np.exp(rng.uniform(np.log(6), np.log(0.4 * frame_height)))
        aspect = np.exp(rng.uniform(-0.4, 0.5))
        width, height = max(4, int(side * aspect)), max(4, int(side / aspect))
        foot = int(rng.uniform(0.62, 0.98) * frame_height)
        left = int(rng.triangular(0, 0.5, 1) * (frame_width - width))
        box = np.s_[foot - height : foot, left : left + width]

        shadow = np.zeros(rgb.shape[:2], np.float32)
        centre = (left + width // 2, foot - 1)
        axes = (width // 2 + 1, height // 8 + 1)
        cv2.ellipse(shadow, centre, axes, 0, 0, 360, (rng.uniform(0, 0.6),), -1)
        image *= 1 - cv2.blur(shadow, (3, 3))[..., None]
        opacity = _silhouette(rng, width, height)
        image[box] += opacity[..., None] * (_surface(rng, rgb, width, height) - image[box])
        numbers[box][opacity > 0.5] = number
    return image.clip(0, 255).astype(np.uint8), numbers
