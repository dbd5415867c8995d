"""An upright 3-D box in a camera's optical frame, as KITTI labels vehicles and people."""

import math
from typing import NamedTuple

import numpy as np


class Cuboid(NamedTuple):
    centre_m: tuple[float, float, float]
    size_m: tuple[float, float, float]  # length, height and width
    yaw_rad: float  # about the camera's y axis: 0 faces right, and -pi/2 faces away

    @property
    def axes(self) -> np.ndarray:
        """3 x 3, with the directions of its length, height and width as rows."""
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        return np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])

    @property
    def alpha_rad(self) -> float:
        """Its yaw against the line of sight, which is what a picture of it shows."""
        return self.yaw_rad - math.atan2(self.centre_m[0], self.centre_m[2])

    @property
    def face_m(self) -> np.ndarray:
        """The point at which the line of sight to its centre enters it. Its z is the range."""
        centre_m = np.array(self.centre_m)
        return centre_m * (1 - self._share_inside(centre_m))

    @property
    def nearest_m(self) -> float:
        """The z of its nearest corner."""
        return self.centre_m[2] - float(np.abs(self.axes[:, 2]) @ self.size_m) / 2

    def mirrored(self) -> "Cuboid":
        x, y, z = self.centre_m
        return Cuboid((-x, y, z), self.size_m, math.pi - self.yaw_rad)

    def depth_m(self, rays: np.ndarray) -> np.ndarray:
        """Returns the depth at which ... x 3 rays with a z of 1 enter it, or 0 if they miss."""
        along = rays @ self.axes.T
        along[along == 0] = 1e-12
        middle = self.axes @ self.centre_m / along
        half = np.abs(np.divide(self.size_m, 2 * along))
        enters, leaves = (middle - half).max(axis=-1), (middle + half).min(axis=-1)
        return np.where((enters > 0) & (enters < leaves), enters, 0)

    def _share_inside(self, centre_m: np.ndarray) -> float:
        return float(np.min(np.divide(self.size_m, 2 * np.abs(self.axes @ centre_m) + 1e-9)))
