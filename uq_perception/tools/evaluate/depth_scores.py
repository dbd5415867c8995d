"""Scores one frame's depth, intervals and ranking of errors against its truth."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.pipeline.prediction import Prediction
from uq_perception.tools.evaluate.metrics import DELTA, depth_accuracy, garg_crop
from uq_perception.uq.metrics import sparsification, uce

MIN_DEPTH_M = 1e-3
BANDS_M = {"near": (0, 15), "mid": (15, 35), "far": (35, np.inf)}  # of the predicted depth
MIN_BAND_PIXELS = 100
CONFIDENCES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class DepthScores(NamedTuple):
    figures: dict[str, float]
    curves: dict[str, np.ndarray]  # "rmse/RANKING", "rel/RANKING" and "reliability"
    depth_m: np.ndarray  # at the scored pixels, as it was scored
    covered: np.ndarray  # there, whether the 90 % interval holds the truth


def scored_pixels(truth_m: np.ndarray, *, kitti: bool) -> np.ndarray:
    """Returns a bool H x W map of the pixels whose truth counts."""
    window = np.zeros(truth_m.shape, bool)
    window[garg_crop(truth_m.shape) if kitti else ...] = True
    return window & (truth_m > 0) & (truth_m <= MAX_DEPTH_M)


def _capped(depth_m: np.ndarray) -> np.ndarray:
    return np.nan_to_num(depth_m, nan=MAX_DEPTH_M).clip(MIN_DEPTH_M, MAX_DEPTH_M).astype(np.float64)


def score_depth(
    prediction: Prediction, truth_m: np.ndarray, scored: np.ndarray, mirrored_m: np.ndarray | None
) -> DepthScores:
    """Scores one frame. `mirrored_m`, for a baseline, is the flipped frame's depth flipped back.

    A pixel with truth but no finite answer counts as 80 m, and as outside its interval.
    """
    truth = truth_m[scored].astype(np.float64)
    depth = _capped(prediction.depth[scored])
    answered = np.isfinite(prediction.uncertainty[scored])
    figures = depth_accuracy(depth, truth) | {"answered": float(answered.mean())}

    bounds = {level: [b[scored] for b in prediction.interval(level)] for level in CONFIDENCES}
    covered = {level: (low <= truth) & (truth <= high) for level, (low, high) in bounds.items()}
    curves = {"reliability": np.array([inside.mean() for inside in covered.values()])}
    lower = np.where(answered, bounds[0.9][0], 0)
    upper = np.where(answered, bounds[0.9][1], MAX_DEPTH_M)
    bands = {f"_{name}": (depth >= low) & (depth < high) for name, (low, high) in BANDS_M.items()}
    for suffix, band in ({"": np.ones(len(depth), bool)} | bands).items():
        if not suffix or band.sum() >= MIN_BAND_PIXELS:
            capped_width = upper[band].clip(max=MAX_DEPTH_M) - lower[band].clip(max=MAX_DEPTH_M)
            figures[f"coverage90{suffix}"] = float(covered[0.9][band].mean())
            figures[f"relative_width90{suffix}"] = float(np.median(((upper - lower) / depth)[band]))
            figures[f"mean_relative_width90{suffix}"] = float(np.mean(capped_width / truth[band]))
    scores = DepthScores(figures, curves, depth, covered[0.9])
    if not answered.any():
        return scores

    truth, depth = truth[answered], depth[answered]
    sigma = prediction.uncertainty[scored][answered]
    rows = np.nonzero(scored)[0][answered]
    # Each ranking has one form for absolute errors and one for relative ones.
    rankings = {"": (sigma, sigma / depth), "_by_depth": (depth, depth), "_by_row": (-rows, -rows)}
    if mirrored_m is not None:
        disagreement = np.abs(_capped(mirrored_m[scored][answered]) - depth)
        rankings["_by_flip"] = (disagreement, disagreement / depth)
    wrong = np.maximum(depth / truth, truth / depth) >= DELTA
    figures["uce_m2"] = uce(depth - truth, sigma)
    for suffix, (absolute, relative) in rankings.items():
        rmse = sparsification((depth - truth) ** 2, absolute, root=True)
        rel = sparsification(np.abs(depth - truth) / truth, relative)
        for measure, result in (("rmse", rmse), ("rel", rel)):
            figures[f"ause_{measure}{suffix}"] = result.ause
            figures[f"aurg_{measure}{suffix}"] = result.aurg
            curves[f"{measure}/{suffix[1:] or 'ours'}"] = result.curve
            curves[f"{measure}/oracle"] = result.oracle
        if 0 < wrong.sum() < len(wrong):
            figures[f"error_auroc{suffix}"] = float(roc_auc_score(wrong, relative))
    return scores
