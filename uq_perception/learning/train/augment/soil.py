"""Mud, snow or a leaf on the lens: out of focus, and hiding what is behind it."""

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.learning.train.augment.photometric import smooth_noise

TINTS = np.array([[1.25, 0.98, 0.68], [1.1, 1.0, 0.85], [1, 1, 1], [0.9, 1.1, 0.65]])


def soil_lens(rgb: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns a uint8 H x W x 3 frame soiled, and a bool H x W map of what no longer shows."""
    height, width = rgb.shape[:2]
    across, down = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    lean = rng.normal(0, 0.35, 2)  # splashes come from one side
    thickness = (lean[0] * across + lean[1] * down)[..., None] + sum(
        weight * smooth_noise(rng, rgb.shape, int(rng.integers(cells, 2 * cells)))
        for weight, cells in ((1, 3), (0.4 * rng.random(), 10))
    )
    edge = np.quantile(thickness[::4, ::4], 1 - rng.uniform(0.06, 0.7))
    opacity = ((thickness - edge) / rng.uniform(0.03, 0.3) + 0.5).clip(0, rng.uniform(0.88, 1))
    colour = TINTS[rng.integers(len(TINTS))] * np.exp(rng.uniform(np.log(25), np.log(200)))
    mud = colour * (1 + rng.uniform(0.05, 0.6) * (smooth_noise(rng, rgb.shape, 14) - 0.5))
    haze = (3 * opacity).clip(max=1)
    behind = rgb + haze * (cv2.blur(rgb, (11, 11)).astype(float) - rgb)
    soiled = behind + opacity * (mud - behind) + rng.normal(0, rng.uniform(0, 3), opacity.shape)
    return soiled.clip(0, 255).astype(np.uint8), opacity[..., 0] > 0.6
