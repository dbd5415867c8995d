"""A Kalman filter for one object's place on the ground, and its velocity against the camera's."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.objects.habits import Habit
from uq_perception.odometry.own_motion import OwnMotion


@dataclass(frozen=True)
class FilterTuning:
    # Guessed.
    own_drift_m_s: float = 2.0  # of the camera's velocity in one second, where that is not known
    own_speed_m_s: float = 10.0  # the sigma of a speed that is not known
    own_turn_rad_s: float = 0.1  # and of a turn
    surprise_m_s: float = 2.0  # more doubt of its speed, after a growth that misfits
    stray_sigmas: float = 1.5  # of a fix from the filter's range
    gate_sigmas: float = 4.0
    still_m_s: float = 0.15  # under which a thing stands
    # Calibrated by `scripts/score_tracks.py`.
    flicker: float = 0.6  # the share of a range's sigma that is new in each frame
    error_lasts_s: float = 2.0
    error_lasts_log_range: float = 0.3
    slip_lasts_s: float = 2.0
    slip_m_s: float = 0.3
    slip_share: float = 0.1  # of the closing speed
    sideways_share: float = 0.06  # of that, at which the middle of a box wanders over its object


TUNING = FilterTuning()
PLACE = slice(0, 2)
VELOCITY = slice(2, 4)
ERROR = 4
SLIP = 5
STATES = 6
MIN_DEPTH_M = 0.2


class Fix(NamedTuple):
    """Where one frame puts an object."""

    place_m: np.ndarray  # as `OwnMotion` has places
    sigma: float  # of its log range
    bearing_sigma_rad: float


class Belief(NamedTuple):
    """An object's place and its velocity against the camera's, if it stands or if it moves."""

    chance: float
    state: np.ndarray
    covariance: np.ndarray  # 4 x 4


class GroundFilter:
    """Its state is the place, the velocity, and two errors that last, each in its own sigmas.

    The network is wrong about an object's range in the same way for seconds, and corners slip on
    its body in the same way. If either were taken for noise, the bounds would be too narrow.
    """

    def __init__(self, fix: Fix, habit: Habit, own: OwnMotion) -> None:
        self._habit = habit
        self._side = 0  # to which the last fix strayed, if it did
        self._own = own
        self._state = _vector(fix.place_m)
        right, ahead = fix.place_m
        errors = (
            _vector(-fix.sigma * fix.place_m, error=1),
            _vector(TUNING.flicker * fix.sigma * fix.place_m),
            _vector(fix.bearing_sigma_rad * np.array([ahead, -right])),
            _vector(slip=1),
        )
        self._covariance = np.transpose(errors) @ errors
        self._covariance[VELOCITY, VELOCITY] = habit.covariance
        if own.velocity_m_s is None:
            self._covariance[VELOCITY, VELOCITY] += np.diag([0, TUNING.own_speed_m_s**2])
        else:
            self._state[VELOCITY] = habit.velocity_m_s - own.velocity_m_s

    @property
    def place_m(self) -> np.ndarray:
        return self._state[PLACE]

    def advance(
        self, seconds: float, own: OwnMotion, rise_m: float, growth: tuple[float, float] | None
    ) -> bool:
        """Moves on in time, and returns whether the `growth` may be this object's.

        That is its log growth in the picture with its sigma. It is `rise_m` above the camera.
        """
        turned = own.turned(seconds)
        step = np.eye(STATES)
        step[PLACE, PLACE] = turned
        step[PLACE, VELOCITY] = turned * seconds
        drift = np.square(self._habit.drift_m_s) * seconds
        change_m_s = np.zeros(2)
        if own.velocity_m_s is None or self._own.velocity_m_s is None:
            drift += TUNING.own_drift_m_s**2 * seconds
        else:
            step[VELOCITY, VELOCITY] = turned
            change_m_s = own.velocity_m_s - turned @ self._own.velocity_m_s
        self._own = own
        self._covariance[VELOCITY, VELOCITY] += np.diag(drift)
        has_grown = growth is not None and self.grow(seconds, rise_m, *growth)
        if growth and not has_grown:  # so that it is believed if it comes again
            self._covariance[VELOCITY, VELOCITY] += np.diag([0, TUNING.surprise_m_s**2])

        right, ahead = step[PLACE] @ self._state
        ratio = max(math.hypot(right, ahead), MIN_DEPTH_M) / math.hypot(*self.place_m)
        approach = abs(math.log(ratio)) / TUNING.error_lasts_log_range
        kept = np.exp([-seconds / TUNING.error_lasts_s - approach, -seconds / TUNING.slip_lasts_s])
        step[ERROR:, ERROR:] = np.diag(kept)
        self._state = step @ self._state
        self._state[VELOCITY] -= change_m_s
        self._covariance = step @ self._covariance @ step.T
        self._covariance[ERROR:, ERROR:] += np.diag(1 - kept**2)
        if own.turn_rad_s is None:
            aside = TUNING.own_turn_rad_s * seconds * np.array([ahead, -right])
            self._covariance[PLACE, PLACE] += np.outer(aside, aside)
        return has_grown

    def grow(self, seconds: float, rise_m: float, log_growth: float, sigma: float) -> bool:
        """Takes its growth from now until `seconds` on, unless that cannot be this object's.

        It grows as its depth along the optical axis falls.
        """
        _, per_ahead, per_rise = self._own.axes[:, 2]
        ahead = self._own.turned(seconds)[1]
        slip_m_s = self._slip_m_s(log_growth * self.place_m[1] / seconds)
        now = per_ahead * _vector(np.array([0, 1]))
        then = per_ahead * _vector(ahead, ahead * seconds, slip=slip_m_s * seconds)
        now_m, then_m = (
            max(one @ self._state + per_rise * rise_m, MIN_DEPTH_M) for one in (now, then)
        )
        reads = now / now_m - then / then_m
        gap = log_growth - math.log(now_m / then_m)
        if gap**2 > TUNING.gate_sigmas**2 * (reads @ self._covariance @ reads + sigma**2):
            return False
        self._measure(reads, gap, sigma)
        return True

    def misfit(self, fix: Fix) -> float:
        """Returns how far a fix's range is from the expected one, as a share of what may be."""
        reads, gap, sigma = self._of_range(fix)
        spread = math.sqrt(reads @ self._covariance @ reads + sigma**2)
        return abs(gap) / spread / TUNING.gate_sigmas

    def keeps_pace_with(self, other: "GroundFilter") -> bool:
        gap_m_s = (self._state - other._state)[VELOCITY]
        spread = (self._covariance + other._covariance)[VELOCITY, VELOCITY]
        return bool(gap_m_s @ np.linalg.solve(spread, gap_m_s) < TUNING.gate_sigmas**2)

    def update(self, fix: Fix) -> None:
        """Takes a fix. Two in a row that lie well to one side show that the filter is what errs."""
        gap = math.log(math.hypot(*fix.place_m) / math.hypot(*self.place_m))
        side = int(math.copysign(abs(gap) > TUNING.stray_sigmas * fix.sigma, gap))
        if side and side == self._side:
            self._rescale(math.exp(gap), fix.sigma)
        self._side = side
        self._measure(*self._of_range(fix))
        right, ahead = self.place_m
        reads = _vector(np.array([ahead, -right]) / (right**2 + ahead**2))
        gap_rad = math.remainder(math.atan2(*fix.place_m) - math.atan2(right, ahead), math.tau)
        self._measure(reads, gap_rad, fix.bearing_sigma_rad)

    def beliefs(self) -> list[Belief]:
        """Weighs that it moves against that it stands, by the Savage-Dickey ratio."""
        state = self._state[:ERROR].copy()
        covariance = self._covariance[:ERROR, :ERROR].copy()
        covariance[VELOCITY, VELOCITY] += (
            np.diag([TUNING.sideways_share * state[VELOCITY][1], 0]) ** 2
        )
        own = self._own
        if own.velocity_m_s is None:
            return [Belief(1.0, state, covariance)]
        gap_m_s = -own.velocity_m_s - state[VELOCITY]
        slack = (TUNING.still_m_s**2 + own.sigma_m_s**2) * np.eye(2)
        spread = covariance[VELOCITY, VELOCITY] + slack
        gain = covariance[:, VELOCITY] @ np.linalg.inv(spread)
        habit = self._habit
        standing = habit.standing * _density(gap_m_s, spread)
        moving = (1 - habit.standing) * _density(habit.velocity_m_s, habit.covariance + slack)
        chance = standing / (standing + moving)
        return [
            Belief(1 - chance, state, covariance),
            Belief(chance, state + gain @ gap_m_s, covariance - gain @ covariance[VELOCITY]),
        ]

    def _rescale(self, factor: float, sigma: float) -> None:
        """Moves it along its line of sight, at the same time to collision."""
        gains = _vector(factor, factor, error=0, slip=1)
        self._state *= gains
        lasting = _vector(-sigma * self.place_m, -sigma * self._state[VELOCITY], error=1)
        self._covariance = self._covariance * np.outer(gains, gains) + np.outer(lasting, lasting)

    def _slip_m_s(self, closing_m_s: float) -> float:
        """Corners of the background make a thing seem to stand, so its known speed counts too."""
        speed_m_s = TUNING.own_speed_m_s
        if (own_m_s := self._own.velocity_m_s) is not None:
            speeds_m_s = own_m_s[1] + np.array([-closing_m_s, self._state[VELOCITY][1]])
            speed_m_s = np.abs(speeds_m_s).max()
        shares = TUNING.slip_share * closing_m_s, self._habit.slip_share * speed_m_s
        return math.hypot(TUNING.slip_m_s, *shares)

    def _of_range(self, fix: Fix) -> tuple[np.ndarray, float, float]:
        distance_m = math.hypot(*self.place_m)
        reads = _vector(self.place_m / distance_m**2, error=fix.sigma)
        gap = math.log(math.hypot(*fix.place_m) / distance_m) - fix.sigma * self._state[ERROR]
        return reads, gap, TUNING.flicker * fix.sigma

    def _measure(self, reads: np.ndarray, gap: float, sigma: float) -> None:
        shared = self._covariance @ reads
        gain = shared / (reads @ shared + sigma**2)
        self._state = self._state + gain * gap
        self._covariance = self._covariance - np.outer(gain, shared)


def _vector(
    place: np.ndarray | float = 0,
    velocity: np.ndarray | float = 0,
    error: float = 0,
    slip: float = 0,
) -> np.ndarray:
    vector = np.empty(STATES)
    vector[PLACE] = place
    vector[VELOCITY] = velocity
    vector[ERROR] = error
    vector[SLIP] = slip
    return vector


def _density(gap: np.ndarray, covariance: np.ndarray) -> float:
    """Returns a normal density in the plane, up to a constant."""
    square = gap @ np.linalg.solve(covariance, gap)
    return math.exp(-square / 2) / math.sqrt(np.linalg.det(covariance))
