"""Puts a box with a range into space, in the optical frame that the image's header names."""

from typing import NamedTuple

import numpy as np

from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.rectify import Lens
from uq_perception.objects.ranging import RangeEstimate

CENTRE_SIGMA = 0.15  # of a box's size, for how well its middle is known


class Box3D(NamedTuple):
    centre_m: np.ndarray  # of the side that is in view
    size_m: np.ndarray  # its length cannot be seen, so it is the lesser of its width and height
    covariance_m2: np.ndarray  # 3 x 3


def box3d_of(box: Box, ranged: RangeEstimate, camera: Camera, lens: Lens) -> Box3D:
    """`camera` is the box's."""
    centre_m = box.ray(camera) * ranged.range_m
    width_m, height_m = np.divide(box.size, (camera.fx, camera.fy)) * ranged.range_m
    covariance = ranged.sigma**2 * np.outer(centre_m, centre_m) + np.diag(
        np.square(CENTRE_SIGMA * np.array([width_m, height_m, 0]))
    )
    size_m = np.array([width_m, height_m, min(width_m, height_m)])
    return Box3D(
        centre_m @ lens.rotation_matrix,
        size_m,
        lens.rotation_matrix.T @ covariance @ lens.rotation_matrix,
    )
