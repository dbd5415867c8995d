"""Before and after, on the held-out stretches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uq_perception.evaluation.metrics import depth_accuracy, sparsification
from uq_perception.runtime.manifest import Calibration
from uq_perception.training.calibration import HeldOut
from uq_perception.training.views import MAX_DEPTH_M

CONFIDENCE = 0.9
Figures = dict[str, float]


def depth_figures(view: HeldOut, calibration: Calibration | None) -> Figures:
    """Without a calibration, only those that need no interval."""
    errors, scales, _, log_truths = view.points
    truth_m = np.exp(log_truths.astype(float))
    depth_m = (truth_m * np.exp(-errors)).clip(max=MAX_DEPTH_M)
    accuracy, relative = depth_accuracy(depth_m, truth_m), np.abs(depth_m / truth_m - 1)
    figures = {name: accuracy[name] for name in ("d1", "abs_rel", "median_scale")}
    figures["ause_rel_by_depth"] = sparsification(relative, depth_m).ause
    if calibration is None:
        return figures
    drift = calibration.shift_gain * max(0.0, view.shift - calibration.shift_start)
    doubt = np.hypot(drift, calibration.camera_sigma(view.view_rad))
    spread = np.hypot(calibration.sigma_per_scale * scales, doubt)
    low, high = (sigmas * spread for sigmas in calibration.bounds(CONFIDENCE))
    return figures | {
        "ause_rel": sparsification(relative, spread).ause,
        "coverage90": float(np.mean((low <= errors) & (errors <= high))),
        "relative_width90": float(np.median(np.exp(high) - np.exp(low))),
    }


def scene_figures(view: HeldOut, anomaly_threshold: float, novelty_threshold: float) -> Figures:
    return {
        "anomaly_share": float(np.mean(view.anomaly_scores > anomaly_threshold)),
        "unfamiliar": float(view.novelty > novelty_threshold),
    }


def means(frames: Sequence[Figures]) -> Figures:
    return {name: round(float(np.mean([f[name] for f in frames])), 4) for name in frames[0]}


def as_text(report: dict[str, Any]) -> str:
    lines = [f"{report['frames']} frames, scored a held-out stretch at a time", ""]
    lines.append(f"{'':20}{'before':>8}{'after':>8}")
    for name, after in report["after"].items():
        before = f"{report['before'][name]:.3f}" if name in report["before"] else "-"
        lines.append(f"{name:20}{before:>8}{after:8.3f}")
    return "\n".join([*lines, "", *report["notes"]])
