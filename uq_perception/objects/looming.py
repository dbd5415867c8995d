"""Looming: how an object moved and grew between two pictures, which needs no depth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.box import Box
from uq_perception.odometry.features import follow_patches

PATCH_PX = 96  # an object is followed at about this size, whatever its own
MARGIN = 0.5  # of its size, around it
CORNERS = 40
MIN_CORNERS = 6
RIM_PX = 3  # around a corner, that tells whether it is one
WINDOW_PX = 11
RETURN_PX = 0.5
MIN_SIGMA = 0.003  # this and the next are guessed
SIGMA_PER_GROWTH = 0.15


class Looming(NamedTuple):
    box: Box  # where the object is now
    log_growth: float  # which is the fall in its log range
    sigma: float


def follow(
    before: np.ndarray, now: np.ndarray, box: Box, mask: np.ndarray, nearer: Sequence[Box]
) -> Looming | None:
    """Follows corners on an object's mask from one grey picture to another, if enough hold.

    Those in the `nearer` boxes are another object's.
    """
    width, height = box.size
    x, y = box.centre
    zoom = min(2.0, PATCH_PX / math.sqrt(width * height))
    reach = MARGIN * math.sqrt(width * height) + 8
    left, top = max(0, round(box.left - reach)), max(0, round(box.top - reach))
    window = np.s_[top : round(box.bottom + reach), left : round(box.right + reach)]
    old, new = (cv2.resize(one[window], None, fx=zoom, fy=zoom) for one in (before, now))
    stretch = np.array(
        [[width / mask.shape[1], 0, box.left - left], [0, height / mask.shape[0], box.top - top]]
    )
    on_it = cv2.warpAffine(
        mask.view(np.uint8), zoom * stretch, old.shape[::-1], flags=cv2.INTER_NEAREST
    )
    for other in nearer:
        start, end = ((np.reshape(other, (2, 2)) - (left, top)) * zoom).astype(int).tolist()
        cv2.rectangle(on_it, start, end, (0,), cv2.FILLED)
    # A corner on the outline is half background.
    on_it = cv2.erode(on_it, np.ones((7, 7), np.uint8))
    if len(starts := _corners(old, on_it)) < MIN_CORNERS:
        return None
    ends, missed_px, _ = follow_patches(old, new, starts, WINDOW_PX, levels=3)
    held = missed_px < RETURN_PX
    if held.sum() < MIN_CORNERS:
        return None
    starts, ends = starts[held], ends[held]
    if (growth := _growth(starts, ends)) is None:
        return None
    scale = math.exp(growth[0])
    centre = zoom * np.array([x - left, y - top])
    x, y = np.median(ends - scale * (starts - centre), axis=0) / zoom + (left, top)
    return Looming(Box.around(float(x), float(y), scale * width, scale * height), *growth)


def _corners(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns N x 2 corners on the mask. OpenCV would search the whole picture for them."""
    left, top, width, height = cv2.boundingRect(mask)
    left, top = max(0, left - RIM_PX), max(0, top - RIM_PX)
    window = np.s_[top : top + height + 2 * RIM_PX, left : left + width + 2 * RIM_PX]
    found = cv2.goodFeaturesToTrack(grey[window], CORNERS, 0.02, 4, mask=mask[window])
    return np.zeros((0, 2)) if found is None else found[:, 0] + np.array([left, top], np.float32)


def _growth(starts: np.ndarray, ends: np.ndarray) -> tuple[float, float] | None:
    """Returns the median log growth between N x 2 corners that are far apart, and its sigma.

    Only heights count: an object that is passed, or that turns, also changes its width.
    """
    old, new = (one[:, None, 1] - one[:, 1] for one in (starts, ends))
    apart = (old > max(0.4 * old.max(), 8)) & (new > 0)
    if apart.sum() < MIN_CORNERS:
        return None
    growths = np.log(new[apart] / old[apart])
    middle = float(np.median(growths))
    scatter = 1.48 * float(np.median(np.abs(growths - middle)))
    return middle, math.hypot(
        2 * scatter / math.sqrt(len(starts)), MIN_SIGMA, SIGMA_PER_GROWTH * middle
    )
