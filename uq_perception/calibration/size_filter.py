"""The camera's height by the sizes of cars and people, gathered over frames."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.depth.sightings import Sighting


@dataclass(frozen=True)
class SizeTuning:
    # Fitted on `objects_train` and `cameras_train`, all in log height.
    outlier_sigma: float = 0.45
    hill_gain: float = 0.6  # sigma for each unit by which an object's foot is off the level road
    shared_sigma: float = 0.06  # which all objects in one camera have, so that none averages out
    # Chosen on `lyft_train`, `cameras_train` and `cameras_val`.
    wrong_height: float = 0.1  # the chance that a lone source is wrong, before any size is seen
    doubt_objects: int = 2  # as one van would cast doubt on any height
    # Guessed.
    usual_sigma: float = 0.15  # of most vehicles' cameras about the assumed height
    unusual_share: float = 0.2  # and the rest may be at any height
    max_sigma: float = 0.2  # of a height that counts as known
    veto_factor: float = 1.4
    # More again where they put the camera higher, as every outline that is cut short does.
    upward_margin: float = 0.08
    veto_odds: float = 3000.0  # against the vetoed height
    veto_objects: int = 3  # as two children would look like two adults far away
    agreeing_odds: float = 0.05
    true_sizes: float = 0.6  # the chance that sizes and a known height give the same metres
    kept_objects: int = 100
    period_s: float = 0.19
    ample_objects: int = 6  # from which on it looks a third as often
    lost_s: float = 2.0  # after which an object in the same place counts as another


TUNING = SizeTuning()
LOG_HEIGHTS = np.arange(math.log(0.15), math.log(4.5), 0.01)


class HeightBySizes(NamedTuple):
    height_m: float
    sigma: float  # of its log


@dataclass
class _Object:
    last: Sighting
    seen_s: float
    log_height: float  # of the camera: the weighted mean of this object's sightings
    weight: float
    sigma: float  # of its clearest sighting; more of them do not make its own size more usual


class SizeFilter:
    """A posterior of the camera's height on a grid, to which each object contributes once.

    So a van that is followed for an hour weighs no more than one car that passes.
    """

    def __init__(self, assumed_m: float) -> None:
        usual = _normal(LOG_HEIGHTS - math.log(assumed_m), TUNING.usual_sigma)
        unusual = 1 / np.ptp(LOG_HEIGHTS)
        self._prior = (1 - TUNING.unusual_share) * usual + TUNING.unusual_share * unusual
        self.forget()

    def forget(self) -> None:
        self._objects: deque[_Object] = deque(maxlen=TUNING.kept_objects)
        self._likelihood = np.ones(len(LOG_HEIGHTS))  # over its greatest
        self._looked_s = -math.inf
        self.estimate: HeightBySizes | None = None
        """None until the objects agree well enough."""
        self.apparent = _mean(self._prior)
        """The height at which sizes and road would agree here, which need not be the true one."""

    def is_due(self, time_s: float) -> bool:
        period_s = TUNING.period_s * (3 if len(self._objects) >= TUNING.ample_objects else 1)
        return not 0 <= time_s - self._looked_s < period_s

    def add(self, time_s: float, sightings: Sequence[Sighting], scaled_to_m: float) -> None:
        """Takes one frame, whose depth was scaled to a camera of this height."""
        self._looked_s = time_s
        recent = [one for one in self._objects if abs(time_s - one.seen_s) < TUNING.lost_s]
        for sighting in sightings:
            log_height = math.log(scaled_to_m) + sighting.log_scale
            if not LOG_HEIGHTS[0] < log_height < LOG_HEIGHTS[-1]:
                continue
            off_level = math.log(max(sighting.drop, 1e-3) / scaled_to_m)  # as on a hill
            sigma = math.hypot(sighting.sigma, TUNING.hill_gain * off_level)
            weight = sigma**-2
            same = next((one for one in recent if _follows(one.last, sighting)), None)
            if same is None:
                self._objects.append(_Object(sighting, time_s, log_height, weight, sigma))
                continue
            same.last = sighting
            same.seen_s = time_s
            same.sigma = min(same.sigma, sigma)
            same.weight += weight
            same.log_height += (log_height - same.log_height) * weight / same.weight
        if sightings and self._objects:
            self._fit()

    def vetoes(self, height_m: float) -> float | None:
        """Returns the height by the sizes alone, if they rule this one out."""
        gap = self._gap(height_m)
        far = max(-gap, gap - TUNING.upward_margin) > math.log(TUNING.veto_factor)
        odds = 1 / self._likelihood_of(height_m)
        is_sure = odds > TUNING.veto_odds and len(self._objects) >= TUNING.veto_objects
        return height_m * math.exp(gap) if far and is_sure else None

    def doubt(self, height_m: float) -> float:
        """Returns a sigma of log scale for the chance that the sizes are right, not this height."""
        if len(self._objects) < TUNING.doubt_objects:
            return 0.0
        chance = 1 - self._chance_of(height_m, prior=1 - TUNING.wrong_height)
        return math.sqrt(chance) * abs(self._gap(height_m))

    def bears_out(self, height_m: float | None) -> bool:
        """Whether the sizes agree with this height, and would have vetoed one that was far off."""
        if not (height_m and self.estimate):
            return False
        far = TUNING.veto_factor**1.5
        near = self._likelihood_of(height_m) > TUNING.agreeing_odds
        return bool(near and self.vetoes(height_m * far) and self.vetoes(height_m / far))

    def chance_of_agreeing(self, height_m: float) -> float:
        """Returns the chance that all their gap to this height is the road's error under them."""
        return self._chance_of(height_m, prior=TUNING.true_sizes)

    def _chance_of(self, height_m: float, prior: float) -> float:
        """Returns the posterior that the sizes come from this height, and not from any other."""
        agreeing = prior * self._likelihood_of(height_m)
        differing = (1 - prior) * np.average(self._likelihood, weights=self._prior)
        return float(agreeing / (agreeing + differing))

    def _likelihood_of(self, height_m: float) -> float:
        return float(np.interp(math.log(height_m), LOG_HEIGHTS, self._likelihood))

    def _gap(self, height_m: float) -> float:
        """Returns the log of the likeliest height over this one."""
        return float(LOG_HEIGHTS[self._likelihood.argmax()]) - math.log(height_m)

    def _fit(self) -> None:
        gaps = LOG_HEIGHTS - np.array([[one.log_height] for one in self._objects])
        sigmas = np.array([[one.sigma] for one in self._objects])
        outliers = np.array([[one.last.outlier_share] for one in self._objects])
        usual = (1 - outliers) * _normal(gaps, sigmas)
        log_likelihood = np.log(usual + outliers * _normal(gaps, TUNING.outlier_sigma))
        total = log_likelihood.sum(axis=0)
        shared = _normal(np.arange(-40, 41) * 0.01, TUNING.shared_sigma)
        own = np.exp(total - total.max())
        self.apparent = _mean(own * self._prior)
        likelihood = np.convolve(own, shared, "same")
        self._likelihood = (likelihood / likelihood.max()).clip(min=1e-30)
        estimate = _mean(self._likelihood * self._prior)
        self.estimate = estimate if estimate.sigma < TUNING.max_sigma else None


def _mean(posterior: np.ndarray) -> HeightBySizes:
    mean = np.average(LOG_HEIGHTS, weights=posterior)
    sigma = math.sqrt(np.average(np.square(LOG_HEIGHTS - mean), weights=posterior))
    return HeightBySizes(math.exp(mean), sigma)


def _normal(gaps: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * np.square(gaps / sigma)) / (sigma * math.sqrt(math.tau))


def _follows(before: Sighting, now: Sighting) -> bool:
    """Whether two sightings are near enough in place and size to be of one object."""
    near = np.linalg.norm(now.ray - before.ray) < max(before.size_rad, now.size_rad)
    alike = abs(math.log(now.size_rad / before.size_rad)) < 0.5
    return bool(before.kind == now.kind and near and alike)
