"""Finds an obstacle straight ahead of which only the top edge reaches into the frame.

With no foot and no outline to go by, the network places it too far, or takes parts of it for road.
"""

from dataclasses import dataclass

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.geometry.mount import quarter_turns
from uq_perception.geometry.road import RoadPlane


@dataclass(frozen=True)
class SliverLimits:
    """All guessed, and then tried on training drives and frames."""

    raised_heights: float = 0.2  # above the road, in camera heights
    max_rise_rad: float = 0.04  # into the frame
    ahead_rad: float = 0.2  # to each side
    widths_rad: tuple[float, float] = (0.08, 0.75)  # a wider one is a bonnet


LIMITS = SliverLimits()


def check_sliver(depth: DepthField, road: RoadPlane | None) -> Faults:
    """`road` is on the scale of `depth`."""
    if road is None:
        return NO_FAULTS
    coarse = depth.coarse
    cell_rad = 1 / coarse.camera.fy
    rows = max(1, round(LIMITS.max_rise_rad / cell_rad)) + 1
    turns = quarter_turns(road.up)
    rays, log_depth, valid = (
        np.rot90(one, turns)[-rows:] for one in (coarse.rays, coarse.log_depth, coarse.valid)
    )
    heights = road.height_m(rays * np.exp(log_depth)[..., None]) / road.camera_height_m
    raised = valid & (heights > LIMITS.raised_heights)
    aside = np.abs(rays[-1] @ np.cross(road.up, (0, 0, 1)))
    sliver = raised[-1] & ~raised[0] & (aside < LIMITS.ahead_rad)
    least_rad, most_rad = LIMITS.widths_rad
    if sliver.sum() * cell_rad < least_rad or raised[-1].sum() * cell_rad > most_rad:
        return NO_FAULTS
    return Fault.HIDDEN_ROAD.because(
        "something close ahead shows too little of itself to be ranged"
    )
