"""How the camera moves over the ground, by the vehicle's speed and by the pictures."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core.frame import Frame
from uq_perception.geometry.planar_pose import road_from_camera

# All guessed.
SPEED_SHARE = 0.03  # the sigma of a speedometer
SEEN_SHARE = 0.1  # and of a speed by the pictures alone
HELD_S = 0.5  # for which the last step that the pictures showed stays in force


class OwnMotion(NamedTuple):
    """A place on the ground is in metres to the right of the camera, and ahead of it."""

    axes: np.ndarray  # 3 x 3: right, ahead and up as rows, in the rectified camera's frame
    velocity_m_s: np.ndarray | None = None  # right and ahead; None if nothing tells it
    sigma_m_s: float = 0.0
    turn_rad_s: float | None = None  # to the left

    def turned(self, seconds: float) -> np.ndarray:
        """Returns the 2 x 2 rotation that takes a direction from this long ago to the present."""
        angle_rad = (self.turn_rad_s or 0) * seconds
        cos, sin = math.cos(angle_rad), math.sin(angle_rad)
        return np.array([[cos, sin], [-sin, cos]])


class SeenStep(NamedTuple):
    """The camera's way since an earlier frame, as the pictures show it."""

    transform: np.ndarray  # 4 x 4: this camera from the earlier one, in metres
    seconds: float


def ground_axes(up: np.ndarray) -> np.ndarray:
    """Returns an `OwnMotion`'s axes. Ahead is the optical axis, laid flat."""
    ahead, left, _ = road_from_camera(up, np.array([0, 0, 1.0]), 0)[:3, :3]
    return np.array([-left, ahead, up])


class OwnMotionFilter:
    """Takes the pace from the speed where there is one, and the course from the pictures."""

    def __init__(self) -> None:
        self._seen = OwnMotion(np.eye(3))
        self._seen_s = -math.inf
        self._forward: np.ndarray | None = None  # where the vehicle goes at a positive speed

    def update(self, frame: Frame, up: np.ndarray, step: SeenStep | None) -> OwnMotion:
        axes = ground_axes(up)
        if frame.is_at_rest:
            return OwnMotion(axes, np.zeros(2), 0.0, 0.0)
        if step and step.seconds > 0:
            self._learn(frame, axes, step)
        is_fresh = 0 <= frame.time_s - self._seen_s <= HELD_S
        seen = self._seen._replace(axes=axes) if is_fresh else OwnMotion(axes)
        if frame.speed_m_s is None or not frame.has_speed:
            return seen
        yaw_rad = math.radians(frame.place.yaw_deg if frame.place else 0)
        mounted = np.array([math.sin(yaw_rad), math.cos(yaw_rad)])
        forward = mounted if self._forward is None else self._forward
        sigma_m_s = SPEED_SHARE * abs(frame.speed_m_s)
        return OwnMotion(axes, frame.speed_m_s * forward, sigma_m_s, seen.turn_rad_s)

    def _learn(self, frame: Frame, axes: np.ndarray, step: SeenStep) -> None:
        velocity_m_s = -axes[:2] @ step.transform[:3, 3] / step.seconds
        turn_rad = -float(axes[2] @ cv2.Rodrigues(step.transform[:3, :3])[0][:, 0])
        speed_m_s = math.hypot(*velocity_m_s)
        self._seen = OwnMotion(axes, velocity_m_s, SEEN_SHARE * speed_m_s, turn_rad / step.seconds)
        self._seen_s = frame.time_s
        if frame.speed_m_s and speed_m_s:
            self._forward = velocity_m_s / math.copysign(speed_m_s, frame.speed_m_s)
