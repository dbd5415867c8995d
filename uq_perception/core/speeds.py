"""The vehicle's recent speeds, by their stamps."""

import bisect
import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from uq_perception.core.frame import NS_PER_S

MAX_AGE_NS = 3 * NS_PER_S // 10
MAX_GAP_NS = 11 * NS_PER_S // 10  # a satellite receiver may send one a second


def signed_speed(forward: float, left: float, up: float) -> float:
    """Returns the length of a velocity in the vehicle's frame, negative when reversing."""
    return math.copysign(math.hypot(forward, left, up), forward)


class SpeedLog:
    """Speeds in metres a second. Those that are not finite are left out."""

    def __init__(self, entries: Iterable[tuple[int, float]] = ()) -> None:
        self._entries = sorted(entry for entry in entries if math.isfinite(entry[1]))

    def at(self, stamp_ns: int) -> float | None:
        """Interpolates between the speeds on either side, or takes one that is near enough."""
        number = bisect.bisect(self._entries, (stamp_ns, math.inf))
        around = self._entries[max(0, number - 1) : number + 1]
        if 0 < number < len(self._entries):
            (start_ns, first), (end_ns, second) = around
            if end_ns - start_ns <= MAX_GAP_NS:
                return first + (second - first) * (stamp_ns - start_ns) / (end_ns - start_ns)
        gap_ns, speed = min(((abs(ns - stamp_ns), v) for ns, v in around), default=(math.inf, 0))
        return speed if gap_ns <= MAX_AGE_NS else None


def speeds_along(path: Sequence[tuple[int, np.ndarray]]) -> SpeedLog:
    """Returns the speed midway between each two stamped positions, unless they are far apart."""
    return SpeedLog(
        ((start_ns + end_ns) // 2, math.dist(start_m, end_m) * NS_PER_S / (end_ns - start_ns))
        for (start_ns, start_m), (end_ns, end_m) in pairwise(sorted(path, key=lambda one: one[0]))
        if 0 < end_ns - start_ns <= MAX_GAP_NS
    )
