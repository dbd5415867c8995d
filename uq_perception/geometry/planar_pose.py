"""Where a camera stands on its vehicle, seen from above."""

import math
from typing import NamedTuple

import numpy as np

from uq_perception.geometry.mount import rotation_about


class PlanarPose(NamedTuple):
    """In a frame on the road, with x forward and y left. Yaw is positive to the left."""

    x_m: float = 0.0
    y_m: float = 0.0
    yaw_deg: float = 0.0

    def base_from_road(self) -> np.ndarray:
        """Returns the 4 x 4 pose of the road frame, which lies right under the camera."""
        pose = np.eye(4)
        pose[:3, :3] = rotation_about(2, self.yaw_deg)
        pose[:2, 3] = self.x_m, self.y_m
        return pose


def planar_pose_of(base_from_camera: np.ndarray) -> PlanarPose:
    """Returns the place of an optical frame, rounded so that a jittering transform gives one."""
    (ahead_x, x_m), (ahead_y, y_m) = base_from_camera[:2, 2:].tolist()
    return PlanarPose(
        round(x_m, 2), round(y_m, 2), round(math.degrees(math.atan2(ahead_y, ahead_x)), 2)
    )


def road_from_camera(up: np.ndarray, axis: np.ndarray, height_m: float) -> np.ndarray:
    """Returns the 4 x 4 transform to the road frame, whose x is `axis` laid flat and z is `up`."""
    left = np.cross(up, axis)
    left /= np.linalg.norm(left)
    pose = np.eye(4)
    pose[:3, :3] = np.cross(left, up), left, up
    pose[2, 3] = height_m
    return pose
