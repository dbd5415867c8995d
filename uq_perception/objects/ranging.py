"""The range of the thing in a box, with an error bar that was measured on whole things."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import stdtrit

from uq_perception.core import classes
from uq_perception.geometry.box import Box
from uq_perception.model.graph import Tensors

NEEDS = ("depth", "uncertainty", "anomaly", "classes")
SAMPLES = 32  # a side of the box
_PLACES = (np.arange(SAMPLES) + 0.5) / SAMPLES
_CENTRED = np.outer(*[np.sin(np.pi * _PLACES)] * 2)
CLASS_WEIGHTS = np.array([0.3, 0.02, 0.02, 1, 1, 0.02])  # in the order of `classes.NAMES`
GROUND = (classes.ROAD, classes.ROADSIDE)
GROUP_LOG_DEPTH, GROUP_M, LARGE_SHARE = 0.35, 2.0, 0.6
FOOT_SLACK = 0.008  # of the frame's height, by which the classes may miss its wheels or feet
MAX_FOOT_GAP = 0.4
SLIM, FOOT_WEIGHT = 0.7, (0.5, 0.8)  # for a wide thing, and for a slim one such as a person

# Fitted to whole things' errors in log range; docs/planning.md has the method.
SIGMA_FACTOR, SIGMA_POWER, MIN_OWN_SIGMA = 0.65, 0.95, 0.05
PER_FOOT_GAP, UNSEEN_FOOT_GAP, PER_SPREAD = 1.7, 0.37, 0.5
# A known height mends the road of a strange camera, but not what stands on it.
STRANGE_CAMERA_FACTOR = 1.5
MIN_SIGMA = 0.07  # without it, the surest fifth of the things were covered in 82 %
FREEDOM = 4  # of the Student's t that they follow
UNTRUSTED_SIGMA = 1.0


class RangeEstimate(NamedTuple):
    range_m: float  # along the optical axis; +inf for sky, NaN for no answer
    sigma: float  # the standard deviation of its log

    def doubted(self) -> "RangeEstimate":
        """Returns the range as a frame that is not trusted gives it."""
        return RangeEstimate(self.range_m, math.hypot(self.sigma, UNTRUSTED_SIGMA))

    def bounded(self, confidence: float) -> tuple[float, float, float]:
        """Returns the range, and the lower and upper one that hold the truth this often."""
        sigmas = float(stdtrit(FREEDOM, (1 + confidence) / 2)) * math.sqrt(1 - 2 / FREEDOM)
        factor = math.exp(sigmas * self.sigma)
        return self.range_m, self.range_m / factor, self.range_m * factor


class Cues(NamedTuple):
    """What a box's pixels say of the thing in it."""

    log_body: float  # the median of its own depth
    log_foot: float | None  # of the road where it stands, if that is in view
    pixel_sigma: float  # of its surer pixels
    spread: float  # of log depth over the middle of the box, at most 1


class FrameSigma(NamedTuple):
    """The part of every pixel's sigma of log depth that is the whole frame's."""

    shared: float = 0.0
    strange_share: float = 0.0  # of that, for a camera that the model was not measured on


def range_in(
    maps: Tensors, frame: FrameSigma, box: Box, mask: np.ndarray | None = None
) -> RangeEstimate:
    """Ranges the thing in a box of the maps, or just the part of the box that a mask covers."""
    found = cues_in(maps, box, mask)
    if found is None:
        sky = np.isposinf(maps["depth"][_samples(box, maps)]).any()
        return RangeEstimate(math.inf if sky else math.nan, math.nan)
    log_range, gap = found.log_body, UNSEEN_FOOT_GAP
    if found.log_foot is not None:
        gap = found.log_foot - found.log_body
        log_range += FOOT_WEIGHT[box.size[0] < SLIM * box.size[1]] * gap
    shared = min(frame.shared, found.pixel_sigma)
    own = max(math.sqrt(found.pixel_sigma**2 - shared**2), MIN_OWN_SIGMA)
    own = (
        SIGMA_FACTOR
        * own**SIGMA_POWER
        * math.exp(PER_FOOT_GAP * abs(gap) + PER_SPREAD * found.spread)
    )
    shared *= math.sqrt(1 + (STRANGE_CAMERA_FACTOR**2 - 1) * frame.strange_share**2)
    return RangeEstimate(math.exp(log_range), math.hypot(shared, own, MIN_SIGMA))


def cues_in(maps: Tensors, box: Box, mask: np.ndarray | None = None) -> Cues | None:
    """Returns None where the box holds no depth."""
    samples = _samples(box, maps)
    depth_m, sigma_m = maps["depth"][samples], maps["uncertainty"][samples]
    numbers = maps["classes"][samples] if "classes" in maps else np.zeros(depth_m.shape, np.uint8)
    if "anomaly" in maps:
        numbers = np.where(maps["anomaly"][samples], classes.VEHICLE, numbers)  # as much a thing
    usable = np.isfinite(sigma_m)
    if mask is not None:
        usable &= cv2.resize(mask.view(np.uint8), (SAMPLES, SAMPLES)) > 0
    if not usable.any():
        return None
    log_depth = np.log(np.where(usable, depth_m, 1))
    weights = usable * _CENTRED * CLASS_WEIGHTS[numbers]
    middle = (weights > 0) * np.where(_CENTRED > 0.5, 1, 1e-6)
    spread = _quantile(log_depth, middle, 0.8) - _quantile(log_depth, middle, 0.2)
    weights *= _nearest_large_group(log_depth, weights)
    log_body = _quantile(log_depth, weights, 0.5)
    pixel_sigma = _quantile(sigma_m / depth_m, weights, 0.25)
    log_foot = _log_foot(maps, box, (weights > 0) & ~np.isin(numbers, GROUND))
    if log_foot is not None and abs(log_foot - log_body) > MAX_FOOT_GAP:
        log_foot = None
    return Cues(log_body, log_foot, pixel_sigma, min(spread, 1))


def _samples(box: Box, maps: Tensors) -> tuple[np.ndarray, ...]:
    (height, width), (across, down) = maps["depth"].shape, box.size
    rows = np.rint(box.top + down * _PLACES).astype(int).clip(0, height - 1)
    return np.ix_(rows, np.rint(box.left + across * _PLACES).astype(int).clip(0, width - 1))


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    values, weights = values[weights > 0], weights[weights > 0]
    order = np.argsort(values)
    totals = weights[order].cumsum()
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])


def _nearest_large_group(log_depth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Marks the samples that lie together at the nearest depth at which many do."""
    order = np.argsort(log_depth[weights > 0])
    nears, totals = (
        log_depth[weights > 0][order],
        np.append(0, weights[weights > 0][order].cumsum()),
    )
    fars = np.maximum(nears + GROUP_LOG_DEPTH, np.log(np.exp(nears) + GROUP_M))
    ends = np.searchsorted(nears, fars, "right")
    sizes = totals[ends] - totals[:-1]
    first = int(np.argmax(sizes >= LARGE_SHARE * sizes.max()))
    best = first + int(sizes[first : ends[first]].argmax())
    return (log_depth >= nears[best]) & (log_depth <= fars[best])


def _log_foot(maps: Tensors, box: Box, on_thing: np.ndarray) -> float | None:
    """Reads the depth along a thing's lower edge, if there is ground right under that.

    The network places a road better than it does a person, whom it blurs into the background.
    """
    if "classes" not in maps or not on_thing.any():
        return None
    lowest = np.flatnonzero(on_thing.any(axis=1))[-1]
    slack = max(1, FOOT_SLACK * len(maps["depth"]))
    row = round(min(box.bottom, box.top + box.size[1] * _PLACES[lowest] + slack))
    under = row + round(slack)
    if row < 0 or under >= len(maps["depth"]):
        return None
    columns = _samples(box, maps)[1][0, on_thing.any(axis=0)]
    depth_m = maps["depth"][row, columns]
    if (
        np.isin(maps["classes"][under, columns], GROUND).mean() <= 0.5
        or not np.isfinite(depth_m).all()
    ):
        return None
    return math.log(np.median(depth_m))
