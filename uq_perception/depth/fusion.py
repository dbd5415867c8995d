"""Corrects a frame's depth by triangulated points, and filters it in time."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.depth.motion import Motion, rescaled
from uq_perception.depth.scale import ScaleEstimate
from uq_perception.geometry.camera import projected_map
from uq_perception.geometry.images import interpolate, resize_map


@dataclass(frozen=True)
class FusionTuning:
    """All tuned on training drives."""

    keyframe_weight: float = 0.6  # against this frame's, where both show the same surface
    # The gap in log depth that counts as the same surface is two sigmas, within these limits.
    min_gap: float = 0.1
    max_gap: float = 0.35


TUNING = FusionTuning()


def fuse(depth: DepthField, motion: Motion | None, scale: ScaleEstimate) -> DepthField:
    """Returns a field in metres with its static cells corrected. The budget stays as it is."""
    if motion is None:
        return depth
    coarse = depth.coarse
    corrected = replace(coarse, log_depth=coarse.log_depth + motion.correction)
    before = motion.before.depth
    before = replace(before, log_depth=before.log_depth + (scale.log_scale - motion.log_scale))
    change = motion.correction + filter_in_time(corrected, before, rescaled(motion, scale))
    return replace(depth, log_depth=depth.log_depth + resize_map(change, depth.size))


def filter_in_time(now: DepthField, before: DepthField, transform: np.ndarray) -> np.ndarray:
    """Returns the change of log depth that draws static cells towards what `before` had for them.

    `transform` is the 4 x 4 later camera from the earlier, in metres. A cell whose depth jumps
    keeps its new one, so an object that appears is not delayed.
    """
    back = np.linalg.inv(transform)[:3].astype(np.float32)
    then_m = cv2.transform(now.rays * cv2.merge([np.exp(now.log_depth)] * 3), back)
    places_px, expected_m = projected_map(before.camera, then_m, nearest=0.1)
    gap = interpolate(before.log_depth, places_px) - np.log(expected_m)
    known = cv2.remap(before.static.view(np.uint8), places_px, None, cv2.INTER_NEAREST)
    reach = (2 * now.error.local).clip(TUNING.min_gap, TUNING.max_gap)
    same = np.exp(-np.square(np.square(gap / reach)))
    return TUNING.keyframe_weight * same * (known & now.static) * gap
