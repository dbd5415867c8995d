"""What the estimator says of one frame."""

from dataclasses import dataclass, field

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.runtime.manifest import Calibration
from uq_perception.runtime.maps import bound_m

MAPS = ("depth", "uncertainty", "epistemic", "anomaly_score", "sky", "anomaly")


@dataclass(frozen=True, eq=False)
class Prediction:
    """H x W maps on the input's pixel grid. A map that `outputs=` did not call for is None."""

    depth: np.ndarray
    """float32 metres along the optical axis; +inf for sky, NaN for no answer."""
    uncertainty: np.ndarray
    """float32 standard deviation of `depth` in metres; NaN where depth is not finite."""
    epistemic: np.ndarray
    """float32 0-1, higher where the model has less evidence. Not an error bar."""
    anomaly_score: np.ndarray
    """float32 on one fixed scale, higher where the image is less like the training data."""
    sky: np.ndarray
    """bool."""
    anomaly: np.ndarray
    """bool."""
    novelty: float
    """How far the whole frame is from the training data."""
    unfamiliar: bool
    """The frame is outside what the model knows: do not trust it."""
    _calibration: Calibration = field(repr=False)

    def interval(self, confidence: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """float32 lower and upper depth that hold the truth with this probability."""
        if self.uncertainty is None:
            raise PerceptionError("there is no interval: add 'uncertainty' to outputs")
        low, high = self._calibration.bounds(confidence)
        depth_m, sigma_m = self.depth, self.uncertainty
        return bound_m(depth_m, sigma_m, low), bound_m(depth_m, sigma_m, high)


def blank_out(prediction: Prediction, unseen: np.ndarray) -> None:
    """Withdraw every answer where the bool H x W map is set, in place."""
    blanks = {"depth": np.nan, "uncertainty": np.nan, "epistemic": 1}
    for name in MAPS:
        if (values := getattr(prediction, name)) is not None:
            values[unseen] = blanks.get(name, 0)
