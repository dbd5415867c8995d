"""The camera's height, as the vehicle's speed over the speed that the road shows in heights.

That ratio is the same on every frame, so it also tells when the speed is not to be believed.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

KEPT, LEAST = 300, 3
SLOPE_S, LEAST_SLOPE_S = 1.5, 0.3
NOISE = 0.05  # of a frame's log height, as no road is flat
STRETCH_S = 1.0  # frames that are closer than this share their noise
SPEED_NOISE = 0.02  # of the log speed, such as by worn tyres
LATENESS_S = 0.3  # that a speed may well have
MAX_SIGMA = 0.075
MAX_GAP = 0.15  # in log speed, between the vehicle and the road
FROZEN_GAP = 0.12
RECENT = 5


class _Sample(NamedTuple):
    time_s: float
    speed_m_s: float
    log_seen: float  # of heights a second
    growth: float  # of the speed, as a share of it each second


class HeightFilter:
    """Fits the log height, and how late the speed is, to the recent frames by robust regression.

    A speed that is late errs by its lateness times its growth. So while the vehicle only ever
    gathers speed the two cannot be told apart, and the height stays unknown.
    """

    def __init__(self) -> None:
        self._speeds: deque[tuple[float, float]] = deque(maxlen=KEPT)
        self._samples: deque[_Sample] = deque(maxlen=KEPT)
        self._stuck_at: float | None = None
        self._gaps = np.zeros(0)
        self.height_m: float | None = None
        self.speed_sigma = math.inf  # of the latest log speed, once its lateness is made up for
        self.late_s = 0.0

    @property
    def frozen(self) -> bool:
        """Whether the speed keeps one value, though the road's changed."""
        return self._stuck_at is not None

    @property
    def recent_gap(self) -> float:
        """The log of how much faster the vehicle lately claims to go than the road shows."""
        return float(np.median(self._gaps[-RECENT:])) if len(self._gaps) else 0.0

    @property
    def agreeing(self) -> int:
        """How many frames bear the height out."""
        return int(np.count_nonzero(np.abs(self._gaps) < MAX_GAP))

    def add(self, time_s: float, speed_m_s: float, heights_a_second: float) -> float | None:
        """Takes a frame. Returns the height by it alone, unless that is unknown or far off."""
        if self._stuck_at is not None and math.isclose(speed_m_s, self._stuck_at):
            return None
        self._stuck_at = None
        if (growth := self._growth(time_s, speed_m_s)) is None:
            return None
        self._samples.append(_Sample(time_s, speed_m_s, math.log(heights_a_second), growth))
        self._drop_frozen()
        self._fit()
        if self.height_m is None or self.frozen or abs(self._gaps[-1]) > MAX_GAP:
            return None
        return self.height_m * math.exp(self._gaps[-1])

    def _growth(self, time_s: float, speed_m_s: float) -> float | None:
        self._speeds.append((time_s, math.log(speed_m_s)))
        while not 0 <= time_s - self._speeds[0][0] <= SLOPE_S:
            self._speeds.popleft()
        times_s, log_speeds = np.array(self._speeds).T
        if np.ptp(times_s) < LEAST_SLOPE_S:
            return None
        times_s = times_s - times_s.mean()
        return float(times_s @ log_speeds / (times_s @ times_s))

    def _drop_frozen(self) -> None:
        """A simulator's speed is steady too, so one is frozen only once the road contradicts it."""
        speed_m_s, seen = self._samples[-1].speed_m_s, []
        for sample in reversed(self._samples):
            if not math.isclose(sample.speed_m_s, speed_m_s):
                break
            seen.append(sample.log_seen)
        ends = min(RECENT, len(seen) // 2)
        if ends >= LEAST and abs(np.median(seen[:ends]) - np.median(seen[-ends:])) > FROZEN_GAP:
            self._stuck_at = speed_m_s
            for _ in seen:
                self._samples.pop()

    def _fit(self) -> None:
        if len(self._samples) < LEAST:
            self.height_m, self._gaps = None, np.zeros(0)
            return
        times_s, speeds_m_s, log_seen, growth = np.array(self._samples).T
        log_heights = np.log(speeds_m_s) - log_seen
        terms = np.c_[np.ones(len(growth)), -growth]
        fitted = np.array([np.median(log_heights), 0])
        shares = (np.abs(np.gradient(times_s)) / STRETCH_S).clip(0.01, 0.5)
        for _ in range(5):
            weights = shares / (NOISE**2 + (log_heights - terms @ fitted) ** 2)
            covariance = np.linalg.inv((terms.T * weights) @ terms + np.diag([0, LATENESS_S**-2]))
            fitted = covariance @ (terms.T * weights) @ log_heights
        self._gaps = log_heights - terms @ fitted
        self.speed_sigma = math.hypot(SPEED_NOISE, math.sqrt(covariance[1, 1]) * growth[-1])
        steady = covariance[0, 0] < MAX_SIGMA**2 and self.agreeing > 2 / 3 * len(growth)
        self.height_m, self.late_s = math.exp(fitted[0]) if steady else None, float(fitted[1])
