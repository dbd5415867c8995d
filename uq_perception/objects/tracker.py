"""Tracks objects from frame to frame, for an id, a steady range and a time to collision."""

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
    """An object as it is in this frame. All bounds have the stream's `confidence`."""

    id: int
    kind: int  # a key of `detection.NAMES`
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


class TrackState(NamedTuple):
    """What the filter holds of an object in one frame, before it is given bounds."""

    id: int
    seen: Detection
    ranged: RangeEstimate  # filtered
    closing_hz: float  # the closing speed over the range
    sigma_hz: float

    def described(self, confidence: float, *, trusted: bool) -> TrackedObject:
        ranged = self.ranged if trusted else self.ranged.untrusted()
        range_m, lower_m, upper_m = ranged.bounded(confidence)
        seen_m = self.seen.ranged.range_m  # the filter may lag, but its bounds always hold this
        sigmas = NormalDist().inv_cdf((1 + confidence) / 2)
        closing_m_s = self.closing_hz * range_m
        spread_m_s = sigmas * math.hypot(self.sigma_hz * range_m, closing_m_s * ranged.sigma)
        rates_hz = (self.closing_hz + side * sigmas * self.sigma_hz for side in (0, 1, -1))
        return TrackedObject(
            id=self.id,
            kind=self.seen.kind,
            score=self.seen.score,
            box=self.seen.box,
            sigma=ranged.sigma,
            range_m=Bounded(range_m, min(lower_m, seen_m), max(upper_m, seen_m)),
            closing_m_s=Bounded(closing_m_s, closing_m_s - spread_m_s, closing_m_s + spread_m_s),
            time_to_collision_s=Bounded(*(1 / hz if hz > 0 else math.inf for hz in rates_hz)),
        )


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
        detections: Sequence[Detection],
        rgb: np.ndarray,
        stamp_ns: int | None,
        *,
        trusted: bool,
    ) -> tuple[TrackState, ...]:
        """Returns one track for each detection. `rgb` is on the maps' grid."""
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        time_s = -math.inf if stamp_ns is None else stamp_ns / NS_PER_S
        if 0 < time_s - self._time_s <= MAX_GAP_S and grey.shape == self._grey.shape:
            self._advance(grey, time_s)
        else:
            self._tracks = []
        self._grey = grey
        self._time_s = time_s

        matches = self._matches(detections)
        states = []
        for number, seen in enumerate(detections):
            ranged = seen.ranged if trusted else seen.ranged.untrusted()
            if (track := matches.get(number)) is None:
                track = _Track(next(self._ids), seen, time_s, RangeFilter(ranged))
                self._tracks.append(track)
            elif track.filter.fits(ranged):
                track.filter.update(ranged)
            else:
                track.filter = RangeFilter(ranged)
            track.seen = seen
            track.seen_s = time_s
            filtered = RangeEstimate(track.filter.range_m, track.filter.sigma)
            states.append(TrackState(track.id, seen, filtered, *track.filter.closing_hz))
        self._tracks = [one for one in self._tracks if time_s - one.seen_s <= MAX_UNSEEN_S]
        return tuple(states)

    def _advance(self, grey: np.ndarray, time_s: float) -> None:
        for track in self._tracks:
            looming = follow(self._grey, grey, track.seen.box, track.seen.mask)
            track.filter.advance(time_s - self._time_s, looming and looming[1:])
            if looming:
                track.seen = track.seen._replace(box=looming.box)
        whole = Box.whole(image_size(grey))
        self._tracks = [track for track in self._tracks if track.seen.box.overlap(whole)]

    def _matches(self, detections: Sequence[Detection]) -> dict[int, _Track]:
        """Returns the track of each detection that has one, by its number."""
        likeness = np.zeros((len(detections), len(self._tracks)))
        for (row, seen), (column, track) in itertools.product(
            enumerate(detections), enumerate(self._tracks)
        ):
            gap = abs(math.log(seen.ranged.range_m / track.filter.range_m))
            overlap = seen.box.overlap(track.seen.box)
            if seen.kind == track.seen.kind and overlap > MIN_OVERLAP:
                likeness[row, column] = overlap * max(0, 1 - gap / math.log(MAX_RANGE_RATIO))
        pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        return {int(row): self._tracks[column] for row, column in pairs if likeness[row, column]}
