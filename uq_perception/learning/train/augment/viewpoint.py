"""Geometric augmentation: a rotated camera in the same place, with other intrinsics."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.geometry.camera import Camera, Size, matrix, resized
from uq_perception.geometry.images import image_size, resize_image
from uq_perception.geometry.mount import rotation_about

PITCH_SHARE = 0.4
PITCH_SIGMA_DEG = 5.0
ROLL_SIGMA_DEG = 1.0
LOG_ZOOM = (-0.2, 0.5)  # over the canonical focal length
MAX_PADDING = 0.1  # of log size; padding passes for sky or road
MAX_LOG_STRETCH = 0.15


class Viewpoint(NamedTuple):
    """The homography from a frame to a view of it."""

    source: Camera
    camera: Camera  # of the view, with its own pitch
    size: Size
    rotation: np.ndarray  # 3 x 3: the view's axes from the source's

    def homography(self, source: Camera) -> np.ndarray:
        return matrix(self.camera) @ self.rotation @ np.linalg.inv(matrix(source))

    def picture(self, rgb: np.ndarray) -> np.ndarray:
        size = image_size(rgb)
        zoom = self.camera.fx / self.source.fx, self.camera.fy / self.source.fy
        small = round(size[0] * zoom[0]), round(size[1] * zoom[1])
        warp = self.homography(resized(self.source, size, small))
        return cv2.warpPerspective(
            resize_image(rgb, small), warp, self.size, borderMode=cv2.BORDER_REPLICATE
        )

    def labels(self, values: np.ndarray, unlabelled: int) -> np.ndarray:
        warp = self.homography(self.source)
        return cv2.warpPerspective(
            values, warp, self.size, flags=cv2.INTER_NEAREST, borderValue=(unlabelled,)
        )

    def depth_m(self, depth_m: np.ndarray) -> np.ndarray:
        """Moves every measured pixel, with its depth along the view's own axis; 0 elsewhere."""
        rows, columns = np.nonzero(depth_m)
        moved = self.homography(self.source) @ np.array([columns, rows, np.ones(len(rows))])
        x, y = (moved[:2] / moved[2]).round().astype(int)
        inside = (x >= 0) & (x < self.size[0]) & (y >= 0) & (y < self.size[1])
        found_m = np.zeros(self.size[::-1], np.float32)
        found_m[y[inside], x[inside]] = (depth_m[rows, columns] * moved[2])[inside]
        return found_m


def draw_viewpoint(
    source: Camera, frame: Size, size: Size, focal_px: float, rng: Generator
) -> Viewpoint:
    """Draws a view of `size` that lies within the frame, or nearly so."""
    down_deg = float(rng.normal(0, PITCH_SIGMA_DEG)) * (rng.random() < PITCH_SHARE)
    rotation = rotation_about(2, rng.normal(0, ROLL_SIGMA_DEG)) @ rotation_about(0, down_deg)
    middles = np.array([[0, 0.5], [0.5, 0], [1, 0.5], [0.5, 1]]) * frame - 0.5  # of the edges
    rays = np.c_[middles, np.ones(4)] @ np.linalg.inv(matrix(source)).T @ rotation.T
    low, high = (rays[:, :2] / rays[:, 2:]).ravel()[[[0, 3], [4, 7]]]

    stretch = np.array([math.exp(rng.uniform(-1, 1) * MAX_LOG_STRETCH), 1])
    filling_px = (size / (high - low) / stretch).max()
    min_px = filling_px * math.exp(rng.uniform(-MAX_PADDING, 0.1))
    focals = stretch * max(min_px, focal_px * math.exp(rng.uniform(*LOG_ZOOM)))
    spare = size - focals * (high - low)
    # Mostly the lower part, which holds the road and the truth.
    place = [rng.random(), 1 if spare[1] > 0 else rng.triangular(0.1, 0.75, 1)]
    cx, cy = spare * place - focals * low - 0.5
    pitch_deg = float(np.clip((source.pitch_deg or 0) + down_deg, -60, 60))
    camera = Camera(focals[0], focals[1], cx, cy, height_m=source.height_m, pitch_deg=pitch_deg)
    return Viewpoint(source, camera, size, rotation)


def rotated(rgb: np.ndarray, rng: Generator) -> np.ndarray:
    """Returns the frame of a camera on its side, upside down, or far from level."""
    if rng.random() < 0.7:
        return np.ascontiguousarray(np.rot90(rgb, int(rng.integers(1, 4))))
    size = image_size(rgb)
    warp = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(25, 335), 1.3)
    return cv2.warpAffine(rgb, warp, size, borderMode=cv2.BORDER_REFLECT)
