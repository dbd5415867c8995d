"""Turns a rolled frame upright for the network, and its maps back.

Pitch needs no warp. The network is told the horizon's row, which gives a flat road exactly the
depth that it has, and resamples nothing. A roll changes no pixel's depth.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from uq_perception.geometry.camera import (
    Camera,
    Size,
    matrix,
    mounted,
    resized,
    to_pixels,
    to_plane,
)
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import UNKNOWN_MOUNT, rotation_about
from uq_perception.geometry.rectify import Lens, Warp, rectification

ROLL_STEP_DEG = 1.0  # training shows this much roll, and a transform that jitters keeps its warp


@dataclass(frozen=True)
class Levelling:
    """Relates a pinhole frame to the smallest upright frame that holds all of it."""

    size: Size
    upright: Camera  # with the frame's height and pitch
    upright_size: Size
    lens: Lens | None  # from the frame to the upright one; None if it is upright already

    @property
    def warp(self) -> Warp | None:
        return rectification(self.lens, self.size, self.upright_size) if self.lens else None

    def level(self, rgb: np.ndarray) -> np.ndarray:
        return warp(rgb) if (warp := self.warp) else rgb

    def restore(self, values: np.ndarray, *, nearest: bool = False) -> np.ndarray:
        """Returns a float32 map of the upright frame over the frame itself, on as fine a grid."""
        if self.lens is None:
            return values
        map_size = image_size(values)
        zoom = max(np.divide(map_size, self.upright_size))
        width, height = (max(2, round(zoom * side)) for side in self.size)
        upright = matrix(resized(self.lens.pinhole, self.upright_size, map_size))
        own = matrix(resized(self.lens.source, self.size, (width, height)))
        upright_from_own = upright @ self.lens.rotation_matrix @ np.linalg.inv(own)
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR)
        return cv2.warpAffine(
            values, upright_from_own[:2], (width, height), None, flags, cv2.BORDER_REPLICATE
        )

    def restore_points(self, xy_px: np.ndarray, size: Size) -> np.ndarray:
        """Returns where N x 2 pixels of the upright frame, resized to `size`, are in the frame."""
        xy_px = (xy_px + 0.5) * np.divide(self.upright_size, size) - 0.5
        if self.lens is None:
            return xy_px
        turned = to_plane(self.lens.pinhole, xy_px) @ self.lens.rotation_matrix[:2, :2]
        return to_pixels(self.lens.source, turned)

    def restore_vectors(self, planes: np.ndarray) -> np.ndarray:
        """Returns C x h x w planes of the upright frame as h x w x C over the frame itself."""
        channels, rows, columns = planes.shape
        numbers = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
        return planes.reshape(channels, -1).T[self.restore(numbers, nearest=True).astype(int)]


def levelling(camera: Camera, size: Size) -> Levelling:
    """Works out how a frame of a mounted pinhole camera is turned upright."""
    roll_deg = ROLL_STEP_DEG * round((camera.roll_deg or 0) / ROLL_STEP_DEG)
    if not roll_deg:
        return Levelling(size, camera, size, None)
    rotation = rotation_about(2, roll_deg)
    corners = [[x - 0.5, y - 0.5, 1] for x in (0, size[0]) for y in (0, size[1])]
    rays = corners @ np.linalg.inv(matrix(camera)).T @ rotation.T
    reach_px = rays[:, :2] * (camera.fx, camera.fy)
    cx, cy = (-reach_px.min(axis=0) - 0.5).tolist()
    width, height = np.ptp(reach_px, axis=0).round().astype(int).tolist()
    upright = replace(camera, cx=cx, cy=cy, roll_deg=0.0)
    source, pinhole = (mounted(one, UNKNOWN_MOUNT) for one in (camera, upright))
    lens = Lens(source, pinhole, tuple(rotation.ravel().tolist()))
    return Levelling(size, upright, (width, height), lens)
