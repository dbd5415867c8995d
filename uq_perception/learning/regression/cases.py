"""Puts a frozen function's inputs and outputs, whatever their shape, into one form: maps.

A result for a whole input is a map of one pixel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from uq_perception.errors import PerceptionError

Function = Callable[[Any], Any]
WINDOWS_PX = (3, 9)
POOLED_SIDE = 4  # of the grid to which a map of features shrinks, for a result of a whole input


class Case(NamedTuple):
    """What the frozen function made of one input, as float32."""

    shape: tuple[int, ...]  # of its own result: (), (D,), (H, W) or (H, W, D)
    value: np.ndarray  # H x W x D
    features: np.ndarray  # h x w x F, on any grid

    @property
    def layout(self) -> tuple[int, int, int]:
        """What all cases of one task share: the result's number of axes, D and F."""
        return len(self.shape), self.value.shape[2], self.features.shape[2]


def run_frozen(frozen: Function, features: Function | None, given: Any) -> Case:
    value = _numbers(frozen(given), "the frozen function's result")
    if features:
        described = as_map(_numbers(features(given), "the result of `features`"))
    else:
        pixels = _numbers(given, "without `features`, an input")
        described = as_map(pixels) if pixels.ndim < 2 else with_contrast(as_map(pixels))
    if value.ndim < 2 and described.shape[:2] != (1, 1):
        described = _pooled(described)
    return Case(value.shape, as_map(value), described)


def error_of(case: Case, truth: Any) -> np.ndarray:
    """Returns the H x W x D truth less the prediction, with NaN where a pixel is not measured."""
    truth = _numbers(truth, "a truth", finite=False)
    if truth.shape != case.shape:
        raise PerceptionError(
            f"a truth has the shape {truth.shape}, and the frozen function's result {case.shape}"
        )
    error = as_map(truth) - case.value
    return np.where(np.isfinite(error).all(axis=2, keepdims=True), error, np.float32("nan"))


def as_map(values: np.ndarray) -> np.ndarray:
    return np.atleast_3d(values) if values.ndim >= 2 else values.reshape(1, 1, -1)


def with_contrast(pixels: np.ndarray) -> np.ndarray:
    """Follows H x W x C values with the log of their local spread, in each of the windows."""
    centred = pixels - pixels.mean(axis=(0, 1), dtype=float)
    floor = 1e-4 * centred.var(axis=(0, 1)) + 1e-12
    parts = [pixels]
    for side in WINDOWS_PX:
        mean, mean_square = (uniform_filter(v, (side, side, 1)) for v in (centred, centred**2))
        parts.append(np.log((mean_square - mean**2).clip(min=0) + floor).astype(np.float32) / 2)
    return np.concatenate(parts, axis=2)


def _pooled(features: np.ndarray) -> np.ndarray:
    if min(features.shape[:2]) < POOLED_SIDE:
        features = features.repeat(POOLED_SIDE, axis=0).repeat(POOLED_SIDE, axis=1)
    rows = np.array_split(features, POOLED_SIDE)
    cells = [cell for row in rows for cell in np.array_split(row, POOLED_SIDE, axis=1)]
    return np.concatenate([cell.mean(axis=(0, 1)) for cell in cells])[None, None]


def _numbers(values: Any, what: str, *, finite: bool = True) -> np.ndarray:
    try:
        numbers = np.asarray(values).astype(np.float32, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise PerceptionError(f"{what} must be a number or a NumPy array: {error}") from None
    if numbers.ndim > 3 or not numbers.size:
        raise PerceptionError(
            f"{what} has the shape {numbers.shape}, and must be a number, D, H x W or H x W x D"
        )
    if finite and not np.isfinite(numbers).all():
        raise PerceptionError(f"{what} must be finite")
    return numbers
