"""The per-pixel outputs of one frame, and the interval that its uncertainty stands for."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import cv2
import numpy as np

from uq_perception.geometry.camera import Size

CACHED_PIXELS = 40_000  # this many at a time stay in the CPU's cache from step to step
NOT_DRAWN: Any = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Maps:
    """H x W maps on one pixel grid. A map that nobody asked for is None."""

    depth: np.ndarray = NOT_DRAWN
    """float32 metres along the optical axis; +inf for sky, NaN for no answer."""
    uncertainty: np.ndarray = NOT_DRAWN
    """float32 standard deviation of `depth` in metres; NaN where depth is not finite."""
    epistemic: np.ndarray = NOT_DRAWN
    """float32 0-1, higher where the model has less evidence. Not an error bar."""
    anomaly_score: np.ndarray = NOT_DRAWN
    """float32 on one fixed scale, higher where the image is less like the training data."""
    sky: np.ndarray = NOT_DRAWN
    """bool."""
    anomaly: np.ndarray = NOT_DRAWN
    """bool."""
    classes: np.ndarray = NOT_DRAWN
    """uint8: 0 other, 1 road, 2 roadside, 3 vehicle, 4 person, 5 sky."""
    class_confidence: np.ndarray = NOT_DRAWN
    """float32 probability that `classes` is right; 0 where there is no answer."""


MAPS = tuple(field.name for field in fields(Maps))


def drawn(maps: Maps) -> dict[str, np.ndarray]:
    """Returns the maps that are there, by name."""
    return {name: values for name in MAPS if (values := getattr(maps, name)) is not None}


def each(maps: Maps, change: Callable[[np.ndarray], np.ndarray]) -> Maps:
    """Returns the maps with one change made to each."""
    return Maps(**{name: change(values) for name, values in drawn(maps).items()})


def thinning_step(size: Size, max_pixels: int) -> int:
    """Returns the least stride that leaves about this many pixels at most."""
    return math.ceil(math.sqrt(math.prod(size) / max_pixels))


def thinned(maps: Maps, step: int) -> Maps:
    """Returns views of the middle pixel of each block of `step` x `step`."""
    return each(maps, lambda values: values[step // 2 :: step, step // 2 :: step])


def bounds_m(depth_m: np.ndarray, sigma_m: np.ndarray, sigmas: Sequence[float]) -> list[np.ndarray]:
    """Returns the H x W depths that lie these many standard deviations of log depth away."""
    bounds = [np.empty_like(depth_m) for _ in sigmas]
    step = max(1, CACHED_PIXELS // depth_m.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(depth_m), step)):
        relative = sigma_m[rows] / depth_m[rows]
        known_m = depth_m[rows] + 0 * relative  # OpenCV's exp is quicker, but loses a NaN
        for bound, count in zip(bounds, sigmas, strict=True):
            np.multiply(cv2.exp(count * relative), known_m, out=bound[rows])
    return bounds
