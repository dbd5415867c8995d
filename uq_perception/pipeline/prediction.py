"""The public result of one frame."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from uq_perception.core.classes import UNLABELLED
from uq_perception.core.depth_field import ErrorBudget
from uq_perception.core.maps import Maps, bounds_m, drawn
from uq_perception.errors import PerceptionError
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size
from uq_perception.model.interval_table import IntervalTable
from uq_perception.objects.sized import SizedObjects, range_of_box


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(Maps):
    """The maps of one frame, on the input's pixel grid, and whether they may be acted on.

    A map that `outputs=` did not call for is None, as are the classes of a model that has none.
    """

    novelty: float
    """How far the whole frame is from the training data."""
    unfamiliar: bool
    """The scene is outside what the model knows, or contradicts the mount that was given."""
    trusted: bool
    """Whether the maps may be acted on."""
    faults: Mapping[str, str]
    """What is wrong with the frame, as a sentence for each kind of fault."""
    _intervals: IntervalTable = field(repr=False)
    _error: ErrorBudget = field(repr=False)
    _sized: SizedObjects | None = field(repr=False)
    _input_size: Size = field(repr=False)

    def interval(self, confidence: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Returns the float32 lower and upper depth that hold the truth with this probability."""
        if self.uncertainty is None:
            raise PerceptionError("there is no interval: add 'uncertainty' to outputs")
        lower, upper = bounds_m(self.depth, self.uncertainty, self._intervals.bounds(confidence))
        return lower, upper

    def range_of(
        self, left: float, top: float, right: float, bottom: float, confidence: float = 0.9
    ) -> tuple[float, float, float]:
        """Returns the range in metres of the object in a box of input pixels, and its two bounds.

        That is the median depth of the side that is in view, along the optical axis. It is +inf for
        sky and NaN where there is no answer, and both bounds are then NaN.
        """
        if self.uncertainty is None:
            raise PerceptionError("there is no range: add 'range_of' to outputs")
        self._intervals.bounds(confidence)  # which checks it
        edges = left, top, right, bottom
        size = self._input_size
        if not all(isinstance(edge, Real) and math.isfinite(edge) for edge in edges):
            raise PerceptionError(f"a box's edges must be finite numbers, not {edges}")
        box = Box(*map(float, edges))
        if min(box.size) <= 0:
            raise PerceptionError(
                f"{box} is empty; give left, top, right and bottom, in that order"
            )
        if not (part := box.within(Box.whole(size))):
            raise PerceptionError(f"{box} is outside the {size[0]} x {size[1]} frame")
        part = part.resized(size, image_size(self.depth))
        return range_of_box(*for_ranging(self), part).bounded(confidence)


def for_ranging(prediction: Prediction) -> tuple[Maps, ErrorBudget, SizedObjects | None]:
    """Returns what objects are found and ranged by, with blanks for the maps that it lacks."""
    shape = prediction.depth.shape
    blanks: dict[str, np.ndarray] = {
        "classes": np.broadcast_to(np.uint8(UNLABELLED), shape),
        "class_confidence": np.broadcast_to(np.float32(1), shape),
        "anomaly": np.broadcast_to(False, shape),
    }
    return Maps(**blanks | drawn(prediction)), prediction._error, prediction._sized
