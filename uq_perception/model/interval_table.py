"""The part of a manifest that turns the network's error scale into calibrated intervals."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from uq_perception.errors import PerceptionError

STORED = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class IntervalTable(BaseModel):
    """Standard deviations and quantiles of the error in log depth. Sigmas add in quadrature."""

    model_config = STORED

    sigma_per_scale: PositiveFloat
    # On that, for the ground, what stands on it and what can move: `classes.GROUPS`.
    group_factors: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)
    shift_start: float  # the frame's distance from the depth training data at which drift begins
    shift_gain: NonNegativeFloat  # sigma for each unit of distance past that
    views_rad: list[tuple[float, float, float, float]] = Field(min_length=1)  # `view_angles_rad`
    other_camera_sigma: NonNegativeFloat  # for a camera that it was not measured on
    unknown_height_sigma: NonNegativeFloat = 0.0  # more again, where that camera's is not given
    unknown_pitch_sigma: NonNegativeFloat = 0.0
    probabilities: list[float] = Field(min_length=2)
    quantiles: list[float]  # of log(truth / depth) / sigma, at those probabilities
    drives: NonNegativeInt  # that it was measured on

    @model_validator(mode="after")
    def _ascending(self) -> "IntervalTable":
        same_length = len(self.probabilities) == len(self.quantiles)
        if not (same_length and (np.diff([self.probabilities, self.quantiles]) >= 0).all()):
            raise ValueError("probabilities and quantiles are not an ascending table")
        if not 0 <= self.probabilities[0] < 0.5 < self.probabilities[-1] <= 1:
            raise ValueError("probabilities must lie from 0 to 1, on both sides of a half")
        return self

    def bounds(self, confidence: float) -> tuple[float, float]:
        """Returns the central interval of this probability in sigmas. It always holds zero."""
        return central_interval(self.probabilities, self.quantiles, confidence)


def central_interval(
    probabilities: Sequence[float], quantiles: Sequence[float], confidence: float
) -> tuple[float, float]:
    """Reads both ends from a table of quantiles, and refuses tails that it does not reach."""
    most = round(1 - 2 * probabilities[0], 9)
    if not isinstance(confidence, Real) or not 0 < confidence <= most:
        raise PerceptionError(f"confidence must be over 0 and at most {most}, not {confidence!r}")
    tails = (1 - confidence) / 2, (1 + confidence) / 2
    low, high = np.interp(tails, probabilities, quantiles).tolist()
    return min(low, 0.0), max(high, 0.0)
