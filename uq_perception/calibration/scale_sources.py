"""Decides which source gives a camera its scale, and whether another contradicts it."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from uq_perception.calibration.height_gate import HeightGate, heights_differ
from uq_perception.calibration.saved import SavedCalibration
from uq_perception.calibration.size_filter import SizeFilter
from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.frame import Frame
from uq_perception.depth.outline_sightings import sight_outlines
from uq_perception.depth.scale import ScaleMeasurement, ScalePrior, ScaleSource
from uq_perception.depth.sightings import sight_instances
from uq_perception.depth.uncertainty import height_sigma, unknown_mount_sigma
from uq_perception.model.outputs import NetworkOutput
from uq_perception.model.prior import ModelPrior

OFFSET_FRAMES = 30  # tuned on training drives
ROAD_GAP = 0.13  # guessed; a larger gap to the sizes is never the road's error, and is followed
UNKNOWN = (
    "nothing gives the scale yet; give the camera's height or the vehicle's speed, "
    "or wait until cars or people are in view"
)


class ScaleSources:
    """Holds the speed, the given or saved height, a fit, and the sizes of cars and people.

    The sizes are the weakest. They give the scale where nothing else does, and otherwise only
    widen its error or veto it.
    """

    def __init__(
        self, prior: ModelPrior, given_m: float | None, saved: SavedCalibration | None
    ) -> None:
        self._prior = prior
        self._given_m = given_m
        self._sizes = SizeFilter(prior.assumed_height_m)
        saved_m = saved.mount.height_m if saved else None
        self.height = HeightGate(given_m, saved_m, prior.assumed_height_m, self._sizes)
        self._log_offsets: deque[float] = deque(maxlen=OFFSET_FRAMES)
        if saved and saved.model == prior.weights_id:
            self._log_offsets.append(math.log(saved.scale))

    @property
    def source(self) -> ScaleSource:
        if self.height.height_m or (self.height.settled_m and not self.height.is_restored):
            return ScaleSource.SPEED
        if not self._prior.needs_mount:
            return ScaleSource.FIT
        if self._given_m or self.height.settled_m:
            return ScaleSource.HEIGHT
        return ScaleSource.OBJECTS if self._sizes.estimate else ScaleSource.NONE

    @property
    def is_checked(self) -> bool:
        """Whether this camera's scale was measured: by the speed, or by sizes against a height."""
        if self.source is ScaleSource.HEIGHT:
            return self._sizes.bears_out(self.height.settled_m or self._given_m)
        return self.height.is_steady

    @property
    def log_offset(self) -> float:
        """By which the speed has lately shown the network to be off on the measured height."""
        usable = self._log_offsets and (self.height.height_m or self.height.settled_m)
        return float(np.median(self._log_offsets)) if usable else 0.0

    def learn_offset(self, log_offset: float | None, told_m: float | None) -> None:
        if log_offset is not None and told_m and not heights_differ(told_m, self.height.height_m):
            self._log_offsets.append(log_offset)

    def forget_offset(self) -> None:
        self._log_offsets.clear()

    def learn_sizes(
        self, frame: Frame, output: NetworkOutput, depth: DepthField, up: np.ndarray, faults: Faults
    ) -> None:
        """Measures the cars and people in a judged frame. One with no stamp stands alone."""
        if frame.stamp_ns is None:
            self._sizes.forget()
        if faults.may_learn and self._sizes.is_due(frame.time_s):
            if output.instances:
                sightings = sight_instances(output.instances(), output.camera, depth, up)
            else:
                sightings = sight_outlines(output, depth, up)
            self._sizes.add(frame.time_s, sightings, self._scaled_to_m(depth))

    def scale_prior(
        self, frame: Frame, output: NetworkOutput, depth: DepthField, *, confirmed: bool
    ) -> ScalePrior:
        """Returns what is known of the scale of `depth`, which is still the network's own."""
        told_m = depth.camera.height_m
        source = self.source
        by_sizes = None
        mount = output.mount
        # In the frame that first gives a height by the speed, the network has not been told it.
        if self._prior.needs_mount and told_m is None and (estimate := self._sizes.estimate):
            log_scale = math.log(estimate.height_m / self._prior.assumed_height_m)
            by_sizes = ScaleMeasurement(log_scale, estimate.sigma)
            mount = replace(mount, height_m=mount.height_m or estimate.height_m)
        unconfirmed = 0.0 if confirmed else self.height.span(told_m)
        if frame.is_moving and self._prior.needs_mount and told_m is None:
            unconfirmed = max(unconfirmed, self.height.awaited(frame.time_s))
        speed_sigma = self.height.speed_sigma if frame.is_moving else None
        unchecked = speed_sigma is None and source in (ScaleSource.SPEED, ScaleSource.HEIGHT)
        if unchecked and source is ScaleSource.SPEED:  # which may have been off before it failed
            speed_sigma = math.hypot(self.height.height_sigma, self.log_offset)
        sigma = height_sigma(
            unknown_mount=unknown_mount_sigma(self._prior, output.view_rad, mount),
            unconfirmed=unconfirmed,
            speed=speed_sigma or 0,
            doubted=self._doubt(depth),
            unchecked=unchecked,
        )
        return ScalePrior(self.log_offset, self._prior.max_scale_sigma, sigma, source, by_sizes)

    def size_gap(self, depth: DepthField) -> ScaleMeasurement:
        """Returns the log of the metres in use over those by the sizes of cars and people.

        Its sigma is all that a range by size shares with the rest of the frame.
        """
        if self.source in (ScaleSource.NONE, ScaleSource.OBJECTS):
            return ScaleMeasurement(0.0, depth.error.scale)
        in_use_m = self._in_use_m(depth)
        apparent = self._sizes.apparent
        gap = math.log(in_use_m / apparent.height_m)
        explained = math.exp(-((gap / ROAD_GAP) ** 4))
        share = 1 - explained * self._sizes.chance_of_agreeing(in_use_m)
        variance = share * (apparent.sigma**2 + depth.error.scale**2 + (1 - share) * gap**2)
        return ScaleMeasurement(share * gap, math.sqrt(variance))

    def faults(self, depth: DepthField, *, confirmed: bool) -> Faults:
        """Says that there is no source, or what speaks against the one in use."""
        faults = self.height.faults(0.0 if confirmed else self.height.span(depth.camera.height_m))
        if self.source is ScaleSource.NONE:
            return faults + Fault.SCALE_UNKNOWN.because(UNKNOWN)
        return faults + self._veto(depth)

    def _scaled_to_m(self, depth: DepthField) -> float:
        """Returns the height of camera for which the network's depth is right as it is."""
        if self._prior.follows_height and depth.camera.height_m:
            return depth.camera.height_m
        if self._prior.needs_mount:
            return self._prior.assumed_height_m
        return self._prior.mount.height_m or self._prior.assumed_height_m

    def _in_use_m(self, depth: DepthField) -> float:
        """Returns the height of camera that the corrected depth stands for."""
        if self._prior.needs_mount:
            return self.height.height_m or self._scaled_to_m(depth)
        return self._scaled_to_m(depth) * math.exp(self.log_offset)

    @property
    def _stands_alone(self) -> bool:
        """Whether the scale has one source, which only the sizes can check.

        A speed and a given height that agree are two sources against one, and stand.
        """
        by_speed_m = self.height.height_m
        agreed = by_speed_m and self._given_m and not heights_differ(by_speed_m, self._given_m)
        return not agreed and self.source not in (ScaleSource.NONE, ScaleSource.OBJECTS)

    def _doubt(self, depth: DepthField) -> float:
        """Returns the sigma that the sizes add. Only a veto outweighs the true depth of a fit."""
        in_use_m = self._in_use_m(depth)
        is_measured = self.source is ScaleSource.FIT and not self._sizes.vetoes(in_use_m)
        return self._sizes.doubt(in_use_m) if self._stands_alone and not is_measured else 0.0

    def _veto(self, depth: DepthField) -> Faults:
        in_use_m = self._in_use_m(depth)
        if not (self._stands_alone and (by_sizes_m := self._sizes.vetoes(in_use_m))):
            return NO_FAULTS
        sizes = f"by the sizes of cars and people the camera is about {by_sizes_m:.1f} m high"
        if self.source is ScaleSource.SPEED:
            return Fault.SPEED_MISMATCH.because(
                f"{sizes}, but by the speed {in_use_m:.1f} m; "
                "send metres a second, or give the camera's true height"
            )
        remedy = "correct the height"
        if self.source is ScaleSource.FIT:
            remedy = "the model was fitted to another camera"
        elif self.height.is_restored:
            remedy = "that is from self_calibration_file, which ~/reset_calibration forgets"
        return Fault.MOUNT_MISMATCH.because(f"{sizes}, not {in_use_m:.2f} m; {remedy}")
