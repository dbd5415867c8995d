"""The one estimator of a frame's scale: an inverse-variance mean of a prior and measurements.

A log scale is the log of true metres over the network's depth. The measurements are the road
against the camera's height, the vehicle's speed, and the last keyframe's scale carried over by the
motion since. With no height, the sizes of cars and people take its place.
Another source, such as a LiDAR, is one more `ScaleMeasurement`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from uq_perception.core.depth_field import DepthField


@dataclass(frozen=True)
class ScaleTuning:
    # Guessed, as equals. That the last keyframe counts as much as the speed was tuned on training
    # drives.
    speed_sigma: float = 0.025
    carried_sigma: float = 0.025
    # Guessed. A measurement this far from the best source is left out: a weight alone would let a
    # wrong one pull for ever.
    max_gap: float = 0.15


TUNING = ScaleTuning()


class ScaleSource(Enum):
    """What a frame's metres rest on."""

    FIT = "fit"
    SPEED = "speed"
    HEIGHT = "height"  # given or saved
    OBJECTS = "objects"
    NONE = "none"


class ScaleMeasurement(NamedTuple):
    log_scale: float
    sigma: float  # the part of its error that is new in each frame


class ScalePrior(NamedTuple):
    """What is known of the scale before this frame is looked at."""

    log_offset: float  # by which the speed has lately shown the mount's scale to be off
    max_sigma: float  # how far the road may show it to be off; tight for a fitted model
    height_sigma: float  # which every source shares, so that no averaging removes it
    source: ScaleSource = ScaleSource.HEIGHT
    by_sizes: ScaleMeasurement | None = None  # where the network was told no height


class ScaleEvidence(NamedTuple):
    """The log scales that driving gives one frame."""

    carried: float | None = None  # at which it agrees with the last keyframe
    speed: float | None = None
    held: bool = False  # it lies between two keyframes, so nothing new was measured


class ScaleEstimate(NamedTuple):
    log_scale: float
    sigma: float  # the error budget's `scale`
    log_offset: float | None = None  # of the speed's scale from the mount's, in this frame
    source: ScaleSource = ScaleSource.HEIGHT


def estimate_scale(
    prior: ScalePrior, road: ScaleMeasurement | None, driving: ScaleEvidence
) -> ScaleEstimate:
    """Returns the posterior of one frame's log scale.

    How far the network is off differs from frame to frame, so the prior is as wide as its gap to
    the best measurement (empirical Bayes). A gap within that measurement's noise is mostly left.
    """
    if prior.by_sizes and driving.speed is None:  # its error lasts, so every frame shares it
        shared = math.hypot(prior.height_sigma, prior.by_sizes.sigma)
        prior = prior._replace(log_offset=prior.by_sizes.log_scale, height_sigma=shared)
    if driving.held and driving.carried is not None:
        sigma = math.hypot(TUNING.carried_sigma, prior.height_sigma)
        return ScaleEstimate(driving.carried, sigma, source=prior.source)
    found = []
    width = 0.0
    if road:
        found.append(road._replace(log_scale=road.log_scale + prior.log_offset))
        width = min(abs(road.log_scale), prior.max_sigma)
    best = _combined([ScaleMeasurement(prior.log_offset, width), *found]).log_scale

    log_offset = None
    if driving.speed is not None:
        log_offset = prior.log_offset + driving.speed - best
        best = driving.speed
        width = abs(best - prior.log_offset)
        found = [one for one in found if abs(one.log_scale - best) < TUNING.max_gap]
        found.append(ScaleMeasurement(best, TUNING.speed_sigma))
    if driving.carried is not None and abs(driving.carried - best) < TUNING.max_gap:
        found.append(ScaleMeasurement(driving.carried, TUNING.carried_sigma))
        width = max(width, TUNING.carried_sigma)
    log_scale, noise = _combined([ScaleMeasurement(prior.log_offset, width), *found])
    return ScaleEstimate(log_scale, math.hypot(noise, prior.height_sigma), log_offset, prior.source)


def scaled(depth: DepthField, scale: ScaleEstimate) -> DepthField:
    """Puts the network's depth into metres, and the posterior into its budget."""
    error = replace(depth.error, scale=scale.sigma)
    return replace(depth, log_depth=depth.log_depth + scale.log_scale, error=error)


def _combined(measurements: Sequence[ScaleMeasurement]) -> ScaleMeasurement:
    """Returns the inverse-variance mean. One that has no error settles it."""
    if exact := [one for one in measurements if one.sigma < 1e-9]:
        return exact[0]
    precision = sum(one.sigma**-2 for one in measurements)
    mean = sum(one.log_scale * one.sigma**-2 for one in measurements) / precision
    return ScaleMeasurement(mean, precision**-0.5)
