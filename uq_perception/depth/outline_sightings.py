"""Sightings for a model with no object head: outlines in its class map, of the usual height."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.core.depth_field import DepthField
from uq_perception.depth.sightings import Sighting
from uq_perception.geometry.camera import pixel_rays, resized
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import quarter_turns
from uq_perception.model.outputs import NetworkOutput


@dataclass(frozen=True)
class UsualShape:
    """One kind of object, as the class head outlines it."""

    height_m: float
    aspects: tuple[float, float]  # width over height; a van or a lorry from behind is too narrow
    min_rows: int  # of the class map
    # How far the top of its outline lies behind its foot, in its own heights, seen from above and
    # from below.
    setbacks: tuple[float, float] = (0, 0)


# The heights and limits were fitted on `objects_train` and `cameras_train`; setbacks are guessed.
SHAPES = {
    classes.VEHICLE: UsualShape(1.60, (1.05, 5.0), 7, (1.5, 0.5)),
    classes.PERSON: UsualShape(1.63, (0.2, 0.7), 12),
}
PROBABILITIES = (0.68, 0.88)  # of the class, from the least that counts to a clear one
SIGMAS = (0.26, 0.11)  # of the log scale, at those two
OUTLIERS = 0.15  # the share of vans, children, and outlines that are wrong
MAX_FOOT_STEP = 0.15  # of log depth between two columns of one object
MAX_RECESSION = 1.8  # the metres that an object may lie further back for each metre of height
BLURRED_SHARE = 0.25  # of its height, over which its depth may blend into the background's
ROOF_QUANTILE = 0.85  # of its columns' heights
MAX_ROOF_RATIO = 1.3  # of that over their median
GROUND_ROWS = 2  # below the foot, where the depth is clear of the outline's blur


class _Columns(NamedTuple):
    """The tallest run of one class that ends on the ground, in each of W columns."""

    rows: np.ndarray  # its length; 0 where there is none
    probability: np.ndarray
    foot: np.ndarray  # W x 3 rays
    top_slope: np.ndarray  # the tangent of its top's elevation
    log_range: np.ndarray  # of its foot, along the ground
    height: np.ndarray  # on the network's scale, if its top were right above its foot


def sight_outlines(output: NetworkOutput, depth: DepthField, up: np.ndarray) -> list[Sighting]:
    """Finds the cars and people whose height can be measured. `up` is the road's unit normal."""
    size = image_size(output.class_id)
    camera = resized(depth.camera, depth.size, size)
    ground = cv2.resize(depth.valid.view(np.uint8), size).view(bool)
    ground &= classes.groups_of(output.class_id) == classes.ON_GROUND
    maps = (
        ground,
        cv2.resize(output.class_probability, size),
        cv2.resize(depth.log_depth, size),
        pixel_rays(camera, np.arange(size[0]), np.arange(size[1])),
    )
    turns = quarter_turns(up)  # for a camera on its side
    upright = [np.rot90(one, turns) for one in maps]
    found = []
    for kind in SHAPES:
        mask = np.rot90(output.class_id == kind, turns)
        if mask.any():
            found += _sightings(kind, _columns(mask, *upright, up=up))
    return found


def _columns(
    mask: np.ndarray,
    ground: np.ndarray,
    probability: np.ndarray,
    log_depth: np.ndarray,
    rays: np.ndarray,
    *,
    up: np.ndarray,
) -> _Columns:
    index = np.arange(len(mask), dtype=np.int16)[:, None]
    above = np.maximum.accumulate(np.where(mask, np.int16(-1), index), axis=0)  # the row over a run
    stands = mask[:-3] & ground[2:-1] & ground[3:] & ~mask[1:-2] & (above[:-3] >= 0)
    runs = (index - above)[:-3] * stands
    last = runs.argmax(axis=0)
    columns = np.arange(mask.shape[1])
    half_row = (rays[1, 0] - rays[0, 0]) / 2
    # From a high camera the cars of a queue rise one over another, so a run ends where it recedes.
    climbed_rad = (last - index).astype(np.float32) * np.float32(2 * np.linalg.norm(half_row))
    receded = log_depth - log_depth[last - 1, columns] - MAX_FOOT_STEP
    behind = (index < last - 1) & (receded > np.log1p(MAX_RECESSION * climbed_rad.clip(min=0)))
    behind &= rays @ up.astype(np.float32) < 0
    rows = runs[last, columns]
    own_rows = last - np.where(behind, index, -1).max(axis=0)
    rows = np.where(own_rows < (1 - BLURRED_SHARE) * rows, own_rows, rows)

    foot = rays[last, columns] + half_row
    below = rays[last + GROUND_ROWS, columns]
    top_slope = _slope(rays[last - rows, columns] + half_row, up)
    foot_slope = np.minimum(_slope(foot, up), -1e-3)
    farther = (_slope(below, up) / foot_slope).clip(1, 1.5)
    level = np.linalg.norm(np.cross(below, up), axis=1)
    log_range = log_depth[last + GROUND_ROWS, columns] + np.log(level * farther)
    height = (top_slope - foot_slope) * np.exp(log_range)
    sums = probability.cumsum(axis=0)
    mean = (sums[last, columns] - sums[last - rows, columns]) / rows.clip(min=1)
    measurable = (rows >= 3) & (foot_slope < -0.005) & (height > 0)
    return _Columns(rows * measurable, mean, foot, top_slope, log_range, height)


def _slope(rays: np.ndarray, up: np.ndarray) -> np.ndarray:
    return np.asarray(rays @ up / np.linalg.norm(np.cross(rays, up), axis=1).clip(min=1e-6))


def _sightings(kind: int, columns: _Columns) -> list[Sighting]:
    """Joins neighbouring columns into objects, and keeps those of the usual shape."""
    shape = SHAPES[kind]
    present = columns.rows > 0
    apart = np.diff(present) | (np.abs(np.diff(columns.log_range)) > MAX_FOOT_STEP) & present[1:]
    edges = [0, *(np.flatnonzero(apart) + 1).tolist(), len(present)]
    found = []
    for part in map(slice, edges, edges[1:]):
        if columns.rows[part].max() < shape.min_rows:
            continue
        one = _Columns(*(values[part] for values in columns))
        order = np.argsort(one.height)
        roof = order[round(ROOF_QUANTILE * (len(order) - 1))]
        size_rad = float(one.height[roof] / np.exp(one.log_range[roof]))
        aspect = float(np.linalg.norm(one.foot[-1] - one.foot[0])) / size_rad
        aspect /= float(np.linalg.norm(one.foot[roof]))
        if (
            shape.aspects[0] < aspect < shape.aspects[1]
            and (probability := one.probability.mean()) > PROBABILITIES[0]
            and one.height[roof] < MAX_ROOF_RATIO * one.height[order[len(order) // 2]]
        ):
            slope = min(float(one.top_slope[roof]), 1.0)
            height = one.height[roof] / (1 - slope * shape.setbacks[slope > 0])
            middle = one.foot[len(order) // 2]
            ray = middle / np.linalg.norm(middle)
            sigma = float(np.interp(probability, PROBABILITIES, SIGMAS))
            drop = one.height[roof] - one.top_slope[roof] * np.exp(one.log_range[roof])
            log_scale = math.log(shape.height_m / height)
            found.append(Sighting(kind, ray, size_rad, log_scale, sigma, float(drop), OUTLIERS))
    return found
