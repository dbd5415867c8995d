"""geometry_msgs Transform."""

from typing import Any

import numpy as np


def pose_of(transform: Any) -> tuple[float, ...]:
    """x, y and z in metres, then the quaternion's x, y, z and w."""
    at, turn = transform.translation, transform.rotation
    return at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w


def pose_matrix(pose: Any) -> np.ndarray:
    """4 x 4: the parent frame from the child's."""
    x, y, z, w = np.divide(pose[3:], np.linalg.norm(pose[3:]))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * (w * cross + cross @ cross)
    matrix[:3, 3] = pose[:3]
    return matrix
