"""A Kalman filter for one object's range and closing speed."""

import math
from dataclasses import dataclass

import numpy as np

from uq_perception.objects.ranging import RangeEstimate


@dataclass(frozen=True)
class FilterTuning:
    """All guessed."""

    speed_sigma_m_s: float = 15.0  # before anything is measured
    speed_drift_m_s: float = 2.0  # of the closing speed, in one second
    error_lasts_s: float = 3.0
    error_lasts_log_range: float = 0.3
    # Corners slide on a curved body in the same way from frame to frame, which no filter removes.
    lasting_speed_m_s: float = 0.5
    lasting_speed_share: float = 0.1
    flicker: float = 0.6  # the share of a range's sigma that is new in each frame
    gate_sigmas: float = 4.0


TUNING = FilterTuning()


class RangeFilter:
    """Its state is the log range, the rate of that, and the network's present error.

    The network is wrong about an object in the same way for seconds. Without the third state, that
    error's drift would pass for speed, and the speed's bounds would be too narrow.
    """

    def __init__(self, ranged: RangeEstimate) -> None:
        variance = ranged.sigma**2
        self._state = np.array([math.log(ranged.range_m), 0, 0])
        self._covariance = variance * np.array([[1.0, 0, -1], [0, 0, 0], [-1, 0, 1]])
        self._covariance[0, 0] += TUNING.flicker**2 * variance
        self._covariance[1, 1] = (TUNING.speed_sigma_m_s / ranged.range_m) ** 2
        self.sigma = ranged.sigma  # of the log range; following an object does not narrow it

    @property
    def range_m(self) -> float:
        return math.exp(self._state[0])

    @property
    def closing_hz(self) -> tuple[float, float]:
        """The closing speed over the range, which is one over the time to collision; its sigma."""
        closing_hz = -float(self._state[1])
        return closing_hz, math.hypot(
            math.sqrt(self._covariance[1, 1]),
            TUNING.lasting_speed_m_s / self.range_m,
            TUNING.lasting_speed_share * closing_hz,
        )

    def advance(self, seconds: float, growth: tuple[float, float] | None) -> None:
        """Moves on in time. `growth` is the object's log growth over that time, and its sigma."""
        drift = (TUNING.speed_drift_m_s / self.range_m) ** 2 * seconds
        self._covariance[1, 1] += drift
        if growth:
            self._measure(
                np.array([0, 1, 0]),
                -math.expm1(growth[0]) / math.exp(growth[0]) / seconds,
                growth[1] / seconds,
            )
        # At a steady speed the range is multiplied by this, and its log's rate divided.
        ratio = max(0.2, 1 + self._state[1] * seconds)
        approach = abs(math.log(ratio)) / TUNING.error_lasts_log_range
        kept = math.exp(-seconds / TUNING.error_lasts_s - approach)
        self._state = np.array(
            [self._state[0] + math.log(ratio), self._state[1] / ratio, kept * self._state[2]]
        )
        slopes = np.array([[1, seconds / ratio, 0], [0, ratio**-2, 0], [0, 0, kept]])
        self._covariance = slopes @ self._covariance @ slopes.T
        self._covariance[2, 2] += self.sigma**2 * (1 - kept**2)

    def fits(self, ranged: RangeEstimate) -> bool:
        """Whether a range may be this object's."""
        reads = np.array([1, 0, 1])
        gap = math.log(ranged.range_m) - reads @ self._state
        variance = reads @ self._covariance @ reads + (TUNING.flicker * ranged.sigma) ** 2
        return bool(gap**2 < TUNING.gate_sigmas**2 * variance)

    def update(self, ranged: RangeEstimate) -> None:
        self._measure(np.array([1, 0, 1]), math.log(ranged.range_m), TUNING.flicker * ranged.sigma)
        self.sigma = max(ranged.sigma, (self.sigma + ranged.sigma) / 2)

    def _measure(self, reads: np.ndarray, value: float, sigma: float) -> None:
        shared = self._covariance @ reads
        gain = shared / (reads @ shared + sigma**2)
        self._state = self._state + gain * (value - reads @ self._state)
        self._covariance = self._covariance - np.outer(gain, shared)
