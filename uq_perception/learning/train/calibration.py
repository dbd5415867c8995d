"""Intervals and thresholds, from drives that the nets which made them had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.core import classes
from uq_perception.depth.conformal import CONFIDENCE
from uq_perception.learning.train.cache import View
from uq_perception.model.interval_table import IntervalTable
from uq_perception.nets.error_heads import ErrorHeads, UnitScale
from uq_perception.uq.conformal import PROBABILITIES, quantiles_by_group, sigma_and_quantiles

# These are set by hand: no run fits them.
SHIFT_QUANTILE = 0.9  # of the held-out frames' distribution shift, past which intervals widen
SHIFT_GAIN = 1.0  # sigma for each unit of shift past that
MIN_GROUP_POINTS = 20  # in a view
MIN_GROUP_DRIVES = 3
MIN_GROUP_FACTORS = (0.7, 1.0, 1.0)  # only the ground's intervals may narrow
MAX_GROUP_FACTOR = 3.0
ANOMALY_SHARE = 0.0005  # of held-out pixels, which the threshold flags
NOVELTY_MARGIN = 1.1  # over the 99th percentile of held-out frames
# For an unfamiliar camera. `vehicles.py` fits these, where the data has other vehicles.
OTHER_CAMERA_SIGMA = 0.125
UNKNOWN_HEIGHT_SIGMA = 0.1
UNKNOWN_PITCH_SIGMA = 0.08


class AtPoints(NamedTuple):
    """The errors and predictions at N of a view's points of truth."""

    errors: np.ndarray  # log(truth / depth)
    scales: np.ndarray  # of the error, as predicted
    epistemic: np.ndarray
    log_truths: np.ndarray
    groups: np.ndarray | None = None  # of `classes.GROUPS`, by a class head

    @property
    def known_groups(self) -> np.ndarray:
        """With no class head, all points are of one group."""
        return np.full(len(self.errors), classes.STANDING) if self.groups is None else self.groups


@dataclass(frozen=True)
class HeldOut:
    """What was measured on one view."""

    view: View
    points: AtPoints  # none, unless the view is plain and has truth
    anomaly_scores: np.ndarray  # at some of its pixels
    novelty: float  # its distance from all training data
    shift: float  # distribution shift: its distance from the training data with depth
    points_without_pitch: AtPoints | None = None


def _plain(results: Sequence[HeldOut]) -> tuple[list[HeldOut], list[str]]:
    plain = [one for one in results if one.view.recipe.plain]
    return plain, [one.view.drive for one in plain]


def calibrate(views: Sequence[HeldOut]) -> IntervalTable:
    """Returns the interval table of the plain views, by split conformal calibration."""
    clear, drives = _plain(views)
    ratios = [view.points.errors / view.points.scales for view in clear]
    sigma_per_scale, quantiles = sigma_and_quantiles(ratios, drives, PROBABILITIES)
    table = IntervalTable(
        sigma_per_scale=round(sigma_per_scale, 4),
        shift_start=round(float(np.quantile([view.shift for view in clear], SHIFT_QUANTILE)), 4),
        shift_gain=SHIFT_GAIN,
        views_rad=np.unique(np.round([one.view.view_rad for one in clear], 2), axis=0).tolist(),
        other_camera_sigma=OTHER_CAMERA_SIGMA,
        unknown_height_sigma=UNKNOWN_HEIGHT_SIGMA,
        unknown_pitch_sigma=UNKNOWN_PITCH_SIGMA,
        probabilities=PROBABILITIES.tolist(),
        quantiles=quantiles.round(4).tolist(),
        drives=len(set(drives)),
    )
    return table.model_copy(update={"group_factors": group_factors(table, clear)})


def group_factors(table: IntervalTable, views: Sequence[HeldOut]) -> tuple[float, ...]:
    """Returns the factor at which the table's intervals hold within each of `classes.GROUPS`.

    The ground has most of the points and the mildest errors, so a table that holds on average may
    fail on what stands. A group that few drives show keeps a factor of 1.
    """
    low, high = table.bounds(CONFIDENCE)
    factors = []
    for group, least in enumerate(MIN_GROUP_FACTORS):
        needed = []
        drives = []
        for one in views:
            chosen = one.points.groups == group
            if np.count_nonzero(chosen) >= MIN_GROUP_POINTS:
                sigmas = (one.points.errors / one.points.scales)[chosen] / table.sigma_per_scale
                needed.append(sigmas / np.where(sigmas < 0, min(low, -1e-6), max(high, 1e-6)))
                drives.append(one.view.drive)
        factor = 1.0
        if len(set(drives)) >= MIN_GROUP_DRIVES:
            (factor,) = quantiles_by_group(needed, drives, np.array([CONFIDENCE]))
        factors.append(round(float(np.clip(factor, least, MAX_GROUP_FACTOR)), 3))
    return tuple(factors)


def thresholds(views: Sequence[HeldOut]) -> tuple[float, float]:
    """Returns the thresholds of the anomaly mask and of an unfamiliar frame."""
    clear, drives = _plain(views)
    scores = [view.anomaly_scores for view in clear]
    (anomaly,) = quantiles_by_group(scores, drives, np.array([1 - ANOMALY_SHARE]))
    novelty = NOVELTY_MARGIN * np.quantile([view.novelty for view in views], 0.99)
    return round(float(anomaly), 4), round(float(novelty), 4)


def calibrate_epistemic(errors: ErrorHeads, views: Sequence[HeldOut]) -> None:
    if isinstance(errors.to_unit, UnitScale):
        clear, drives = _plain(views)
        scores = [view.points.epistemic for view in clear]
        quantiles = quantiles_by_group(scores, drives, np.array([0.5, 0.99]))
        errors.to_unit.calibrate(*quantiles.tolist())
