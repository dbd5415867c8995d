"""What comes out of a camera's stream."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uq_perception.core.view import View
from uq_perception.geometry.camera import Camera, Size, resized
from uq_perception.geometry.images import resize_image
from uq_perception.geometry.planar_pose import PlanarPose
from uq_perception.geometry.road import RoadPlane
from uq_perception.model.interval_table import IntervalTable
from uq_perception.objects.tracker import TrackedObject
from uq_perception.pipeline.driving import MotionReport
from uq_perception.pipeline.prediction import Prediction, bounds_m


@dataclass(frozen=True, eq=False)
class Result:
    """One frame's prediction, and the geometry that it lies in. The rest is made when read."""

    view: View
    size: Size  # of the maps
    prediction: Prediction
    road: RoadPlane | None  # in the rectified camera's frame
    up: np.ndarray  # a unit vector in that frame, for where there is no road
    depth_scale: float  # by which the road corrected the network's depth
    shared_sigma: float  # the part of every pixel's sigma of log depth that `road` moves with
    calibrated: bool  # the intervals were measured on this camera and mount
    confidence: float  # of `lower_m` and `upper_m`
    calibration: IntervalTable
    roadside_is_free: bool = False  # a flat pavement or verge counts as free space
    motion: MotionReport | None = None  # once the stream has had a speed
    place: PlanarPose | None = None  # of the camera on its vehicle
    objects: tuple[TrackedObject, ...] = ()  # nearest first, if they were asked for
    features: np.ndarray | None = None  # the encoder's, as float32 h x w x C, likewise

    @cached_property
    def sigmas(self) -> tuple[float, float]:
        """The distances of `lower_m` and `upper_m` from the depth, in standard deviations."""
        return self.calibration.bounds(self.confidence)

    @cached_property
    def camera(self) -> Camera:
        """The pinhole camera of the maps."""
        return resized(self.view.camera, self.view.size, self.size)

    @cached_property
    def rgb(self) -> np.ndarray:
        """The rectified image on the maps' grid."""
        return resize_image(self.view.rgb, self.size)

    @cached_property
    def _bounds_m(self) -> list[np.ndarray]:
        return bounds_m(self.prediction.depth, self.prediction.uncertainty, self.sigmas)

    @property
    def lower_m(self) -> np.ndarray:
        return self._bounds_m[0]

    @property
    def upper_m(self) -> np.ndarray:
        return self._bounds_m[1]

    def with_fault(self, kind: str, cause: str) -> "Result":
        faults = {**self.prediction.faults, kind: cause}
        return replace(self, prediction=replace(self.prediction, faults=faults))
