"""Reads a geometry_msgs Transform."""

from typing import Any


def pose_of(transform: Any) -> tuple[float, ...]:
    """Returns x, y and z in metres, then the quaternion's x, y, z and w."""
    position = transform.translation
    rotation = transform.rotation
    return position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w
