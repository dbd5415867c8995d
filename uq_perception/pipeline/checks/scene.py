"""Finds the faults that the network's own outputs show."""

import math

import numpy as np

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.view import View
from uq_perception.geometry.camera import view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import quarter_turns
from uq_perception.model.graph import MIN_AGREEMENT
from uq_perception.model.outputs import NetworkOutput
from uq_perception.model.prior import ModelPrior
from uq_perception.pipeline.checks.road import LIMITS, Road

# All guessed.
MAX_SOILED_SHARE = 0.08
MAX_BLANK_GROUND_SHARE = 0.02  # of the frame, that hides the nearest road straight ahead
MIN_SIDE_PX = 32
MAX_ASPECT = 8
MIN_VIEW_DEG = 6.0  # along the longer side
BLANK_SIZE = (64, 64)


def check_scene(output: NetworkOutput, view: View, road: Road, prior: ModelPrior) -> Faults:
    """Returns the road's faults, and those of dirt, orientation, novelty and a relative net."""
    faults = road.faults + _dirt(output, view) + _orientation(output) + _alignment(output, road)
    faults += _shape(view) + _field_of_view(view) + _blank_ground(view, road)
    if output.novelty > prior.novelty_threshold:
        faults += Fault.UNFAMILIAR.because(f"the scene's novelty is {output.novelty:.2f}")
    return faults


def _shape(view: View) -> Faults:
    """The network answers for any picture, but has learnt from none so small or so narrow."""
    short, long = sorted(view.size)
    if short >= MIN_SIDE_PX and long <= MAX_ASPECT * short:
        return NO_FAULTS
    width, height = view.size
    return Fault.UNFAMILIAR.because(f"a picture of {width} x {height} shows too little")


def _field_of_view(view: View) -> Faults:
    """Depth grows with the focal length, so one that is absurd gives a street that looks sound."""
    left, above, right, below = view_angles_rad(view.camera, *view.size)
    if (view_deg := math.degrees(max(left + right, above + below))) >= MIN_VIEW_DEG:
        return NO_FAULTS
    return Fault.UNFAMILIAR.because(
        f"a focal length of {view.camera.fx:g} pixels leaves a view of {view_deg:.1f} degrees; "
        "check the intrinsics"
    )


def _blank_ground(view: View, road: Road) -> Faults:
    """A blank strip on the side that is down may be a black wall, until driving disproves that."""
    if not any(view.blank) or (hidden := view.hidden(BLANK_SIZE)) is None:
        return NO_FAULTS
    if (known := view.out_of_view(BLANK_SIZE)) is not None:
        hidden = hidden & ~known
    ahead = np.rot90(hidden, quarter_turns(road.up))[BLANK_SIZE[0] // 2 :, BLANK_SIZE[0] // 2]
    if (share := ahead.mean() / 2) <= MAX_BLANK_GROUND_SHARE:
        return NO_FAULTS
    return Fault.HIDDEN_ROAD.because(
        f"the lowest {share:.0%} of the frame is blank, and may be a wall; "
        "if it is the vehicle or a border, drive on a little or set bonnet_mask"
    )


def _dirt(output: NetworkOutput, view: View) -> Faults:
    """Dirt costs the whole frame: blanking it alone would hide an obstacle that is taken for it."""
    soiled = output.soil_logit > 0
    if (hidden := view.hidden(image_size(soiled))) is not None:
        soiled &= ~hidden
    if (share := np.mean(soiled)) <= MAX_SOILED_SHARE:
        return NO_FAULTS
    return Fault.BLINDED.because(f"dirt seems to cover {share:.0%} of the lens")


def _orientation(output: NetworkOutput) -> Faults:
    """Compares the picture with the mount. Unlike the road check, this needs no road in view."""
    if not output.upright:
        cause = "the picture is on its side or upside down; give the camera's roll"
        return Fault.NOT_UPRIGHT.because(cause)
    seen_deg = output.pitch_deg
    told_deg = output.mount.pitch_deg
    if seen_deg is None or told_deg is None or abs(seen_deg - told_deg) <= LIMITS.max_pitch_gap_deg:
        return NO_FAULTS
    cause = f"the horizon shows a pitch of {seen_deg:.0f} degrees, not {told_deg:.0f}"
    return Fault.MOUNT_MISMATCH.because(cause)


def _alignment(output: NetworkOutput, road: Road) -> Faults:
    """Says why a relative depth net got no scale from this frame."""
    if (share := output.agreement) is None:
        return NO_FAULTS
    if not share >= MIN_AGREEMENT:
        cause = f"no scale fits the relative depth to more than {share:.0%} of the view"
        return Fault.NO_ALIGNMENT.because(cause)
    cause = "relative depth takes its scale from the road, and none is in view"
    return NO_FAULTS if road.seen else Fault.NO_ROAD_FOR_SCALE.because(cause)
