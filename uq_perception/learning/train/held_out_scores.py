"""Figures for one held-out view, at its points of truth."""

import numpy as np

from uq_perception.core.depth_field import ErrorBudget
from uq_perception.depth.conformal import CONFIDENCE
from uq_perception.depth.uncertainty import local_sigma
from uq_perception.learning.train.calibration import AtPoints, HeldOut
from uq_perception.learning.train.views import MAX_DEPTH_M
from uq_perception.model.interval_table import IntervalTable
from uq_perception.tools.evaluate.metrics import depth_accuracy
from uq_perception.uq.metrics import sparsification

Figures = dict[str, float]


def depths_m(points: AtPoints) -> tuple[np.ndarray, np.ndarray]:
    """Returns the prediction, capped as in `evaluate`, and the truth."""
    truth_m = np.exp(points.log_truths.astype(float))
    return (truth_m * np.exp(-points.errors)).clip(max=MAX_DEPTH_M), truth_m


def depth_figures(
    view: HeldOut, calibration: IntervalTable | None, camera_sigma: float = 0.0
) -> Figures:
    """Scores a view's depth and, given a calibration, its intervals."""
    depth_m, truth_m = depths_m(view.points)
    accuracy = depth_accuracy(depth_m, truth_m)
    relative = np.abs(depth_m / truth_m - 1)
    figures = {name: accuracy[name] for name in ("d1", "abs_rel", "median_scale")}
    figures["ause_rel_by_depth"] = sparsification(relative, depth_m).ause
    if calibration is None:
        return figures
    spread = spreads(view.points, view.shift, calibration, camera_sigma)
    low, high = (sigmas * spread for sigmas in calibration.bounds(CONFIDENCE))
    return figures | {
        "ause_rel": sparsification(relative, spread).ause,
        "coverage90": coverage(view.points, view.shift, calibration, camera_sigma),
        "relative_width90": float(np.median(np.exp(high) - np.exp(low))),
    }


def spreads(
    points: AtPoints, shift: float, calibration: IntervalTable, camera_sigma: float = 0.0
) -> np.ndarray:
    """Returns the standard deviation of log depth that the node would give at each point."""
    local = local_sigma(calibration, points.scales, points.known_groups, shift)
    return ErrorBudget(local, np.full_like(local, camera_sigma), scale=0).total


def covered(
    points: AtPoints, shift: float, calibration: IntervalTable, camera_sigma: float = 0.0
) -> np.ndarray:
    """Marks the points whose interval holds the truth."""
    low, high = calibration.bounds(CONFIDENCE)
    sigmas = points.errors / spreads(points, shift, calibration, camera_sigma)
    return (low <= sigmas) & (sigmas <= high)


def coverage(
    points: AtPoints, shift: float, calibration: IntervalTable, camera_sigma: float
) -> float:
    return float(covered(points, shift, calibration, camera_sigma).mean())


def scene_figures(view: HeldOut, anomaly_threshold: float, novelty_threshold: float) -> Figures:
    return {
        "anomaly_share": float(np.mean(view.anomaly_scores > anomaly_threshold)),
        "unfamiliar": float(view.novelty > novelty_threshold),
    }
