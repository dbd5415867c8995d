"""Rigid transforms, as 4 x 4 matrices and as seven numbers: x, y, z, then a quaternion's xyzw."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation, Slerp


def pose_matrix(pose: ArrayLike) -> np.ndarray:
    """Returns the 4 x 4 transform to the parent frame from the child's."""
    numbers = np.array(pose, float)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(numbers[3:]).as_matrix()
    matrix[:3, 3] = numbers[:3]
    return matrix


def pose_numbers(matrix: np.ndarray) -> list[float]:
    """Returns the seven numbers of a 4 x 4 transform."""
    return [*matrix[:3, 3].tolist(), *Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()]


def pose_between(poses: np.ndarray, share: float) -> np.ndarray:
    """Returns the 4 x 4 transform that lies `share` of the way between 2 x 7 poses."""
    turn = Slerp([0, 1], Rotation.from_quat(poses[:, 3:]))(share)
    return pose_matrix([*(poses[0, :3] + share * (poses[1, :3] - poses[0, :3])), *turn.as_quat()])


def transformed(xyz_m: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Returns N x 3 points moved by a 4 x 4 rigid transform."""
    # Not a matrix product, for which BLAS wakes threads that then spin beside the network's.
    x, y, z = np.ascontiguousarray(xyz_m.T)
    return np.array([a * x + b * y + c * z + d for a, b, c, d in transform[:3].astype(x.dtype)]).T
