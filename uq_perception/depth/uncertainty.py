"""The whole formula of the published uncertainty. Training and `fit` call it too.

    uncertainty = depth * sqrt(local^2 + camera^2 + scale^2)

local   The network's error scale, times the model's `sigma_per_scale`, with a drift for a scene
        far from the training data. Driving rescales it by the conformal factor.
camera  For a camera that the model was not measured on. It goes only where driving has checked.
scale   The scale estimator's posterior: the noise of its sources, and `height_sigma`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core.depth_field import DepthField, ErrorBudget
from uq_perception.geometry.images import resize_map
from uq_perception.geometry.mount import Mount
from uq_perception.model.interval_table import IntervalTable
from uq_perception.model.prior import ModelPrior


@dataclass(frozen=True)
class UncertaintyTuning:
    # Both tuned on training drives. The conformal factor then rescales what they give.
    max_narrowing: float = 0.4  # of `local`, in a cell with full support from triangulated points
    fused_floor: float = 0.02
    # Guessed. The model's term for an unknown height was measured on cars alone, and allowing for
    # any vehicle costs little while the height is about to be measured.
    awaited_height: float = 0.15


TUNING = UncertaintyTuning()


class IntervalCheck(NamedTuple):
    """What triangulated points have shown of the intervals."""

    factor: float = 1.0  # the conformal factor on `fused_sigma`
    support: np.ndarray | None = None  # h x w, 0 to 1; only on a frame that the check holds for


def local_sigma(table: IntervalTable, error_scale: np.ndarray, depth_novelty: float) -> np.ndarray:
    """Returns the network's own sigma, from the scale that its error head gives."""
    drift = table.shift_gain * max(0.0, depth_novelty - table.shift_start)
    return np.hypot(table.sigma_per_scale * error_scale, drift)


def camera_sigma(prior: ModelPrior, view_rad: Sequence[float], mount: Mount) -> float:
    """Returns what a field of view or a mount that the model was not measured on adds."""
    return prior.strangeness(view_rad, mount) * prior.intervals.other_camera_sigma


def unknown_mount_sigma(prior: ModelPrior, view_rad: Sequence[float], mount: Mount) -> float:
    """Returns what it costs the scale that the network was told no height, or no pitch."""
    height = prior.intervals.unknown_height_sigma if mount.height_m is None else 0
    pitch = prior.intervals.unknown_pitch_sigma if mount.pitch_deg is None else 0
    share = prior.strangeness(view_rad, mount) if prior.knows_its_vehicle else 1
    return share * math.hypot(height, pitch)


def height_sigma(unknown_mount: float, unconfirmed: float, speed: float, awaited: bool) -> float:
    """Returns the error that every source of scale shares, as each rests on the camera's height.

    `unconfirmed` spans the heights found so far, and `speed` is the sigma of the log speed that
    they were found by. A height is `awaited` while the vehicle moves and has none yet.
    """
    return math.hypot(unknown_mount, unconfirmed, speed, TUNING.awaited_height if awaited else 0)


def fused_sigma(local: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Returns `local` as triangulated points leave it. This is what the conformal check scores."""
    support = resize_map(support, (local.shape[1], local.shape[0]))
    return np.hypot(local * (1 - TUNING.max_narrowing * support), TUNING.fused_floor)


def apply_check(depth: DepthField, check: IntervalCheck) -> DepthField:
    """Rescales the budget by the conformal check. Any cell may widen, but only static ones narrow.

    No point on a vehicle or a person is ever checked, so those also keep the camera's term.
    """
    error = depth.error
    local = error.local * max(1, check.factor)
    camera = error.camera
    if check.support is not None:
        # Eroded, or drawing the maps would blend a narrow cell into the outline of a vehicle.
        checked = cv2.erode(depth.static.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        local = np.where(checked, fused_sigma(error.local, check.support) * check.factor, local)
        camera = camera * ~checked
    return replace(depth, error=ErrorBudget(local, camera, error.scale, error.averages_out))
