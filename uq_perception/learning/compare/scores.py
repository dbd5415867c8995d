"""Scores one method on the cached frames."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from uq_perception.learning.compare import cached_frames
from uq_perception.learning.compare.cached_frames import CLEAN, SKY, UNLABELLED, VALIDATION
from uq_perception.learning.train.cache import Batch, View, load_batch
from uq_perception.learning.train.calibration import AtPoints, HeldOut, calibrate
from uq_perception.learning.train.depth_stage import ARRAYS, targets
from uq_perception.learning.train.held_out_scores import Figures, depth_figures, depths_m
from uq_perception.nets.layers import at_points
from uq_perception.uq.interface import PredictiveDistribution
from uq_perception.uq.metrics import separation, sparsification

POOL_STEP = 8  # one point in this many counts towards the out-of-distribution figures

# Its epistemic score is on any scale, or None for a method that has none of its own.
Predictor = Callable[[Batch], PredictiveDistribution]


def frame_batch(frame: View, device: torch.device) -> Batch:
    return load_batch([frame], (*ARRAYS, "mirrored"), device)


@torch.no_grad()
def _read(predict: Predictor, frame: View, device: torch.device) -> HeldOut:
    batch = frame_batch(frame, device)
    points = batch["points"]
    unknown = torch.full_like(points[0, :, 0], torch.nan)
    value, log_scale, epistemic = (
        unknown if maps is None else at_points(maps, points)[0, 0] for maps in predict(batch)
    )
    parts = torch.stack([targets(batch)[0] - value, log_scale.exp(), epistemic, points[0, :, 2]])
    return HeldOut(frame, AtPoints(*parts.cpu().numpy()), np.zeros(0), 0.0, 0.0)


def _rankings(points: AtPoints, *, sampled: bool) -> Figures:
    depth_m, truth_m = depths_m(points)
    squared = (depth_m - truth_m) ** 2
    relative = np.abs(depth_m / truth_m - 1)
    in_metres = sparsification(squared, points.scales * depth_m, root=True)
    figures = {
        "ause_rmse": in_metres.ause,
        "aurg_rmse": in_metres.aurg,
        "aurg_rel": sparsification(relative, points.scales).aurg,
        # As the thesis ranks: 1-MCP and entropy have no unit, and E-dist is in metres.
        "ause_rmse_unitless": sparsification(squared, points.scales, root=True).ause,
        "ause_rel_in_metres": sparsification(relative, points.scales * depth_m).ause,
    }
    if not np.isnan(points.epistemic).any():
        figures["aurg_rmse_epistemic"] = sparsification(squared, points.epistemic, root=True).aurg
    if sampled:
        figures["knowledge_share"] = float(np.mean(np.exp(2 * points.epistemic) / points.scales**2))
    return figures


def _pooled(views: Sequence[HeldOut]) -> np.ndarray:
    """Returns 2 x N: the error bar in metres, and the epistemic score."""
    parts = [(v.points.scales * depths_m(v.points)[0], v.points.epistemic) for v in views]
    return np.hstack(parts)[:, ::POOL_STEP]


def _auroc(groups: dict[str, list[HeldOut]]) -> Figures:
    familiar = _pooled(groups.get(CLEAN) or groups[VALIDATION])
    figures = {}
    for group in groups.keys() & {SKY, UNLABELLED}:
        scores = np.hstack([familiar, _pooled(groups[group])])
        positive = np.arange(scores.shape[1]) >= familiar.shape[1]
        for name, values in zip(("error_bar", "epistemic"), scores, strict=True):
            if not np.isnan(values).any():
                figures[f"{group}_by_{name}"] = separation(values, positive)["auroc"]
    return figures


def score(
    name: str, predict: Predictor, frames: Sequence[View], device: torch.device, *, sampled: bool
) -> dict[str, Any]:
    """Scores each frame of each group, under a calibration from the validation drives."""
    groups: dict[str, list[HeldOut]] = defaultdict(list)
    for frame in tqdm(frames, f"scoring {name}", unit="frame"):
        groups[cached_frames.group_of(frame.tag)].append(_read(predict, frame, device))
    calibration = calibrate(groups[VALIDATION])
    figures = {
        group: [
            {"drive": view.view.drive, "vehicle": view.view.vehicle}
            | depth_figures(view, calibration)
            | _rankings(view.points, sampled=sampled)
            for view in views
        ]
        for group, views in groups.items()
        if group not in (SKY, UNLABELLED)
    }
    return {"frames": figures, "auroc": _auroc(groups)}
