"""Cross-fitting: error bars and novelty, measured on frames that their heads have not seen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from uq_perception.core.classes import groups_of
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.calibration import AtPoints, HeldOut
from uq_perception.learning.train.error_stage import DepthCache, run_error_heads
from uq_perception.learning.train.folds import Fold
from uq_perception.learning.train.loop import Run
from uq_perception.nets.anomaly import Anomaly
from uq_perception.nets.encoder import normalise
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.layers import at_points
from uq_perception.nets.scene import ClassHead

KEPT_POINTS = 1024  # a view


class Fitted(NamedTuple):
    """The parts of a model that calibration depends on."""

    errors: ErrorHeads
    anomaly: Anomaly
    depths: DepthCache
    depths_without_pitch: DepthCache | None = None  # made with the net's own horizon
    classes: ClassHead | None = None  # which sorts the points into groups


def cross_fit(
    run: Run, folds: Sequence[Fold], fit: Callable[[str, list[View]], Fitted]
) -> list[list[HeldOut]]:
    """For each fold, calls `fit` with a stage's name and what it may see, and measures the rest."""
    return [
        measure(run, fit(f"fold{number}", fold.seen), fold.held_out)
        for number, fold in enumerate(folds)
    ]


@torch.no_grad()
def measure(run: Run, fitted: Fitted, views: Sequence[View]) -> list[HeldOut]:
    """Measures each view's novelty and, for a plain one with truth, its errors."""
    results = []
    for view in tqdm(views, "calibrating", unit="view"):
        batch = load_batch([view], ("tokens", "image"), run.device)
        scores, novelty = fitted.anomaly(batch["tokens"], normalise(batch["image"]))
        points = AtPoints(*np.zeros((4, 0)))
        without_pitch = None
        if view.has_depth and view.recipe.plain:
            points = _errors(run, fitted, fitted.depths, view)
            if fitted.depths_without_pitch:
                without_pitch = _errors(run, fitted, fitted.depths_without_pitch, view)
        some = scores[0, 0, 2::5, 2::5].cpu().numpy().copy()
        whole, shift = novelty[0].tolist()
        results.append(HeldOut(view, points, some, whole, shift, without_pitch))
    return results


def _errors(run: Run, fitted: Fitted, depths: DepthCache, view: View) -> AtPoints:
    error, head_output, points = run_error_heads(run, fitted.errors, depths, [view])
    log_scale, epistemic = (at_points(maps, points)[0, 0] for maps in head_output[:2])
    kept = torch.stack([error[0], log_scale.exp(), epistemic, points[0, :, 2]])
    found = AtPoints(*kept[:, :KEPT_POINTS].cpu().numpy().copy())
    if fitted.classes is None:
        return found
    batch = load_batch([view], ("tokens", "image"), run.device)
    logits = at_points(fitted.classes(batch["tokens"], normalise(batch["image"])), points)
    return found._replace(groups=groups_of(logits[0, :, :KEPT_POINTS].argmax(0).cpu().numpy()))
