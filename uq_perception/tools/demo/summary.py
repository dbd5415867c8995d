"""What a result bag shows, in a few sentences for a newcomer."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uq_perception.io.bags.reader import Bag
from uq_perception.objects.detection import NAMES, UNKNOWN
from uq_perception.ros.conversions import status_values
from uq_perception.ros.launching import NAME
from uq_perception.ros.outputs.objects import TRACK
from uq_perception.viz.planner_view import measured_mount

MIN_FRAMES = 3  # of a track that is worth naming


class Summary(NamedTuple):
    sentences: list[str]
    telling_ns: int | None  # the bag's time of a frame with an unknown object, if there is one


def summarise(path: Path) -> Summary:
    with Bag(path) as bag:
        statuses = [status_values(r.message().status[0]) for r in bag.records([f"/{NAME}/status"])]
        clouds = bag.records([f"/{NAME}/tracks"]) if bag.counts.get(f"/{NAME}/tracks") else ()
        clouds_at = [(r.time_ns, np.frombuffer(r.message().data, TRACK)) for r in clouds]
    trusted = sum(status["trusted"] == "true" for status in statuses)
    sentences = [f"The node trusted {trusted} of {len(statuses)} frames.", _calibration(statuses)]
    telling_ns = None
    for kind, name in NAMES.items():
        tracks = defaultdict(list)
        for time_ns, cloud in clouds_at:
            for point in cloud[cloud["class"] == kind]:
                tracks[point["id"]].append((time_ns, point))
        if (frames := len(longest := max(tracks.values(), key=len, default=[]))) < MIN_FRAMES:
            continue
        time_ns, point = longest[frames // 2]
        span = "{range:.1f} m ({range_lower:.1f} to {range_upper:.1f})".format_map(point)
        noun = "unknown thing" if kind == UNKNOWN else name
        sentences.append(f"It followed one {noun} for {frames} frames; midway that was at {span}.")
        telling_ns = time_ns if kind == UNKNOWN else telling_ns
    return Summary(sentences, telling_ns)


def _calibration(statuses: list[dict[str, str]]) -> str:
    states = [status.get("self_calibration") for status in statuses]
    if not any(states):
        return "The input has no speed, so the node did not calibrate itself."
    if "calibrated" not in states:
        return "Self-calibration did not settle: it needs a few seconds of driving."
    last = [one for one in statuses if one.get("self_calibration") == "calibrated"][-1]
    found = " and ".join(measured_mount(last))
    return f"From frame {states.index('calibrated') + 1} on it had calibrated itself: {found}."
