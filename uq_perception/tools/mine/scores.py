"""Puts the signals on one scale, and gives each frame a score and its reason."""

from collections.abc import Mapping

import numpy as np

from uq_perception.io.sample import evenly
from uq_perception.tools.mine.likeness import SCENE, unit_vectors
from uq_perception.tools.mine.signals import SIGNALS

REASONS = (*SIGNALS, "rarity")
# About each one's spread in ordinary driving, so that a dull run does not make much of little.
MIN_SPREAD = {
    "anomaly": 0.04,
    "novelty": 0.04,
    "epistemic": 0.08,
    "interval": 0.12,
    "lidar": 0.08,
    "motion": 0.12,
    "rarity": 0.12,
}
LESSER_WEIGHT = 0.25  # of all but a frame's strongest signal, as several often rise together
PEERS = 256  # the frames against which rarity is measured
COMMON_SHARE = 0.1
CHUNK = 8192


def rarity(likeness: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Returns each scene's cosine distance from the nearest tenth of a sample of the good ones."""
    distances = np.full(len(good), np.nan, np.float32)
    rows = np.flatnonzero(good)
    if len(rows) < 2:
        return distances
    peers = unit_vectors(likeness[rows[evenly(len(rows), PEERS)], SCENE])
    rank = max(1, round(COMMON_SHARE * len(peers)))
    for part in np.array_split(rows, 1 + len(rows) // CHUNK):
        gaps = 1 - unit_vectors(likeness[part, SCENE]) @ peers.T
        distances[part] = np.partition(gaps, rank)[:, rank]
    return distances


def standard_scores(signals: np.ndarray) -> np.ndarray:
    """Returns robust z-scores of N x REASONS signals, about the run's median; NaN stays NaN."""
    scores = np.full(signals.shape, np.nan, np.float32)
    for column, name in enumerate(REASONS):
        values = signals[:, column]
        if len(known := values[np.isfinite(values)]):
            # From the lower half alone, which the finds do not widen.
            low, median = np.quantile(known, (0.16, 0.5))
            scores[:, column] = (values - median) / max(median - low, MIN_SPREAD[name])
    return scores


def combined(standard: np.ndarray, weights: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each frame's score, which is 0 or more, and the number of its strongest signal."""
    factors = np.array([weights.get(name, 1.0) for name in REASONS], np.float32)
    weighted = np.where(np.isnan(standard) | (factors == 0), -np.inf, standard * factors)
    strongest = weighted.max(axis=1).clip(min=0)
    others = weighted.clip(min=0).sum(axis=1) - strongest
    return strongest + LESSER_WEIGHT * others, weighted.argmax(axis=1)
