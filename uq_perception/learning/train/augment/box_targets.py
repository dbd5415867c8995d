"""The vehicles and people of a training view, as the rows of its `objects` array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.geometry.box import Box
from uq_perception.io.sample import BoxLabel
from uq_perception.learning.train.augment.viewpoint import Viewpoint

MAX_TARGETS = 64
IGNORED = -1  # as a kind; 0 pads the array
MIN_SHARE_IN_VIEW = 0.2
MIN_HEIGHT_PX = 7.0
MIN_RANGE_M = 0.5


class Target(NamedTuple):
    """One row. Edges are in the view's pixels, and what is not known is NaN."""

    kind: int
    left: float
    top: float
    right: float
    bottom: float
    log_metres_a_row: float = math.nan  # its range over the focal length
    log_foot: float = math.nan  # the depth of its nearest corner over its range
    log_length: float = math.nan
    log_height: float = math.nan
    log_width: float = math.nan
    alpha_rad: float = math.nan
    is_clear: bool = False  # as `BoxLabel.is_clear`, and not pasted


def target_of(label: BoxLabel, viewpoint: Viewpoint) -> Target:
    """Moves a frame's label into a view of it."""
    left, top, right, bottom = label.box
    x, y = label.box.centre
    middles = np.array([[[left, y], [x, top], [right, y], [x, bottom]]])
    moved = cv2.perspectiveTransform(middles, viewpoint.homography(viewpoint.source))[0]
    target = Target(label.kind or IGNORED, moved[0, 0], moved[1, 1], moved[2, 0], moved[3, 1])
    if (cuboid := label.cuboid) is None:
        return target
    range_m = max(MIN_RANGE_M, (viewpoint.rotation @ cuboid.face_m)[2])
    foot = max(MIN_RANGE_M, cuboid.nearest_m) / max(MIN_RANGE_M, cuboid.face_m[2])
    logs = np.log([range_m / viewpoint.camera.fy, foot, *cuboid.size_m])
    return Target._make([*target[:5], *logs, cuboid.alpha_rad, label.is_clear])


def as_array(targets: Sequence[Target], whole: Box) -> np.ndarray:
    """Returns MAX_TARGETS rows, cut to the view. What is tiny or barely in it is ignored."""
    rows = []
    for target in targets:
        box = Box(*target[1:5])
        if part := box.within(whole):
            in_view = math.prod(part.size) / math.prod(box.size)
            is_large = part.size[1] > whole.size[1] / 2
            counts = (in_view > MIN_SHARE_IN_VIEW or is_large) and part.size[1] > MIN_HEIGHT_PX
            rows.append([target.kind if counts else IGNORED, *part, *target[5:]])
    rows.sort(key=lambda row: row[2] - row[4])  # the tallest first
    array = np.zeros((MAX_TARGETS, len(Target._fields)), np.float32)
    array[: len(rows)] = np.reshape(rows[:MAX_TARGETS], (-1, array.shape[1]))
    return array
