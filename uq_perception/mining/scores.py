"""Puts the signals on one scale, and gives each frame a score and its reason."""

from collections.abc import Mapping

import numpy as np

from uq_perception.mining.signals import SIGNALS

# Each signal's spread in ordinary driving, so that a dull run does not make much of little.
LEAST_SPREAD = {
    **{"anomaly": 0.05, "novelty": 0.02, "epistemic": 0.05},
    **{"interval": 0.05, "lidar": 0.06, "motion": 0.08},
}


def standard_scores(signals: np.ndarray) -> np.ndarray:
    """Returns by how many spreads each of N x SIGNALS is over the run's median; NaN stays NaN."""
    scores = np.full(signals.shape, np.nan, np.float32)
    for column, name in enumerate(SIGNALS):
        values = signals[:, column]
        if len(known := values[np.isfinite(values)]):
            # From the lower half alone, which the finds do not widen.
            low, median = np.quantile(known, (0.16, 0.5))
            scores[:, column] = (values - median) / max(median - low, LEAST_SPREAD[name])
    return scores


def combined(standard: np.ndarray, weights: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each frame's score, which is 0 or more, and the number of its strongest signal."""
    factors = np.array([weights.get(name, 1.0) for name in SIGNALS], np.float32)
    weighted = np.where(np.isnan(standard) | (factors == 0), -np.inf, standard * factors)
    return np.linalg.norm(weighted.clip(min=0), axis=1), weighted.argmax(axis=1)
