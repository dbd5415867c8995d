"""The range of the object in a box, with an error bar that was measured on whole objects.

Pixels count for more in the middle of the box, and on a vehicle, a person or an anomaly. The
nearest depth at which many of them lie is the object's. Where ground shows under it, that depth is
drawn towards the road's, because the network places a road better than a person.

The interval is a Student's t in log range. Its constants were fitted on 829 vehicles and people of
18 KITTI training drives, each seen by a decoder trained without its drive, and `camera_factor` on
`cameras_val`. Test results prompted the held-out decoders and the floor, but set no value.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import stdtrit

from uq_perception.core import classes
from uq_perception.core.depth_field import ErrorBudget
from uq_perception.core.maps import Maps
from uq_perception.core.statistics import weighted_quantile
from uq_perception.geometry.box import Box
from uq_perception.geometry.images import image_size, interpolate

NEEDS = ("depth", "anomaly", "classes")
SAMPLES = 24  # a side of the box
_PLACES = (np.arange(SAMPLES) + 0.5) / SAMPLES
_CENTRED = np.outer(*[np.sin(np.pi * _PLACES)] * 2)
# In the order of `classes.NAMES`. An anomaly counts as a vehicle, and no class as other.
CLASS_WEIGHTS = np.full(256, 0.3)
CLASS_WEIGHTS[: len(classes.NAMES)] = 0.3, 0.02, 0.02, 1, 1, 0.02
GROUP_LOG_DEPTH = 0.35
GROUP_M = 2.0
LARGE_SHARE = 0.6
FOOT_SLACK = 0.008  # of the frame's height, by which the classes may miss its wheels or feet
MAX_FOOT_GAP = 0.4
FOOT_WEIGHT = 0.5
SLIM_FOOT_WEIGHT = 0.8  # such as a person's
SLIM_ASPECT = 0.7


@dataclass(frozen=True)
class RangeErrors:
    """Fitted to whole objects' errors in log range, as the module's docstring says."""

    factor: float = 0.65
    power: float = 0.95
    min_local_sigma: float = 0.05
    per_foot_gap: float = 1.7
    unseen_foot_gap: float = 0.37
    per_spread: float = 0.5
    camera_factor: float = 1.5  # a known height mends a strange camera's road, not what is on it
    floor: float = 0.07  # without it, the surest fifth of the objects were covered in 82 %
    freedom: int = 4  # of the Student's t that they follow
    untrusted_sigma: float = 1.0  # guessed


ERRORS = RangeErrors()


class RangeEstimate(NamedTuple):
    range_m: float  # along the optical axis; +inf for sky, NaN for no answer
    sigma: float  # the standard deviation of its log

    def untrusted(self) -> "RangeEstimate":
        """Returns the range as a frame that is not trusted gives it."""
        return RangeEstimate(self.range_m, max(self.sigma, ERRORS.untrusted_sigma))

    def bounded(self, confidence: float) -> tuple[float, float, float]:
        """Returns the range, and the lower and upper one that hold the truth this often."""
        freedom = ERRORS.freedom
        sigmas = float(stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(1 - 2 / freedom)
        factor = math.exp(sigmas * self.sigma)
        return self.range_m, self.range_m / factor, self.range_m * factor


class Cues(NamedTuple):
    """What a box's pixels say of the object in it."""

    log_body: float  # the median of its own depth
    log_foot: float | None  # of the road where it stands, if that is in view
    local_sigma: float  # the error budget's terms, on its surer pixels
    camera_sigma: float
    spread: float  # of log depth over the middle of the box, at most 1


class DepthRange(NamedTuple):
    """A range by the depth, with the sigmas of its log apart."""

    range_m: float
    own_sigma: float
    camera_sigma: float  # which every range in that part of the picture has


def range_in(
    maps: Maps, error: ErrorBudget, box: Box, mask: np.ndarray | None = None
) -> RangeEstimate:
    """Ranges the object in a box of the maps, or just the part of the box that a mask covers."""
    range_m, *sigmas = range_by_depth(maps, error, box, mask)
    return RangeEstimate(range_m, math.hypot(*sigmas, error.scale))


def range_by_depth(
    maps: Maps, error: ErrorBudget, box: Box, mask: np.ndarray | None = None
) -> DepthRange:
    cues = cues_in(maps, error, box, mask)
    if cues is None:
        sky = np.isposinf(maps.depth[_samples(box, maps)]).any()
        return DepthRange(math.inf if sky else math.nan, math.nan, math.nan)
    log_range = cues.log_body
    foot_gap = ERRORS.unseen_foot_gap
    if cues.log_foot is not None:
        foot_gap = cues.log_foot - cues.log_body
        slim = box.size[0] < SLIM_ASPECT * box.size[1]
        log_range += foot_gap * (SLIM_FOOT_WEIGHT if slim else FOOT_WEIGHT)
    if error.averages_out:
        local = max(cues.local_sigma, ERRORS.min_local_sigma)
        lasting = math.sqrt(ERRORS.camera_factor**2 - 1) * cues.camera_sigma
    else:  # nothing has shown that this model places objects better than their pixels
        local = ERRORS.min_local_sigma
        lasting = cues.local_sigma
    widening = math.exp(ERRORS.per_foot_gap * abs(foot_gap) + ERRORS.per_spread * cues.spread)
    own = ERRORS.factor * local**ERRORS.power * widening
    return DepthRange(
        math.exp(log_range), math.hypot(own, lasting, ERRORS.floor), cues.camera_sigma
    )


def cues_in(
    maps: Maps, error: ErrorBudget, box: Box, mask: np.ndarray | None = None
) -> Cues | None:
    """Returns None where the box holds no depth."""
    samples = _samples(box, maps)
    depth_m = maps.depth[samples]
    numbers = np.where(maps.anomaly[samples], classes.VEHICLE, maps.classes[samples])
    usable = np.isfinite(depth_m)
    if mask is not None:
        usable &= cv2.resize(mask.view(np.uint8), (SAMPLES, SAMPLES)) > 0
    if not usable.any():
        return None
    log_depth = np.log(np.where(usable, depth_m, 1))
    weights = usable * _CENTRED * CLASS_WEIGHTS[numbers]
    middle = (weights > 0) * np.where(_CENTRED > 0.5, 1, 1e-6)
    spread = weighted_quantile(log_depth, middle, 0.8) - weighted_quantile(log_depth, middle, 0.2)
    weights *= _nearest_large_group(log_depth, weights)
    log_body = weighted_quantile(log_depth, weights, 0.5)
    zoom = np.divide(image_size(error.local), image_size(maps.depth))
    cells_px = (np.dstack(np.broadcast_arrays(*samples[::-1])) + 0.5) * zoom - 0.5
    local = weighted_quantile(interpolate(error.local, cells_px), weights, 0.25)
    camera = float(np.average(interpolate(error.camera, cells_px), weights=weights))
    log_foot = _log_foot(maps, box, (weights > 0) & ~classes.is_ground(numbers))
    if log_foot is not None and abs(log_foot - log_body) > MAX_FOOT_GAP:
        log_foot = None
    return Cues(log_body, log_foot, local, camera, min(spread, 1))


def _samples(box: Box, maps: Maps) -> tuple[np.ndarray, ...]:
    height, width = maps.depth.shape
    across, down = box.size
    rows = np.rint(box.top + down * _PLACES).astype(int).clip(0, height - 1)
    return np.ix_(rows, np.rint(box.left + across * _PLACES).astype(int).clip(0, width - 1))


def _nearest_large_group(log_depth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Marks the samples that lie together at the nearest depth at which many do."""
    order = np.argsort(log_depth[weights > 0])
    nears = log_depth[weights > 0][order]
    totals = np.append(0, weights[weights > 0][order].cumsum())
    fars = np.maximum(nears + GROUP_LOG_DEPTH, np.log(np.exp(nears) + GROUP_M))
    ends = np.searchsorted(nears, fars, "right")
    sizes = totals[ends] - totals[:-1]
    first = int(np.argmax(sizes >= LARGE_SHARE * sizes.max()))
    best = first + int(sizes[first : ends[first]].argmax())
    return (log_depth >= nears[best]) & (log_depth <= fars[best])


def _log_foot(maps: Maps, box: Box, on_object: np.ndarray) -> float | None:
    """Reads the depth along an object's lower edge, if there is ground right under that.

    The network places a road better than it does a person, whom it blurs into the background.
    """
    if not on_object.any():
        return None
    lowest = np.flatnonzero(on_object.any(axis=1))[-1]
    slack = max(1, FOOT_SLACK * len(maps.depth))
    row = round(min(box.bottom, box.top + box.size[1] * _PLACES[lowest] + slack))
    under = row + round(slack)
    if row < 0 or under >= len(maps.depth):
        return None
    columns = _samples(box, maps)[1][0, on_object.any(axis=0)]
    depth_m = maps.depth[row, columns]
    on_ground = classes.is_ground(maps.classes[under, columns]).mean() > 0.5
    return math.log(np.median(depth_m)) if on_ground and np.isfinite(depth_m).all() else None
