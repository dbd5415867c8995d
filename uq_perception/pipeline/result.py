"""What comes out of a camera's stream."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uq_perception.calibration.report import CalibrationReport, State
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import Fault, Faults
from uq_perception.core.maps import Maps, bounds_m, drawn
from uq_perception.core.view import View
from uq_perception.depth.scale import ScaleEstimate
from uq_perception.geometry.camera import Camera, Size, resized
from uq_perception.geometry.images import resize_image
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.model.outputs import NetworkOutput
from uq_perception.model.prior import ModelPrior
from uq_perception.objects.sized import SizedObjects
from uq_perception.objects.tracked import TrackedObject, TrackState, described
from uq_perception.odometry.own_motion import OwnMotion
from uq_perception.pipeline.checks.road import Road
from uq_perception.pipeline.prediction import Prediction
from uq_perception.pipeline.settings import StreamSettings


@dataclass(frozen=True, eq=False)
class Result:
    """One frame's estimates and faults.

    All that depends on trust is worked out from `faults` when it is read, so a fault that is found
    later, and added by `with_faults`, has its whole effect.
    """

    view: View
    size: Size  # of the maps
    output: NetworkOutput
    depth: DepthField
    maps: Maps
    road: Road
    scale: ScaleEstimate
    own_motion: OwnMotion
    calibration: CalibrationReport
    sized: SizedObjects | None  # None from a model with no object head
    tracks: tuple[TrackState, ...]
    faults: Faults
    prior: ModelPrior
    settings: StreamSettings
    lidar_agrees: bool | None = None  # with the intervals, where a LiDAR has scored them

    def with_faults(self, faults: Faults) -> "Result":
        return replace(self, faults=self.faults + faults)

    @property
    def trusted(self) -> bool:
        return self.faults.trusted

    @property
    def calibrated(self) -> bool:
        """Whether the frame is trusted, with intervals that were measured on this camera."""
        if not self.trusted:
            return False
        if self.lidar_agrees is not None:
            return self.lidar_agrees
        if self.calibration.state is State.CALIBRATED:
            return True
        fitted = self.prior.was_fitted_to(self.output.view_rad, self.view.given_mount)
        return fitted and Fault.MOUNT_CHANGED not in self.faults

    @property
    def scale_values(self) -> dict[str, object]:
        """What a status says of the scale."""
        return {"scale_source": self.scale.source.value, "scale_sigma": round(self.scale.sigma, 3)}

    @property
    def to_save(self) -> SavedCalibration | None:
        """The self-calibration, if it is complete and this frame bears it out."""
        return self.calibration.to_save if self.trusted else None

    @cached_property
    def objects(self) -> tuple[TrackedObject, ...]:
        """Nearest first, if they were asked for."""
        confidence = self.settings.confidence
        return tuple(described(track, confidence, trusted=self.trusted) for track in self.tracks)

    @cached_property
    def prediction(self) -> Prediction:
        """The frame as users see it."""
        faults = self.faults
        maps = drawn(self.maps)
        if not self.prior.knows_classes:
            maps = {name: values for name, values in maps.items() if not name.startswith("class")}
        contradicted = Fault.MOUNT_MISMATCH in faults and self.view.frame.mount != UNKNOWN_MOUNT
        return Prediction(
            **maps,
            novelty=self.output.novelty,
            unfamiliar=Fault.UNFAMILIAR in faults or Fault.NOT_UPRIGHT in faults or contradicted,
            trusted=self.trusted,
            faults=faults.objections.by_label(),
            _intervals=self.prior.intervals,
            _error=self.depth.error,
            _sized=self.sized,
            _input_size=self.view.size,
        )

    @cached_property
    def sigmas(self) -> tuple[float, float]:
        """The distances of `lower_m` and `upper_m` from the depth, in standard deviations."""
        return self.prior.intervals.bounds(self.settings.confidence)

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
        return bounds_m(self.maps.depth, self.maps.uncertainty, self.sigmas)

    @property
    def lower_m(self) -> np.ndarray:
        return self._bounds_m[0]

    @property
    def upper_m(self) -> np.ndarray:
        return self._bounds_m[1]
