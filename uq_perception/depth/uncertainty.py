"""The whole formula of the published uncertainty. Training and `fit` call it too.

    uncertainty = depth * sqrt(local^2 + camera^2 + scale^2)

local   The network's error scale, times the model's `sigma_per_scale` and the factor of the cell's
        group, with a drift for a scene far from the training data. Driving rescales it by the
        conformal factor of that group.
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
    max_narrowing: float = 0.6  # of `local`, in a cell with full support from triangulated points
    fused_floor: float = 0.02
    # Guessed: a height changes with the load, and without a speed nothing checks the road.
    unchecked_height: float = 0.03


TUNING = UncertaintyTuning()


class IntervalCheck(NamedTuple):
    """What triangulated points have shown of the intervals."""

    # The conformal factors on `fused_sigma`. A group that is None was not checked.
    ground: float | None = None
    standing: float | None = None
    widening: float = 1.0  # for every cell that may not narrow
    support: np.ndarray | None = None  # h x w, 0 to 1; only on a frame that the check holds for


def local_sigma(
    table: IntervalTable, error_scale: np.ndarray, groups: np.ndarray, depth_novelty: float
) -> np.ndarray:
    """Returns the network's own sigma, from its error head's scale and each cell's group."""
    sigma_per_scale = np.array(table.group_factors, error_scale.dtype) * table.sigma_per_scale
    drift = table.shift_gain * max(0.0, depth_novelty - table.shift_start)
    return np.hypot(sigma_per_scale.take(groups) * error_scale, drift)


def camera_sigma(prior: ModelPrior, view_rad: Sequence[float], mount: Mount) -> float:
    """Returns what a field of view or a mount that the model was not measured on adds."""
    return prior.strangeness(view_rad, mount) * prior.intervals.other_camera_sigma


def unknown_mount_sigma(prior: ModelPrior, view_rad: Sequence[float], mount: Mount) -> float:
    """Returns what it costs the scale that the network was told no height, or no pitch."""
    height = prior.intervals.unknown_height_sigma if mount.height_m is None else 0
    pitch = prior.intervals.unknown_pitch_sigma if mount.pitch_deg is None else 0
    share = prior.strangeness(view_rad, mount) if prior.knows_its_vehicle else 1
    return share * math.hypot(height, pitch)


def height_sigma(
    unknown_mount: float, unconfirmed: float, speed: float, doubted: float, *, unchecked: bool
) -> float:
    """Returns the error that every source of scale shares, as each rests on the camera's height.

    `unconfirmed` spans the heights found so far, `speed` is the sigma of the log speed that they
    were found by, and `doubted` allows for sizes that speak against the height. A height is
    `unchecked` in a frame that has no sound speed.
    """
    return math.hypot(
        unknown_mount, unconfirmed, speed, doubted, TUNING.unchecked_height * unchecked
    )


def fused_sigma(local: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Returns `local` as triangulated points leave it. This is what the conformal check scores."""
    support = resize_map(support, (local.shape[1], local.shape[0]))
    return np.hypot(local * (1 - TUNING.max_narrowing * support), TUNING.fused_floor)


def apply_check(depth: DepthField, check: IntervalCheck) -> DepthField:
    """Rescales the budget by the conformal check. A cell narrows only if its kind was checked.

    No point on a vehicle or a person ever is, so those also keep the camera's term.
    """
    error = depth.error
    local = error.local * check.widening
    camera = error.camera
    if check.support is not None:
        fused = fused_sigma(error.local, check.support)
        # Eroded, or drawing the maps would blend a narrow cell into the outline of its neighbour.
        static = depth.static & _eroded(depth.static | ~depth.valid)
        ground = _eroded(depth.ground)
        for factor, cells in ((check.ground, ground), (check.standing, static & ~ground)):
            if factor is not None:
                local = np.where(cells, fused * factor, local)
                camera = camera * ~cells
    return replace(depth, error=ErrorBudget(local, camera, error.scale, error.averages_out))


def _eroded(mask: np.ndarray) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
