"""Puts an object into space, in the optical frame that the image's header names."""

from typing import NamedTuple

import numpy as np

from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.rectify import Lens
from uq_perception.objects.ranging import RangeEstimate
from uq_perception.objects.tracked import Body, TrackedObject

CENTRE_SIGMA = 0.15  # of an object's size, for how well its middle is known


class Box3D(NamedTuple):
    face_m: np.ndarray  # the middle of the side that is in view
    covariance_m2: np.ndarray  # 3 x 3, of that
    centre_m: np.ndarray
    axes: np.ndarray  # 3 x 3, with the thing's own right, down and forward as columns
    size_m: np.ndarray  # along those: its width, height and length

    def transformed(self, pose: np.ndarray) -> "Box3D":
        """Returns the box in another frame, from that frame's 4 x 4 transform."""
        rotation, shift_m = pose[:3, :3], pose[:3, 3]
        return Box3D(
            rotation @ self.face_m + shift_m,
            rotation @ self.covariance_m2 @ rotation.T,
            rotation @ self.centre_m + shift_m,
            rotation @ self.axes,
            self.size_m,
        )


def box_of_track(found: TrackedObject, ground_axes: np.ndarray) -> Box3D:
    """Returns a track's box in the rectified camera's frame. With no heading it faces away."""
    body = found.track.body
    right, ahead = (0, 1) if body.heading is None else body.heading
    axes = np.array([[ahead, -right, 0], [0, 0, -1], [right, ahead, 0]]) @ ground_axes
    return _behind(found.track.face_m, found.ranged.sigma, axes.T, body)


def box_of_picture(box: Box, ranged: RangeEstimate, camera: Camera) -> Box3D:
    """Returns a box that faces away. Its length cannot be seen, so it is its lesser side."""
    width_m, height_m = np.divide(box.size, (camera.fx, camera.fy)) * ranged.range_m
    body = Body(np.array([min(width_m, height_m), height_m, width_m]), None, width_m)
    return _behind(box.ray(camera) * ranged.range_m, ranged.sigma, np.eye(3), body)


def unrectified(box: Box3D, lens: Lens) -> Box3D:
    pose = np.eye(4)
    pose[:3, :3] = lens.rotation_matrix.T
    return box.transformed(pose)


def _behind(face_m: np.ndarray, sigma: float, axes: np.ndarray, body: Body) -> Box3D:
    """Returns the box that the line of sight to its centre enters at `face_m`."""
    size_m = body.size_m[::-1]
    inside = np.min(size_m / 2 / (np.abs(face_m @ axes) + 1e-9))
    aside_m = CENTRE_SIGMA * np.array([body.across_m, size_m[1], 0])
    covariance = sigma**2 * np.outer(face_m, face_m) + np.diag(np.square(aside_m))
    return Box3D(face_m, covariance, face_m * (1 + inside), axes, size_m)
