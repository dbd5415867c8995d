"""Tells, in a few timed sentences, what the node published during a replay."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from uq_perception.core.frame import NS_PER_S
from uq_perception.depth.scale import ScaleSource
from uq_perception.io.bags.reader import Record
from uq_perception.objects.detection import NAMES, UNKNOWN
from uq_perception.ros.conversions import status_values
from uq_perception.ros.outputs.objects import TRACK
from uq_perception.viz.planner_view import is_in_the_way, measured_mount

MIN_FRAMES = 8  # in which a track is seen, for it to be worth a word
MAX_STOP_CHANGES = 4
LEAST_STEP_S = 0.3  # of a countdown
NEXT_CAUSE = re.compile(r"\. Also, |; [\w ]+: ")  # in a status's message
NOUNS = {kind: f"a {name}" for kind, name in NAMES.items()} | {UNKNOWN: "an unknown thing"}


class Moment(NamedTuple):
    """What the node published for one frame."""

    time_ns: int
    status: Mapping[str, str]
    message: str  # the status's own, which names the faults
    tracks: np.ndarray  # of `TRACK`
    stop: bool

    @classmethod
    def of(cls, time_ns: int, answers: Mapping[str, Record]) -> "Moment":
        status = answers["status"].message().status[0]
        data = bytes(answers["tracks"].message().data) if "tracks" in answers else b""
        stop = "stop" not in answers or answers["stop"].message().data
        return cls(time_ns, status_values(status), status.message, np.frombuffer(data, TRACK), stop)

    @property
    def trusted(self) -> bool:
        return self.status["trusted"] == "true"


class Sighting(NamedTuple):
    time_ns: int
    track: Any  # one `TRACK`


class Event(NamedTuple):
    time_ns: int
    sentence: str


class Story:
    """A `Watcher` of a replay."""

    outputs: tuple[str, ...] = ("tracks", "stop")

    def __init__(self) -> None:
        self.moments: list[Moment] = []

    def see(self, time_ns: int, answers: Mapping[str, Record]) -> None:
        self.moments.append(Moment.of(time_ns, answers))


def tell(moments: Sequence[Moment]) -> list[str]:
    """Returns a line for each event, with its time from the first frame, and then the totals."""
    followed = _followed(moments)
    events = [
        *_stop_changes(moments)[:MAX_STOP_CHANGES],
        *_calibration(moments),
        *_things(followed),
        *_countdown(followed),
    ]
    lines = [
        f"{(time_ns - moments[0].time_ns) / NS_PER_S:5.1f} s  {sentence}"
        for time_ns, sentence in sorted(events, key=lambda event: event.time_ns)
    ]
    return [*lines, "", *_totals(moments, followed)]


def is_threat(track: Any) -> bool:
    return is_in_the_way(track["x"], track["width"], track["time_to_collision_upper"])


def _stop_changes(moments: Sequence[Moment]) -> list[Event]:
    events = []
    stop = None
    for moment in moments:
        if moment.stop == stop:
            continue
        stop = moment.stop
        if not stop:
            sentence = "The node trusts its camera: ~/stop is false."
        elif moment.trusted:
            sentence = "~/stop is true, as no fresh frame has been answered."
        else:
            first_cause = NEXT_CAUSE.split(moment.message)[0]
            sentence = f"~/stop is true ({first_cause})."
        events.append(Event(moment.time_ns, sentence))
    return events


def _calibration(moments: Sequence[Moment]) -> Iterator[Event]:
    if first := next(filter(_is_calibrated, moments), None):
        mount = " and ".join(measured_mount(first.status))
        found = f": the camera is {mount}" if mount else ""
        yield Event(first.time_ns, f"It has calibrated itself{found}.")


def _is_calibrated(moment: Moment) -> bool:
    return moment.status.get("self_calibration") == "calibrated"


def _followed(moments: Sequence[Moment]) -> list[list[Sighting]]:
    """Returns each track's sightings as one class in trusted frames, the longest first."""
    tracks = defaultdict(list)
    for moment in moments:
        for track in moment.tracks:
            if track["seen"] and track["trusted"]:
                tracks[track["id"], track["class"]].append(Sighting(moment.time_ns, track))
    lasting = (one for one in tracks.values() if len(one) >= MIN_FRAMES)
    return sorted(lasting, key=len, reverse=True)


def _of_kind(followed: list[list[Sighting]], kind: int) -> list[list[Sighting]]:
    return [one for one in followed if one[0].track["class"] == kind]


def _things(followed: list[list[Sighting]]) -> Iterator[Event]:
    """Tells of the longest track of each class."""
    for kind, noun in NOUNS.items():
        for first, *_, last in _of_kind(followed, kind)[:1]:
            place = "{range:.0f} m ahead ({range_lower:.0f} to {range_upper:.0f})"
            sentence = (
                f"It finds {noun} {place.format_map(first.track)}, and follows it for "
                f"{(last.time_ns - first.time_ns) / NS_PER_S:.1f} s."
            )
            yield Event(first.time_ns, sentence)


def _countdown(followed: list[list[Sighting]]) -> Iterator[Event]:
    """Tells of the track that is longest in the way, at each whole second and at its end."""
    threats = ([one for one in sightings if is_threat(one.track)] for sightings in followed)
    longest = max(threats, key=len, default=[])
    if len(longest) < MIN_FRAMES:
        return
    told_s = np.inf
    for time_ns, track in longest:
        left_s = round(float(track["time_to_collision"]), 1)
        is_last = time_ns == longest[-1].time_ns
        if left_s > (told_s - LEAST_STEP_S if is_last else np.round(told_s) - 1):
            continue
        bounds = "{time_to_collision_lower:.1f} to {time_to_collision_upper:.1f}".format_map(track)
        sentence = f"Collision in {left_s:.1f} s ({bounds})."
        if told_s == np.inf:
            sentence = f"{NOUNS[track['class']].capitalize()} is in the way. {sentence}"
        told_s = left_s
        yield Event(time_ns, sentence)


def _totals(moments: Sequence[Moment], followed: list[list[Sighting]]) -> Iterator[str]:
    trusted = sum(moment.trusted for moment in moments)
    yield f"It trusted {trusted} of {len(moments)} frames. In brackets are its intervals."
    if (changes := len(_stop_changes(moments))) > MAX_STOP_CHANGES:
        yield f"~/stop changed {changes - 1} times in all."
    if (unknown := len(_of_kind(followed, UNKNOWN))) > 1:
        yield f"It followed {unknown} unknown things in all."
    if not any(map(_is_calibrated, moments)):
        yield from _uncalibrated(moments[-1].status)


def _uncalibrated(status: Mapping[str, str]) -> Iterator[str]:
    mount = " and ".join(measured_mount(status))
    so_far = f": so far the camera is {mount}" if mount else ", as it needs some seconds of driving"
    yield f"Its self-calibration is not complete{so_far}."
    if status["scale_source"] == ScaleSource.OBJECTS.value:
        error = f"{100 * float(status['scale_sigma']):.0f} %"
        yield f"Its scale is from the sizes of cars and people, to {error}; --camera-height helps."
    elif status["scale_source"] == ScaleSource.NONE.value:
        yield "It has found nothing to take the scale from; give --camera-height."
