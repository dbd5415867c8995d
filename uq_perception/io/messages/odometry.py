"""Reads the vehicle's speed from the messages that carry one."""

from typing import Any

from uq_perception.core.speeds import signed_speed

ODOMETRY = "nav_msgs/msg/Odometry"
TWISTS = ("geometry_msgs/msg/TwistWithCovarianceStamped", "geometry_msgs/msg/TwistStamped")


def speed_m_s(message: Any) -> float:
    """Takes any of the kinds above."""
    velocity = getattr(message.twist, "twist", message.twist).linear
    return signed_speed(velocity.x, velocity.y, velocity.z)
