"""Tells a bonnet from a trailer that keeps pace, by its outline.

A bonnet is as wide as a vehicle and within arm's reach, so it spans an angle that nothing on the
road ahead does. It also slopes away at its ends, where a thing that stands has upright sides.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from uq_perception.core.view import Outline, outline_shares

COLUMNS = 64


@dataclass(frozen=True)
class BonnetShape:
    """All guessed from the widths of vehicles, and then tried on a drive with a bonnet."""

    sure_rad: float = 1.1  # a lorry would have to be within 2 m
    min_rad: float = 0.75  # and within 3.2 m; a part that is narrower is cut off
    min_frame_share: float = 0.25  # of a bonnet that runs out of a side of the frame
    min_found_share: float = 0.6  # of its columns; plain paint shows nothing
    max_end_share: float = 0.6  # of its height, at an end that is in view
    dome_rad: float = 0.03  # by which its middle may rise over its broad part


SHAPE = BonnetShape()


def as_bonnet(outline: Outline, view_rad: tuple[float, ...], *, manoeuvred: bool) -> Outline:
    """Returns an outline with its gaps closed and narrow rises cut, or none if it is no bonnet.

    `view_rad` is from `view_angles_rad`. One that is not surely wide enough must have stayed put
    while the vehicle `manoeuvred`.
    """
    if not any(outline):
        return ()
    shares = outline_shares(outline, COLUMNS)
    left, up, right, down = np.tan(view_rad)
    edges_rad = np.arctan(np.linspace(-left, right, COLUMNS + 1))
    found = np.flatnonzero(shares)
    first, last = found[[0, -1]]
    width_rad = edges_rad[last + 1] - edges_rad[first]
    free_ends = [end for end in (first, last) if 0 < end < COLUMNS - 1]
    may_be_wider = len(free_ends) < 2 and len(found) >= SHAPE.min_frame_share * COLUMNS
    wide = width_rad >= SHAPE.sure_rad or (
        manoeuvred and (width_rad >= SHAPE.min_rad or may_be_wider)
    )
    upright = width_rad < SHAPE.sure_rad and any(
        shares[end] > SHAPE.max_end_share * shares.max() for end in free_ends
    )
    if not wide or upright or len(found) < SHAPE.min_found_share * (last + 1 - first):
        return ()

    closed = shares.copy()
    closed[first : last + 1] = np.interp(np.arange(first, last + 1), found, shares[found])
    reach = min(round(COLUMNS * np.tan(SHAPE.min_rad / 2) / (left + right)), (last - first) // 2)
    element = np.ones((1, 2 * reach + 1), np.uint8)
    broad = cv2.morphologyEx(closed[None], cv2.MORPH_OPEN, element)[0]
    closed = np.minimum(closed, broad + SHAPE.dome_rad / (up + down))
    return outline if np.allclose(closed, shares) else tuple(closed.round(3).tolist())
