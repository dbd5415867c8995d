"""Fits a plane to the road that the network sees, and compares it with the mount."""

import math
import statistics
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.view import View
from uq_perception.depth.motion import Motion
from uq_perception.depth.scale import ScaleEstimate, ScaleMeasurement
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.mount import MAX_PITCH_DEG, Mount, tilt_deg
from uq_perception.geometry.road import RoadFit, RoadPlane, fit_road
from uq_perception.model.outputs import NetworkOutput
from uq_perception.model.prior import ModelPrior


@dataclass(frozen=True)
class RoadLimits:
    """All guessed."""

    flat_sigma: float = 0.02  # of the road's log height, on a perfect plane
    clutter_sigma: float = 0.5  # more, for the share of points that are off it
    clear_support: float = 0.5  # of a plane that may contradict the mount
    max_height_factor: float = 1.4
    max_pitch_gap_deg: float = 4.0
    max_roll_gap_deg: float = 6.0
    max_sky_below: float = 0.3  # of the cells well under the horizon; a wet bonnet mirrors some
    below_horizon_rad: float = math.radians(5)


LIMITS = RoadLimits()
MAX_CELLS = 6000  # that are searched


class Road(NamedTuple):
    """Where the road lies, in the rectified camera's frame."""

    up: np.ndarray  # a unit vector, by the mount or by the horizon that the network saw
    plane: RoadPlane | None
    seen: bool = False  # the plane was fitted to the depth, and is not just the mount's
    scale: ScaleMeasurement | None = None  # that puts it at the known height
    faults: Faults = NO_FAULTS

    def in_metres(self, scale: ScaleEstimate, motion: Motion | None) -> "Road":
        """Returns the road as it lies in the corrected depth."""
        if motion and motion.road and not self.faults:
            return self._replace(plane=motion.road.scaled(scale.log_scale), seen=True)
        if self.plane and self.seen:
            return self._replace(plane=self.plane.scaled(scale.log_scale))
        return self


def find_road(depth: DepthField, output: NetworkOutput, view: View, prior: ModelPrior) -> Road:
    """Finds the road in the network's own depth.

    Where none shows, as behind a lorry, the mount is taken at its word. The pitch that the network
    saw stands in for an unknown one.
    """
    given = mount_of(depth.camera).with_defaults(prior.default_mount)
    mount = given
    if mount.pitch_deg is None and output.pitch_deg is not None:
        mount = replace(mount, pitch_deg=np.clip(output.pitch_deg, -MAX_PITCH_DEG, MAX_PITCH_DEG))
    unseen = Road(mount.up, RoadPlane(mount.up, mount.height_m) if mount.height_m else None)

    coarse = depth.coarse
    every = np.s_[:, :: math.ceil(coarse.valid.size / MAX_CELLS)]
    valid = coarse.valid[every]
    below = coarse.rays[every] @ mount.up < -LIMITS.below_horizon_rad
    if (hidden := view.hidden(coarse.size)) is not None:
        below &= ~hidden[every]
    if below.any() and np.mean(~valid[below]) > LIMITS.max_sky_below:
        sky = "there is sky where the road should be; check the camera's pitch and roll"
        return unseen._replace(faults=Fault.MOUNT_MISMATCH.because(sky))

    # The network is unsure of a bonnet, so weighting keeps the fit off it.
    points_m = coarse.rays[every][valid] * np.exp(coarse.log_depth[every][valid, None])
    if (fit := fit_road(points_m, coarse.error.local[every][valid] ** -2, mount)) is None:
        return unseen
    if given.pitch_deg is None and not prior.needs_mount:
        mount = Mount(mount.height_m, *tilt_deg(fit.plane.up))
    log_error = _log_height_error(fit, mount)
    if cause := _tilt_mismatch(fit, mount) or _height_mismatch(log_error, mount):
        clear = fit.support > LIMITS.clear_support
        faults = Fault.MOUNT_MISMATCH.because(cause) if clear else NO_FAULTS
        return Road(mount.up, unseen.plane, faults=faults)
    sigma = LIMITS.flat_sigma + LIMITS.clutter_sigma * (1 - fit.support)
    scale = ScaleMeasurement(-log_error, sigma) if mount.height_m else None
    return Road(mount.up, fit.plane, seen=True, scale=scale)


def _log_height_error(fit: RoadFit, mount: Mount) -> float:
    """Returns the log of the road's apparent distance below the camera over the known height.

    That distance is measured twice: to the fitted plane, whose tilt is noisy, and to the middle of
    the road along the mount's vertical, which a wrong pitch would bias.
    """
    if mount.height_m is None:
        return 0.0
    seen_m = np.array([fit.plane.camera_height_m, -fit.centre_m @ mount.up])
    errors = np.log(seen_m.clip(min=1e-3) / mount.height_m).tolist()
    # With no pitch to go by, only as much as both agree on.
    return statistics.median([*errors, 0]) if mount.pitch_deg is None else statistics.mean(errors)


def _tilt_mismatch(fit: RoadFit, mount: Mount) -> str | None:
    pitch_deg, roll_deg = tilt_deg(fit.plane.up)
    pitch_gap_deg = abs(pitch_deg - (mount.pitch_deg or 0))
    roll_gap_deg = abs(math.remainder(roll_deg - (mount.roll_deg or 0), 360))
    if pitch_gap_deg <= LIMITS.max_pitch_gap_deg and roll_gap_deg <= LIMITS.max_roll_gap_deg:
        return None
    return (
        f"the road shows a pitch of {round(pitch_deg)} and a roll of {round(roll_deg)} degrees, "
        f"not {round(mount.pitch_deg or 0)} and {round(mount.roll_deg or 0)}; give the mount"
    )


def _height_mismatch(log_error: float, mount: Mount) -> str | None:
    if mount.height_m is None or abs(log_error) < math.log(LIMITS.max_height_factor):
        return None
    seen_m = mount.height_m * math.exp(log_error)
    return f"the road appears {seen_m:.2f} m below the camera, not {mount.height_m:.2f} m"
