"""Measures the time that each stage of a frame takes."""

import time
from collections import defaultdict


class Stopwatch:
    """A lap timer, which adds up the milliseconds of each named stage."""

    def __init__(self) -> None:
        self.stages_ms: dict[str, float] = defaultdict(float)
        self._last_s = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Adds the time since the last lap to `stage`."""
        then_s = self._last_s
        self._last_s = time.perf_counter()
        self.stages_ms[stage] += 1000 * (self._last_s - then_s)
