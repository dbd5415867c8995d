"""What is published of a followed object, with bounds at any confidence."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from uq_perception.geometry.box import Box
from uq_perception.objects.detection import NAMES
from uq_perception.objects.ground_filter import PLACE, VELOCITY, Belief
from uq_perception.objects.ranging import RangeEstimate

SAMPLES = ndtri((np.arange(400) + 0.5) / 400)  # of a standard normal, all equally likely


class Bounded(NamedTuple):
    value: float
    lower: float
    upper: float


class Body(NamedTuple):
    """An object's extent."""

    size_m: np.ndarray  # its length, height and width
    heading: np.ndarray | None  # a unit direction on the ground, if the model tells it
    across_m: float  # how wide it is in the camera's way


class TrackState(NamedTuple):
    """What the tracker holds of an object in one frame."""

    id: int
    kind: int  # a key of `detection.NAMES`
    score: float
    box: Box  # in the maps' pixels
    age_s: float
    seen_m: float | None  # the range by this frame alone; None while it coasts
    face_m: np.ndarray  # the middle of its side in view, in the rectified camera's frame
    sigma: float  # of its log range
    body: Body
    beliefs: list[Belief]  # that it moves and, if the camera's motion is known, that it stands

    @property
    def standing_chance(self) -> float:
        return 1 - self.beliefs[0].chance

    @property
    def velocity_m_s(self) -> np.ndarray:
        """To the right and ahead, against the camera's."""
        return np.sum([one.chance * one.state[VELOCITY] for one in self.beliefs], axis=0)

    @property
    def velocity_covariance(self) -> np.ndarray:
        gaps = [one.state[VELOCITY] - self.velocity_m_s for one in self.beliefs]
        parts = (
            one.chance * (one.covariance[VELOCITY, VELOCITY] + np.outer(gap, gap))
            for one, gap in zip(self.beliefs, gaps, strict=True)
        )
        return np.sum(list(parts), axis=0)


class TrackedObject(NamedTuple):
    """A track as users get it. All bounds have the stream's `confidence`."""

    track: TrackState
    ranged: RangeEstimate
    range_m: Bounded  # along the optical axis
    closing_m_s: Bounded  # negative when it draws away
    time_to_collision_s: Bounded  # until its range is 0, wherever it is sideways; +inf for never

    @property
    def label(self) -> str:
        return "{} {:.1f} m ({:.1f} to {:.1f})".format(NAMES[self.track.kind], *self.range_m)


def described(track: TrackState, confidence: float, *, trusted: bool) -> TrackedObject:
    ranged = RangeEstimate(float(track.face_m[2]), track.sigma)
    doubt = 0.0
    if not trusted:
        ranged = ranged.untrusted()
        doubt = ranged.sigma
    range_m, lower_m, upper_m = ranged.bounded(confidence)
    seen_m = track.seen_m or range_m  # the filter may lag, but its bounds always hold this
    closing_hz, slowest_hz, fastest_hz = _bounded(track, _closing_hz, confidence, doubt)
    rates_hz = closing_hz, fastest_hz, slowest_hz
    return TrackedObject(
        track,
        ranged,
        Bounded(range_m, min(lower_m, seen_m), max(upper_m, seen_m)),
        _bounded(track, _closing_m_s, confidence, doubt),
        Bounded(*(1 / hz if hz > 0 else math.inf for hz in rates_hz)),
    )


def _closing_m_s(state: np.ndarray) -> tuple[float, np.ndarray]:
    return -state[VELOCITY][1], np.array([0, 0, 0, -1.0])


def _closing_hz(state: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns one over the time to collision, and its gradient."""
    ahead_m = max(state[PLACE][1], 0.1)
    rate_hz = -state[VELOCITY][1] / ahead_m
    return rate_hz, np.array([0, -rate_hz, 0, -1]) / ahead_m


def _bounded(
    track: TrackState,
    quantity: Callable[[np.ndarray], tuple[float, np.ndarray]],
    confidence: float,
    doubt: float,
) -> Bounded:
    """Returns a quantity's median and central interval, over both beliefs.

    `doubt` is a further sigma, as a share of the quantity.
    """
    values = []
    for belief in track.beliefs:
        mean, gradient = quantity(belief.state)
        sigma = math.sqrt(gradient @ belief.covariance @ gradient + (doubt * mean) ** 2)
        values.append(mean + sigma * SAMPLES)
    order = np.argsort(values, axis=None)
    chances = np.repeat([one.chance / len(SAMPLES) for one in track.beliefs], len(SAMPLES))[order]
    shares = 0.5, (1 - confidence) / 2, (1 + confidence) / 2
    found = np.interp(shares, chances.cumsum() - chances / 2, np.take(values, order))
    return Bounded(*found.tolist())
