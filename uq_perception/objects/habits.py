"""How each kind of object is expected to move: most likely not at all."""

import math
from typing import NamedTuple

import numpy as np

from uq_perception.core.classes import PERSON, VEHICLE
from uq_perception.objects.blobs import UNKNOWN
from uq_perception.odometry.own_motion import OwnMotion

# Guessed.
STANDING = {VEHICLE: 0.6, PERSON: 0.3, UNKNOWN: 0.8}
SPEED_SIGMAS_M_S = {VEHICLE: 7.0, PERSON: 3.0, UNKNOWN: 2.0}
DRIFTS_M_S = {VEHICLE: (1.5, 3.0), PERSON: (1.5, 1.5), UNKNOWN: (1.5, 1.5)}  # a car may brake hard
SIDEWAYS_SHARE = 0.3  # of a vehicle's speed
TRAFFIC_SHARE = 0.6  # of our own speed, at which a vehicle that moves is expected to
# Calibrated by `scripts/score_tracks.py`.
SLIP_SHARES = {VEHICLE: 0.04, PERSON: 0.5, UNKNOWN: 0.5}


class Habit(NamedTuple):
    """How a thing of some kind moves, before any of its motion is seen."""

    standing: float  # the chance that it does not
    velocity_m_s: np.ndarray  # over the ground, if it does
    covariance: np.ndarray  # 2 x 2, of that
    drift_m_s: tuple[float, float]  # of its velocity to the right and ahead, in one second
    slip_share: float  # of that speed, by which corners of the background may falsify its growth


def habit_of(kind: int, heading: np.ndarray | None, own: OwnMotion) -> Habit:
    """A vehicle that moves does so along its `heading`, and the faster the faster we go."""
    velocity_m_s = np.zeros(2)
    sigma_m_s = SPEED_SIGMAS_M_S[kind]
    shape = np.eye(2)
    if kind == VEHICLE:
        usual_m_s = 0 if own.velocity_m_s is None else TRAFFIC_SHARE * math.hypot(*own.velocity_m_s)
        sigma_m_s = max(sigma_m_s, usual_m_s)
        if heading is not None:
            velocity_m_s = usual_m_s * heading
            shape = np.outer(heading, heading) + SIDEWAYS_SHARE**2 * np.eye(2)
    covariance = sigma_m_s**2 * shape
    return Habit(STANDING[kind], velocity_m_s, covariance, DRIFTS_M_S[kind], SLIP_SHARES[kind])
