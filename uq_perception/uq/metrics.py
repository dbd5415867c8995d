"""Metrics of error bars and of detection scores, on 1-D arrays."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

REMOVED = np.arange(100) / 100


class Sparsification(NamedTuple):
    """The error left once each share in REMOVED is dropped, over the error of all pixels.

    This is the LDU paper's convention: 100 steps, normalised, trapezoids from 0 to 0.99.
    """

    curve: np.ndarray
    oracle: np.ndarray

    @property
    def ause(self) -> float:
        return _area(self.curve - self.oracle)

    @property
    def aurg(self) -> float:
        return _area(1 - self.curve)


def _area(heights: np.ndarray) -> float:
    return float((heights.sum() - (heights[0] + heights[-1]) / 2) / len(REMOVED))


def sparsification(losses: np.ndarray, scores: np.ndarray, *, root: bool = False) -> Sparsification:
    """Returns the sparsification curves of `scores`. With `root`, `losses` are squared errors.

    A cut through tied scores takes its expected share of their loss.
    """
    if not losses.any():
        return Sparsification(np.ones(len(REMOVED)), np.ones(len(REMOVED)))
    kept = np.ceil(len(losses) * (1 - REMOVED))

    def left(ranking: np.ndarray) -> np.ndarray:
        order = np.argsort(ranking)
        ranked = ranking[order]
        tie_ends = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(order) - 1)
        totals = np.cumsum(losses[order], dtype=np.float64)[tie_ends]
        means = np.interp(kept, np.append(0, tie_ends + 1), np.append(0, totals)) / kept
        return (means / means[0]) ** (0.5 if root else 1)

    return Sparsification(left(scores), left(losses))


def uce(error: np.ndarray, sigma: np.ndarray, bins: int = 15) -> float:
    """Uncertainty calibration error: squared error against variance, in equal-width bins."""
    variance = sigma.astype(np.float64) ** 2
    gaps = np.histogram(variance, bins, weights=error**2 - variance)[0]
    return float(np.abs(gaps).sum() / len(variance))


def separation(scores: np.ndarray, positive: np.ndarray) -> dict[str, float]:
    """Returns AUROC, average precision and the false-positive rate at 95 % recall, if defined."""
    if positive.all() or not positive.any():
        return {}
    false_rate, recall, _ = roc_curve(positive, scores, drop_intermediate=False)
    return {
        "auroc": float(roc_auc_score(positive, scores)),
        "ap": float(average_precision_score(positive, scores)),
        "fpr95": float(false_rate[np.argmax(recall >= 0.95)]),
    }


def bootstrap_spread(values: np.ndarray, drives: np.ndarray) -> list[float] | None:
    """Returns the 5th and 95th percentile of the mean over frames, redrawing whole drives."""
    names, drive = np.unique(drives, return_inverse=True)
    if len(names) < 2:
        return None
    picks = np.random.default_rng(0).integers(len(names), size=(1000, len(names)))
    means = np.bincount(drive, values)[picks].sum(axis=1) / np.bincount(drive)[picks].sum(axis=1)
    return np.percentile(means, (5, 95)).tolist()
