"""What is said of one frame: its maps, and whether they may be trusted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from uq_perception.core.faults import is_trusted
from uq_perception.errors import PerceptionError
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size
from uq_perception.model.interval_table import IntervalTable
from uq_perception.objects.ranging import FrameSigma, range_in

CACHED_PIXELS = 40_000  # this many at a time stay in the CPU's cache from step to step
MAPS = (
    *("depth", "uncertainty", "epistemic", "anomaly_score", "sky", "anomaly"),
    *("classes", "class_confidence"),
)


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
    """The scene is outside what the model knows, or contradicts the mount that was given."""
    _calibration: IntervalTable = field(repr=False)
    faults: Mapping[str, str] = field(default_factory=dict)
    """What is wrong with the frame, as a sentence for each kind of fault."""
    classes: np.ndarray | None = None
    """uint8: 0 other, 1 road, 2 roadside, 3 vehicle, 4 person, 5 sky. None from older models."""
    class_confidence: np.ndarray | None = None
    """float32 probability that `classes` is right; 0 where there is no answer."""
    _input_size: Size | None = field(default=None, repr=False)
    _frame_sigma: FrameSigma = field(default_factory=FrameSigma, repr=False)

    @property
    def trusted(self) -> bool:
        """Whether the maps may be acted on."""
        return is_trusted(self.faults)

    def interval(self, confidence: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Returns the float32 lower and upper depth that hold the truth with this probability."""
        if self.uncertainty is None:
            raise PerceptionError("there is no interval: add 'uncertainty' to outputs")
        lower, upper = bounds_m(self.depth, self.uncertainty, self._calibration.bounds(confidence))
        return lower, upper

    def range_of(
        self, left: float, top: float, right: float, bottom: float, confidence: float = 0.9
    ) -> tuple[float, float, float]:
        """Returns the range in metres of the thing in a box of input pixels, and its two bounds.

        That is the median depth of the side that is in view, along the optical axis. It is +inf for
        sky and NaN where there is no answer, and both bounds are then NaN.
        """
        if self.uncertainty is None:
            raise PerceptionError("there is no range: add 'range_of' to outputs")
        self._calibration.bounds(confidence)  # which checks it
        edges, size = (left, top, right, bottom), self._input_size or image_size(self.depth)
        if not all(isinstance(edge, Real) and math.isfinite(edge) for edge in edges):
            raise PerceptionError(f"a box's edges must be finite numbers, not {edges}")
        box = Box(*map(float, edges))
        if min(box.size) <= 0:
            raise PerceptionError(
                f"{box} is empty; give left, top, right and bottom, in that order"
            )
        if not (part := box.within(Box.whole(size))):
            raise PerceptionError(f"{box} is outside the {size[0]} x {size[1]} frame")
        ranged = range_in(
            maps_of(self), self._frame_sigma, part.resized(size, image_size(self.depth))
        )
        return ranged.bounded(confidence)


def maps_of(prediction: Prediction) -> dict[str, np.ndarray]:
    """Returns the maps that a prediction has, by name."""
    return {name: values for name in MAPS if (values := getattr(prediction, name)) is not None}


def frame_sigma_of(prediction: Prediction) -> FrameSigma:
    return prediction._frame_sigma


def bounds_m(depth_m: np.ndarray, sigma_m: np.ndarray, sigmas: Sequence[float]) -> list[np.ndarray]:
    """Returns the H x W depths that lie these many standard deviations of log depth away."""
    bounds = [np.empty_like(depth_m) for _ in sigmas]
    step = max(1, CACHED_PIXELS // depth_m.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(depth_m), step)):
        relative = sigma_m[rows] / depth_m[rows]
        for bound, count in zip(bounds, sigmas, strict=True):
            part = np.multiply(relative, count, out=bound[rows])
            np.multiply(np.exp(part, out=part), depth_m[rows], out=part)
    return bounds
