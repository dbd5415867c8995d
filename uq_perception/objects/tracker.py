"""Follows a camera's objects, for an id, a steady range and a time to collision."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from uq_perception.geometry.box import Box
from uq_perception.objects.detection import MIN_SCORE, Detection
from uq_perception.objects.track import Shot, Track
from uq_perception.objects.tracked import TrackState

MAX_GAP_S = 1.0  # between frames
MIN_LIKENESS = 0.1
UNCONFIRMED_SHARE = 0.7  # of a likeness, so that a confirmed track has the first choice


class ObjectTracker:
    """Belongs to one camera. It starts afresh when time jumps or the picture's size changes."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._tracks: list[Track] = []
        self._last: Shot | None = None

    def update(self, detections: Sequence[Detection], shot: Shot) -> tuple[TrackState, ...]:
        """Returns the confirmed tracks, nearest first. A weak detection only keeps one going.

        Frames that come too seldom to be followed can confirm nothing, so all their objects count.
        """
        before = self._advance(shot)
        is_alone = before is None and self._last is not None
        self._last = shot
        matches = self._matches(detections, shot)
        for number, seen in enumerate(detections):
            nearer = [one.box for one in detections if one.ranged.range_m < seen.ranged.range_m]
            if track := matches.get(number):
                track.update(seen, shot, nearer)
            elif seen.score > MIN_SCORE:
                track = Track(seen, shot, nearer)
                self._tracks.append(track)
                if before:
                    track.look_back(before, shot, nearer)
            if track and track.id is None and (is_alone or track.is_convincing(shot)):
                track.id = next(self._ids)
        self._tracks = [one for one in self._tracks if not self._is_over(one, shot, detections)]
        states = [track.state(shot) for track in self._tracks if track.id]
        return tuple(sorted(states, key=lambda one: one.face_m[2]))

    def _advance(self, shot: Shot) -> Shot | None:
        """Moves every track on to this frame, and returns the last one if this follows it."""
        before = self._last
        follows = before and 0 < shot.time_s - before.time_s <= MAX_GAP_S
        if not (before and follows and shot.grey.shape == before.grey.shape):
            self._tracks = []
            return None
        nearer: list[Box] = []
        for track in sorted(self._tracks, key=lambda one: one.distance_m):
            shown = [track.box] if track.is_seen else []
            track.advance(before, shot, nearer)
            nearer += shown
        return before

    def _matches(self, detections: Sequence[Detection], shot: Shot) -> dict[int, Track]:
        """Returns the track of each detection that has one, by its number."""
        likeness = np.zeros((len(detections), len(self._tracks)))
        for column, track in enumerate(self._tracks):
            share = 1 if track.id else UNCONFIRMED_SHARE
            likeness[:, column] = [share * track.likeness(seen, shot) for seen in detections]
        likeness[likeness < MIN_LIKENESS] = 0
        pairs = zip(*linear_sum_assignment(likeness, maximize=True), strict=True)
        return {int(row): self._tracks[column] for row, column in pairs if likeness[row, column]}

    def _is_over(self, track: Track, shot: Shot, detections: Sequence[Detection]) -> bool:
        if track.is_seen:
            return False
        published = (one for one in self._tracks if one.id and one.is_seen)
        return any(map(track.is_twin_of, published)) or track.is_lost(shot, detections)
