"""Holds the road that the network sees against the mount that it was told."""

import math
import statistics
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uq_perception.core.faults import MOUNT_MISMATCH, Faults
from uq_perception.geometry.camera import Camera, mount_of, pixel_rays
from uq_perception.geometry.mount import MAX_PITCH_DEG, Mount, tilt_deg
from uq_perception.geometry.road import RoadFit, RoadPlane, fit_road

MAX_CORRECTION = 1.4
# Of the road's log height: on a perfect plane, and more for the share of points that are off it.
NOISE, CLUTTER_NOISE = 0.02, 0.5
CLEAR_SUPPORT = 0.5  # of a plane that may contradict the mount
MAX_PITCH_GAP_DEG = 4.0
MAX_ROLL_GAP_DEG = 6.0
MAX_SKY_BELOW = 0.3  # share of the pixels well under the horizon; a wet bonnet mirrors some sky
BELOW_HORIZON_RAD = math.radians(5)


class RoadCheck(NamedTuple):
    scale: float  # by which to multiply the depth
    road: RoadPlane | None  # in the depth so scaled
    faults: Faults
    up: np.ndarray  # by the mount, or by the horizon that the network saw
    seen: bool = False  # the road was fitted to the depth, and is not just the mount's


def check_road(
    thumbnail: np.ndarray, camera: Camera, *, fitted: bool, seen_pitch_deg: float | None = None
) -> RoadCheck:
    """Finds the road in an h x w x 2 map of depth and error scale, for which `camera` is.

    Where no road shows, as behind a lorry, the mount is taken at its word. A `fitted` model's scale
    was measured against truth, so the road does not change it, and it needs no pitch. The pitch
    that the network saw stands in for an unknown one.
    """
    mount = mount_of(camera)
    if mount.pitch_deg is None and seen_pitch_deg is not None:
        mount = replace(mount, pitch_deg=np.clip(seen_pitch_deg, -MAX_PITCH_DEG, MAX_PITCH_DEG))
    depth_m, error_scale = thumbnail.reshape(-1, 2).T
    rows, columns = map(np.arange, thumbnail.shape[:2])
    rays = pixel_rays(camera, columns, rows).reshape(-1, 3)
    given = RoadPlane(mount.up, mount.height_m) if mount.height_m else None

    below = (rays @ mount.up < -BELOW_HORIZON_RAD) & ~np.isnan(depth_m)
    if below.any() and np.isposinf(depth_m[below]).mean() > MAX_SKY_BELOW:
        sky = "there is sky where the road should be; check the camera's pitch and roll"
        return RoadCheck(1.0, given, {MOUNT_MISMATCH: sky}, mount.up)

    # The network is unsure of a bonnet, so weighting keeps the fit off it.
    # A pixel with no depth becomes a point at the camera, where no road is looked for.
    points_m = rays * np.where(np.isfinite(depth_m), depth_m, 0)[:, None]
    fit = fit_road(points_m, 1 / np.square(error_scale), mount)
    if fit is None:
        return RoadCheck(1.0, given, {}, mount.up)
    if fitted and camera.pitch_deg is None:
        mount = Mount(mount.height_m, *tilt_deg(fit.plane.up))
    log_error = _log_scale_error(fit, mount)
    if cause := _tilt_mismatch(fit, mount) or _height_mismatch(log_error, mount):
        faults = {MOUNT_MISMATCH: cause} if fit.support > CLEAR_SUPPORT else {}
        return RoadCheck(1.0, given, faults, mount.up)
    noise = NOISE + CLUTTER_NOISE * (1 - fit.support)
    weight = log_error**2 / (log_error**2 + noise**2)  # an error within the noise is mostly left
    scale = 1.0 if fitted else math.exp(-weight * log_error)
    road = RoadPlane(fit.plane.up, scale * fit.plane.camera_height_m)
    return RoadCheck(scale, road, {}, mount.up, seen=True)


def _log_scale_error(fit: RoadFit, mount: Mount) -> float:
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
    if pitch_gap_deg <= MAX_PITCH_GAP_DEG and roll_gap_deg <= MAX_ROLL_GAP_DEG:
        return None
    return (
        f"the road shows a pitch of {round(pitch_deg)} and a roll of {round(roll_deg)} degrees, "
        f"not {round(mount.pitch_deg or 0)} and {round(mount.roll_deg or 0)}; give the mount"
    )


def _height_mismatch(log_error: float, mount: Mount) -> str | None:
    if mount.height_m is None or abs(log_error) < math.log(MAX_CORRECTION):
        return None
    seen_m = mount.height_m * math.exp(log_error)
    return f"the road appears {seen_m:.2f} m below the camera, not {mount.height_m:.2f} m"
