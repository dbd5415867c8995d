"""Follows things from frame to frame, for an id, a steady range and a time to collision."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from uq_perception.core.frame import NS_PER_S
from uq_perception.geometry.box import Box
from uq_perception.geometry.images import image_size
from uq_perception.objects.detection import NAMES, Detection
from uq_perception.objects.looming import follow
from uq_perception.objects.range_filter import RangeFilter
from uq_perception.objects.ranging import RangeEstimate

MAX_GAP_S = 1.0  # between frames
MAX_UNSEEN_S = 0.5
MIN_OVERLAP = 0.2
MAX_RANGE_RATIO = 1.6


class Bounded(NamedTuple):
    value: float
    lower: float
    upper: float


class TrackedObject(NamedTuple):
    """A thing as it is in this frame. All bounds have the stream's `confidence`."""

    id: int
    kind: int  # a key of `objects.NAMES`
    score: float
    box: Box  # in the maps' pixels
    sigma: float  # of the log range
    range_m: Bounded  # along the optical axis
    closing_m_s: Bounded  # negative when it draws away
    time_to_collision_s: Bounded  # until its range is 0, wherever it is sideways; +inf for never

    @property
    def ranged(self) -> RangeEstimate:
        return RangeEstimate(self.range_m.value, self.sigma)

    @property
    def label(self) -> str:
        return "{} {:.1f} m ({:.1f} to {:.1f})".format(NAMES[self.kind], *self.range_m)


@dataclass(eq=False)
class _Track:
    id: int
    seen: Detection  # with its box moved on to the last frame
    seen_s: float
    filter: RangeFilter


class ObjectTracker:
    """Belongs to one camera. It starts afresh when time jumps or the picture's size changes."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._tracks: list[_Track] = []
        self._grey: np.ndarray = np.zeros((0, 0), np.uint8)
        self._time_s = -math.inf

    def update(
        self,
        sightings: Sequence[Detection],
        rgb: np.ndarray,
        stamp_ns: int | None,
        confidence: float,
    ) -> tuple[TrackedObject, ...]:
        """Returns one object for each sighting. `rgb` is on the maps' grid."""
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        time_s = -math.inf if stamp_ns is None else stamp_ns / NS_PER_S
        if 0 < time_s - self._time_s <= MAX_GAP_S and grey.shape == self._grey.shape:
            self._advance(grey, time_s)
        else:
            self._tracks = []
        self._grey, self._time_s = grey, time_s

        matches, objects = self._matches(sightings), []
        for number, seen in enumerate(sightings):
            if (track := matches.get(number)) is None:
                track = _Track(next(self._ids), seen, time_s, RangeFilter(seen.ranged))
                self._tracks.append(track)
            elif track.filter.fits(seen.ranged):
                track.filter.update(seen.ranged)
            else:
                track.filter = RangeFilter(seen.ranged)
            track.seen, track.seen_s = seen, time_s
            objects.append(_described(track, confidence))
        self._tracks = [one for one in self._tracks if time_s - one.seen_s <= MAX_UNSEEN_S]
        return tuple(objects)

    def _advance(self, grey: np.ndarray, time_s: float) -> None:
        for track in self._tracks:
            looming = follow(self._grey, grey, track.seen.box, track.seen.mask)
            track.filter.advance(time_s - self._time_s, looming and looming[1:])
            if looming:
                track.seen = track.seen._replace(box=looming.box)
        whole = Box.whole(image_size(grey))
        self._tracks = [track for track in self._tracks if track.seen.box.overlap(whole)]

    def _matches(self, sightings: Sequence[Detection]) -> dict[int, _Track]:
        """Returns the track of each sighting that has one, by its number."""
        likeness = np.zeros((len(sightings), len(self._tracks)))
        for (row, seen), (column, track) in itertools.product(
            enumerate(sightings), enumerate(self._tracks)
        ):
            gap = abs(math.log(seen.ranged.range_m / track.filter.range_m))
            overlap = seen.box.overlap(track.seen.box)
            if seen.kind == track.seen.kind and overlap > MIN_OVERLAP:
                likeness[row, column] = overlap * max(0, 1 - gap / math.log(MAX_RANGE_RATIO))
        pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        return {int(row): self._tracks[column] for row, column in pairs if likeness[row, column]}


def _described(track: _Track, confidence: float) -> TrackedObject:
    seen, state = track.seen, track.filter
    range_m, lower_m, upper_m = RangeEstimate(state.range_m, state.sigma).bounded(confidence)
    # The filter may lag, but its bounds always hold what this frame shows.
    lower_m, upper_m = min(lower_m, seen.ranged.range_m), max(upper_m, seen.ranged.range_m)
    sigmas, (closing_hz, sigma_hz) = NormalDist().inv_cdf((1 + confidence) / 2), state.closing_hz
    closing_m_s = closing_hz * range_m
    spread_m_s = sigmas * math.hypot(sigma_hz * range_m, closing_m_s * state.sigma)
    rates_hz = closing_hz, closing_hz + sigmas * sigma_hz, closing_hz - sigmas * sigma_hz
    return TrackedObject(
        id=track.id,
        kind=seen.kind,
        score=seen.score,
        box=seen.box,
        sigma=state.sigma,
        range_m=Bounded(range_m, lower_m, upper_m),
        closing_m_s=Bounded(closing_m_s, closing_m_s - spread_m_s, closing_m_s + spread_m_s),
        time_to_collision_s=Bounded(*(1 / rate if rate > 0 else math.inf for rate in rates_hz)),
    )
