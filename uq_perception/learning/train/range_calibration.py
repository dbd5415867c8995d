"""SLURP for the object head: a side model of its range's error, from drives it had not seen."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from uq_perception.depth.conformal import CONFIDENCE
from uq_perception.geometry.box import Box
from uq_perception.learning.train.augment.box_targets import Target
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.views import CANONICAL_FOCAL_PX
from uq_perception.model.instances import CUES, read_instances
from uq_perception.nets.encoder import Encoder, normalise
from uq_perception.nets.objects import ObjectHead
from uq_perception.objects.ranging import RangeEstimate

MIN_OVERLAP = 0.5
REACH_M = 40.0
MIN_HIDDEN = 0.3  # of a box, for the head to take it for hard
MIN_OBJECTS = 50
MIN_GROUP = 30  # of objects, for it to be calibrated on its own
INTERVAL_SIGMAS = math.log(RangeEstimate(1, 1).bounded(CONFIDENCE)[2])
RIDGE = 1.0  # on weights of standardised cues, in units of one object's likelihood


class RangeError(NamedTuple):
    error: float  # log(truth / range)
    cues: np.ndarray
    is_plain: bool = True  # it is within REACH_M, and little of it is hidden or cut off


@torch.no_grad()
def range_errors(
    head: ObjectHead, views: Sequence[View], device: torch.device, encoder: Encoder | None = None
) -> list[RangeError]:
    """Returns the error of each instance that lies on a true 3-D box of its kind.

    With an `encoder`, its tokens take the place of the views' own.
    """
    errors = []
    for view in views:
        batch = load_batch([view], ("tokens", "image", "objects"), device)
        colour = normalise(batch["image"])
        votes = head(encoder(colour) if encoder else batch["tokens"], colour)[0].cpu().numpy()
        targets = [Target(*row) for row in batch["objects"][0].tolist()]
        for found in read_instances(votes, (view.shape[1], view.shape[0]), focal_px=1):
            true = max(targets, key=lambda one: found.box.overlap(Box(*one[1:5])))
            error = true.log_metres_a_row - math.log(found.range_m)
            is_on_it = found.box.overlap(Box(*true[1:5])) > MIN_OVERLAP and true.kind == found.kind
            if is_on_it and math.isfinite(error):
                is_near = CANONICAL_FOCAL_PX * math.exp(true.log_metres_a_row) < REACH_M
                errors.append(RangeError(error, found.cues, is_near and bool(true.is_clear)))
    return errors


def range_weights(errors: Sequence[RangeError]) -> dict[str, float]:
    """Returns each cue's weight in the log sigma of a range.

    The Laplace likelihood gives the weights. Each kind's plain objects then get their conformal
    factor, and what looks cut or hidden gets as much more as it needs.
    """
    sizes = np.abs([one.error for one in errors])
    cues = np.array([one.cues for one in errors])
    spreads = cues.std(axis=0)

    def misfit(weights: np.ndarray) -> float:
        log_scale = cues @ weights
        penalty = RIDGE * np.square(weights * spreads).sum()
        return float(np.sum(log_scale + sizes * np.exp(-log_scale)) + penalty) / len(sizes)

    weights = dict(zip(CUES, minimize(misfit, np.zeros(len(CUES))).x, strict=True))

    def shortfall(chosen: np.ndarray) -> float:
        """Returns the log factor at which these objects' intervals hold, or all if they are few."""
        ratios = sizes / np.exp(cues @ list(weights.values()))
        ratios = ratios[chosen] if chosen.sum() >= MIN_GROUP else ratios
        return math.log(np.quantile(ratios, CONFIDENCE) / INTERVAL_SIGMAS)

    column = dict(zip(CUES, cues.T, strict=True))
    is_plain = np.array([one.is_plain for one in errors])
    vehicle, person = (shortfall(is_plain & (column["person"] == kind)) for kind in (0, 1))
    weights["constant"] += vehicle
    weights["person"] += person - vehicle
    for name, least in (("cut", 1), ("hidden", MIN_HIDDEN)):
        if (hard := column[name] >= least).sum() >= MIN_GROUP:
            weights[name] += max(0, shortfall(hard)) / np.median(column[name][hard])
    return {name: round(float(weight), 4) for name, weight in weights.items()}


def widened(
    weights: dict[str, float], teacher: Sequence[RangeError], student: Sequence[RangeError]
) -> dict[str, float]:
    """Adds, in quadrature, what a student encoder adds to its teacher's errors."""
    if min(len(teacher), len(student)) < MIN_OBJECTS:
        return weights
    row = [weights[name] for name in CUES]
    before, after = (
        np.quantile([abs(one.error) / math.exp(one.cues @ row) for one in errors], CONFIDENCE)
        for errors in (teacher, student)
    )
    added = max(0, after**2 - before**2) / INTERVAL_SIGMAS**2
    return weights | {"constant": round(weights["constant"] + math.log1p(added) / 2, 4)}
