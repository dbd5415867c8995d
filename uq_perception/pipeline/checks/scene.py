"""Turns what the network says of the camera itself into faults."""

import numpy as np

from uq_perception.core.faults import BLINDED, MOUNT_MISMATCH, Faults
from uq_perception.geometry.mount import Mount
from uq_perception.inference.scene import Orientation
from uq_perception.pipeline.checks.road import MAX_PITCH_GAP_DEG

MAX_SOILED_SHARE = 0.08


def check_orientation(seen: Orientation | None, mount: Mount) -> Faults:
    """Holds the picture against the mount. Unlike the road check, this needs no road in view."""
    if seen is None:
        return {}
    if not seen.upright:
        return {MOUNT_MISMATCH: "the picture is on its side or upside down; give the camera's roll"}
    if mount.pitch_deg is None or abs(seen.pitch_deg - mount.pitch_deg) <= MAX_PITCH_GAP_DEG:
        return {}
    cause = f"the horizon shows a pitch of {seen.pitch_deg:.0f} degrees, not {mount.pitch_deg:.0f}"
    return {MOUNT_MISMATCH: cause}


def check_soil(soiled: np.ndarray) -> Faults:
    """`soiled` is a map of 1 where dirt hides the scene, else 0, and NaN where nothing counts.

    The whole frame loses its trust. Blanking the dirt alone would hide any obstacle that is
    mistaken for it.
    """
    if (share := np.count_nonzero(soiled > 0) / soiled.size) > MAX_SOILED_SHARE:
        return {BLINDED: f"dirt seems to cover {share:.0%} of the lens"}
    return {}
