"""Reads the vehicle's speed from the messages that carry one."""

import math
from collections import deque
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from uq_perception.core.frame import NS_PER_S
from uq_perception.core.speeds import MAX_GAP_NS, signed_speed
from uq_perception.io.messages.header import stamp_ns

ODOMETRY = "nav_msgs/msg/Odometry"
TWIST = "geometry_msgs/msg/TwistStamped"
TWISTS = ("geometry_msgs/msg/TwistWithCovarianceStamped", TWIST)
VELOCITY_REPORTS = (
    "autoware_vehicle_msgs/msg/VelocityReport",
    "autoware_auto_vehicle_msgs/msg/VelocityReport",
)
# All guessed.
MIN_BASELINE_NS = 8 * NS_PER_S // 100  # between two poses, so that their noise is no speed
ASTERN_COSINE = 0.9  # from which on a velocity points backwards
ASKEW_M_S = 2.0  # sideways, at which no vehicle slides
MAX_REVERSE_M_S = 6.0


class SpeedReader:
    """Reads one topic, of any of the kinds above, in the order of its messages.

    An Odometry whose twist has always been zero gives its speed by its poses. A velocity that no
    vehicle could have on its own axes is on the world's, as a satellite receiver's is, and so tells
    nothing of reversing.
    """

    def __init__(self) -> None:
        self._has_twist = False
        self._on_own_axes = True
        self._poses: deque[tuple[int, np.ndarray]] = deque(maxlen=100)

    def read(self, message: Any) -> tuple[int, float]:
        """Returns a stamp, and the speed then: negative when reversing, and NaN if not known."""
        now_ns = stamp_ns(message)
        if hasattr(message, "longitudinal_velocity"):
            return now_ns, signed_speed(message.longitudinal_velocity, message.lateral_velocity, 0)
        linear = getattr(message.twist, "twist", message.twist).linear
        self._has_twist |= any((linear.x, linear.y, linear.z))
        if self._has_twist or not hasattr(message, "pose"):
            return now_ns, self._signed(np.array([linear.x, linear.y, linear.z]))
        return self._by_poses(now_ns, message.pose.pose)

    def _by_poses(self, now_ns: int, pose: Any) -> tuple[int, float]:
        place_m = np.array([getattr(pose.position, axis) for axis in "xyz"])
        turn = np.array([getattr(pose.orientation, axis) for axis in "xyzw"])
        self._poses.appendleft((now_ns, place_m))
        usable = (one for one in self._poses if MIN_BASELINE_NS <= now_ns - one[0] <= MAX_GAP_NS)
        if (before := next(usable, None)) is None:
            return now_ns, math.nan if place_m.any() else 0.0
        velocity_m_s = (place_m - before[1]) * NS_PER_S / (now_ns - before[0])
        if not velocity_m_s.any():
            return now_ns, 0.0
        if 0 < np.linalg.norm(turn) < math.inf:
            velocity_m_s = velocity_m_s @ Rotation.from_quat(turn).as_matrix()
        return (before[0] + now_ns) // 2, self._signed(velocity_m_s)

    def _signed(self, velocity_m_s: np.ndarray) -> float:
        forward, left, _ = velocity_m_s
        speed_m_s = math.hypot(*velocity_m_s)
        is_askew = abs(left) > ASKEW_M_S and abs(forward) < ASTERN_COSINE * speed_m_s
        self._on_own_axes &= not (is_askew or forward < -MAX_REVERSE_M_S)
        is_reversing = self._on_own_axes and forward < -ASTERN_COSINE * speed_m_s
        return -speed_m_s if is_reversing else speed_m_s
