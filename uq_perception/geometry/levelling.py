"""Turns a rolled frame upright for the network, and its maps back.

Pitch needs no warp. The network is told the horizon's row, which gives a flat road exactly the
depth that it has, and resamples nothing. A turn about the optical axis changes no pixel's depth.
"""

from dataclasses import dataclass, replace

import numpy as np

from uq_perception.geometry.camera import Camera, Size, matrix, mounted, resized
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

    def upright_map_size(self, map_size: Size) -> Size:
        """Returns the size of an upright map that is as fine as the frame's at `map_size`."""
        if self.lens is None:
            return map_size
        zoom = max(map_size[0] / self.size[0], map_size[1] / self.size[1])
        return max(1, round(zoom * self.upright_size[0])), max(
            1, round(zoom * self.upright_size[1])
        )

    def restore(self, values: np.ndarray, map_size: Size) -> np.ndarray:
        """Returns a map of the upright frame on the frame's own grid, at `map_size`."""
        if self.lens is None:
            return values
        back = Lens(
            resized(self.lens.pinhole, self.upright_size, image_size(values)),
            resized(self.lens.source, self.size, map_size),
            tuple(self.lens.rotation_matrix.T.ravel().tolist()),
        )
        return rectification(back, image_size(values), map_size).nearest(values)

    def restore_vectors(self, planes: np.ndarray) -> np.ndarray:
        """Returns C x h x w planes of the upright frame as h x w x C on the frame's own grid."""
        channels, rows, columns = planes.shape
        numbers = np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)
        return planes.reshape(channels, -1).T[self.restore(numbers, (columns, rows)).astype(int)]


def levelling(camera: Camera, size: Size) -> Levelling:
    """Works out how a frame of a mounted pinhole camera is turned upright."""
    roll_deg = ROLL_STEP_DEG * round((camera.roll_deg or 0) / ROLL_STEP_DEG)
    if not roll_deg:
        return Levelling(size, camera, size, None)
    turn = rotation_about(2, roll_deg)
    corners = [[x - 0.5, y - 0.5, 1] for x in (0, size[0]) for y in (0, size[1])]
    reach_px = (corners @ np.linalg.inv(matrix(camera)).T @ turn.T)[:, :2] * (camera.fx, camera.fy)
    cx, cy = (-reach_px.min(axis=0) - 0.5).tolist()
    width, height = np.ptp(reach_px, axis=0).round().astype(int).tolist()
    upright = replace(camera, cx=cx, cy=cy, roll_deg=0.0)
    source, pinhole = (mounted(one, UNKNOWN_MOUNT) for one in (camera, upright))
    lens = Lens(source, pinhole, tuple(turn.ravel().tolist()))
    return Levelling(size, upright, (width, height), lens)
