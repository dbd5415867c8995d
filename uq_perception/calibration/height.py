"""The camera's height, as the vehicle's speed over the speed that the road shows in heights.

That ratio is the same on every frame, so it also tells when the speed is not to be believed.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

# All tuned on training drives, with faults of the speed simulated.
KEPT_FRAMES = 300
MIN_FRAMES = 3
RECENT_FRAMES = 5
SLOPE_S = 1.5  # over which the speed's growth is measured
MIN_SLOPE_S = 0.3
NOISE = 0.05  # of a frame's log height, as no road is flat
STRETCH_S = 1.0  # frames that are closer than this share their noise
SPEED_NOISE = 0.025  # of the log speed, such as by worn tyres
USUAL_LATENESS_S = 0.3  # the prior for the estimate
WORST_LATENESS_S = 1.0  # and for its sigma
MAX_LATE_S = 0.6
MAX_SIGMA = 0.075
MAX_SPEED_GAP = 0.15  # in log speed, between the vehicle and the road
HELD_S = 0.5
MAX_COUNT_STEP = 0.05  # a coarse sensor holds a value too, but then moves on a little


class _Sample(NamedTuple):
    time_s: float
    speed_m_s: float
    log_height: float
    growth: float  # of the speed, as a share of it each second


class HeightFilter:
    """Fits the log height, and how late the speed is, to the recent frames by robust regression.

    A speed that is late errs by its lateness times its growth. So while the vehicle only ever
    gathers speed the two cannot be told apart, and the height stays unknown.
    """

    def __init__(self) -> None:
        self._speeds: deque[tuple[float, float]] = deque(maxlen=KEPT_FRAMES)
        self._samples: deque[_Sample] = deque(maxlen=KEPT_FRAMES)
        self._held: deque[_Sample] = deque(maxlen=KEPT_FRAMES)  # of the speed's latest value
        self._latest: deque[float] = deque(maxlen=RECENT_FRAMES)  # log heights, as they came
        self._mean_growth = 0.0
        self._late_sigma_s = WORST_LATENESS_S
        self._compensated_s = 0.0  # of the lateness
        self.height_m: float | None = None
        self.late_s = 0.0
        self.agreeing = 0
        """How many frames bear the height out."""
        self.recent_gap = 0.0
        """The log of how much faster the vehicle lately claims to go than the road shows."""

    @property
    def held_s(self) -> float:
        """For how long the speed has kept exactly one value."""
        return abs(self._held[-1].time_s - self._held[0].time_s) if self._held else 0.0

    @property
    def speed_is_sound(self) -> bool:
        steady = self.held_s < HELD_S and abs(self.recent_gap) < MAX_SPEED_GAP
        return steady and abs(self.late_s) < MAX_LATE_S

    @property
    def speed_sigma(self) -> float:
        """Of the latest log speed. It grows when one that may be late is changing."""
        growth = self._held[-1].growth if self._held else 0.0
        return math.hypot(SPEED_NOISE, self._late_sigma_s * growth)

    @property
    def height_sigma(self) -> float:
        """Of the log height. A late speed biases it only as far as gaining and braking differ."""
        return math.hypot(SPEED_NOISE, self._late_sigma_s * self._mean_growth)

    @property
    def rough_m(self) -> float | None:
        """The height by the last few frames alone, which is there long before `height_m`."""
        return math.exp(np.median(self._latest)) if self._latest else None

    def add(self, time_s: float, speed_m_s: float, heights_a_second: float) -> float | None:
        """Takes a frame. Returns the height by it alone, unless that is unknown or far off."""
        log_height = math.log(speed_m_s / heights_a_second)
        self._latest.append(log_height)
        if (growth := self._growth(time_s, speed_m_s)) is None:
            return None
        if self._held and (step := abs(speed_m_s / self._held[-1].speed_m_s - 1)) > 1e-9:
            if self.held_s < HELD_S or step < MAX_COUNT_STEP:
                self._samples += self._held
            self._held.clear()
        self._held.append(_Sample(time_s, speed_m_s, log_height, growth))
        if len(self._samples) >= MIN_FRAMES:
            self._fit()
        if self.height_m is None or not self.speed_is_sound:
            return None
        own_m = math.exp(log_height + self._compensated_s * growth)
        return own_m if abs(math.log(own_m / self.height_m)) < MAX_SPEED_GAP else None

    def _growth(self, time_s: float, speed_m_s: float) -> float | None:
        self._speeds.append((time_s, math.log(speed_m_s)))
        while not 0 <= time_s - self._speeds[0][0] <= SLOPE_S:
            self._speeds.popleft()
        times_s, log_speeds = np.array(self._speeds).T
        if np.ptp(times_s) < MIN_SLOPE_S:
            return None
        times_s = times_s - times_s.mean()
        return float(times_s @ log_speeds / (times_s @ times_s))

    def _fit(self) -> None:
        times_s, _, log_heights, growth = np.array(self._samples).T
        clock_s = np.abs(np.diff(times_s, prepend=times_s[0])).cumsum()  # a bag may loop
        growth = np.interp(clock_s + SLOPE_S / 2, clock_s, growth)  # centred on each frame
        self._mean_growth = float(growth.mean())
        terms = np.c_[np.ones(len(growth)), -growth]
        fitted = np.array([np.median(log_heights), 0])
        shares = (np.gradient(clock_s) / STRETCH_S).clip(0.01, 0.5)
        for _ in range(4):
            weighted = terms.T * shares / (NOISE**2 + (log_heights - terms @ fitted) ** 2)
            covariance = np.linalg.inv(weighted @ terms + np.diag([0, USUAL_LATENESS_S**-2]))
            fitted = covariance @ weighted @ log_heights
        wary = np.linalg.inv(weighted @ terms + np.diag([0, WORST_LATENESS_S**-2]))
        self._compensated_s = float(fitted[1])
        self.late_s = float((wary @ weighted @ log_heights)[1])
        self._late_sigma_s = math.sqrt(wary[1, 1] + self.late_s**2)

        gaps = log_heights - terms @ fitted
        self.agreeing = int(np.count_nonzero(np.abs(gaps) < MAX_SPEED_GAP))
        self.recent_gap = float(np.median(gaps[-RECENT_FRAMES:]))
        steady = covariance[0, 0] < MAX_SIGMA**2 and self.agreeing > 2 / 3 * len(gaps)
        self.height_m = math.exp(fitted[0]) if steady else None
