"""Shrinkage of a short recording's intervals towards those of the base model.

Pixels and frames of one street err together, so what counts is the number of places seen.
"""

from collections.abc import Sequence

import numpy as np
import torch

from uq_perception.core.frame import NS_PER_S
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.calibration import HeldOut
from uq_perception.learning.train.held_out_scores import CONFIDENCE
from uq_perception.model.interval_table import IntervalTable
from uq_perception.nets.encoder import deepest

PLACE_S = 15  # of driving, after which the street is another
PLACE_FRAMES = 20  # likewise, for frames with no stamps
HALF_WEIGHT_PLACES = 20  # at which the recording and the base model weigh the same
# A patch's mean cosine to its best match is over this in a crop, and under it in another street.
SAME_SCENE_COSINE = 0.84
EVERY_NTH_PATCH = 7


def count_places(views: Sequence[View]) -> int:
    """Counts the stretches of road that the views show."""
    places = 0
    for drive in {view.drive for view in views}:
        stamps_ns = {view.frame: view.stamp_ns for view in views if view.drive == drive}.values()
        known = [stamp for stamp in stamps_ns if stamp is not None]
        places += len({(stamp - min(known)) // (PLACE_S * NS_PER_S) for stamp in known})
        places += -(-(len(stamps_ns) - len(known)) // PLACE_FRAMES)
    return places


def count_scenes(views: Sequence[View], enough: int) -> int:
    """Counts, up to `enough`, the frames that show no earlier one again, whatever their names."""
    scenes: list[torch.Tensor] = []
    for view in (view for view in views if view.recipe.plain):
        patches = deepest(load_batch([view], ["tokens"], torch.device("cpu"))["tokens"])
        patches = patches.flatten(0, 2)
        some = patches[::EVERY_NTH_PATCH]
        if all((some @ seen.T).amax(dim=1).mean() < SAME_SCENE_COSINE for seen in reversed(scenes)):
            scenes.append(patches)
        if len(scenes) == enough:
            break
    return len(scenes)


def own_weight(places: int) -> float:
    """Returns the recording's weight, from 0 to 1, against the base model's."""
    return places / (places + HALF_WEIGHT_PLACES)


def typical_width(calibration: IntervalTable, results: Sequence[HeldOut]) -> float:
    """Returns the geometric mean width of these views' intervals, in log depth."""
    low, high = calibration.bounds(CONFIDENCE)
    log_scale = np.mean([np.log(one.points.scales).mean() for one in results])
    return float((high - low) * calibration.sigma_per_scale * np.exp(log_scale))


def tempered(
    own: IntervalTable, base: IntervalTable, narrowing: float, places: int
) -> IntervalTable:
    """Blends an interval table with the base model's, but never makes it narrower.

    `narrowing` is the base model's typical width over its own. A new place is also further from
    the mean of a few than they are themselves, which the last factor pays for.
    """
    weight = own_weight(places)
    base_quantiles = np.interp(own.probabilities, base.probabilities, base.quantiles)
    quantiles = weight * np.array(own.quantiles) + (1 - weight) * base_quantiles
    blended = own.model_copy(update={"quantiles": quantiles.round(4).tolist()})
    same_width = np.ptp(own.bounds(CONFIDENCE)) / np.ptp(blended.bounds(CONFIDENCE))
    widening = max(1, narrowing) ** (1 - weight) * (1 + 1 / (places + 2))
    sigma_per_scale = round(float(own.sigma_per_scale * same_width * widening), 4)
    factors = weight * np.array(own.group_factors) + (1 - weight) * np.array(base.group_factors)
    factors = np.maximum(factors, own.group_factors).round(3)
    update = {"sigma_per_scale": sigma_per_scale, "group_factors": tuple(factors.tolist())}
    return blended.model_copy(update=update)
