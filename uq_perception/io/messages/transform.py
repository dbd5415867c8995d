"""Reads a geometry_msgs Transform."""

from typing import Any


def pose_of(transform: Any) -> tuple[float, ...]:
    """Returns x, y and z in metres, then the quaternion's x, y, z and w."""
    at = transform.translation
    turn = transform.rotation
    return at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w
