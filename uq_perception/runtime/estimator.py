"""The public call from a frame to a `Prediction`."""

import os
from collections.abc import Iterable

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.runtime.camera import Camera
from uq_perception.runtime.graph import Size
from uq_perception.runtime.limits import check_frame_size, check_principal_point
from uq_perception.runtime.model_folder import ModelFolder
from uq_perception.runtime.pipeline import Pipeline
from uq_perception.runtime.prediction import MAPS, Prediction
from uq_perception.runtime.stopwatch import Stopwatch

# What else each name in `outputs=` is made from.
NEEDS = {name: {name} for name in MAPS} | {
    "depth": {"depth", "sky"},
    "uncertainty": {"uncertainty", "depth", "sky"},
    "interval": {"uncertainty", "depth", "sky"},
    "anomaly": {"anomaly", "anomaly_score"},
    "novelty": set(),
    "unfamiliar": set(),
}


class Estimator:
    """Runs a model folder (by default the package's own) on a backend.

    `backend` is `auto`, `tensorrt`, `cpu` or `torch`; only `auto` ever chooses another. The
    attribute of that name says which one runs. Calls from several threads take turns.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, backend: str = "auto") -> None:
        self._pipeline = Pipeline(ModelFolder(model), backend)
        self.backend = self._pipeline.backend

    def __call__(
        self,
        rgb: np.ndarray,
        camera: Camera,
        outputs: Iterable[str] | None = None,
        *,
        output_size: Size | None = None,
    ) -> Prediction:
        """Estimate one uint8 H x W x 3 frame.

        `outputs` names the fields to compute; the default is all. `output_size` is the width and
        height of the maps, where they should not be the frame's.
        """
        size = _checked_size(rgb, camera)
        wanted = _wanted(outputs)
        width, height = output_size or size
        check_frame_size(width, height)
        return self._pipeline(rgb, camera, wanted, (width, height), Stopwatch()).prediction


def _checked_size(rgb: np.ndarray, camera: Camera) -> Size:
    if not isinstance(rgb, np.ndarray):
        raise PerceptionError(f"the frame must be a NumPy array, not {type(rgb).__name__}")
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        raise PerceptionError(f"the frame must be uint8 H x W x 3, not {rgb.dtype} {rgb.shape}")
    if not isinstance(camera, Camera):
        raise PerceptionError(f"the camera must be a Camera, not {type(camera).__name__}")
    height, width = rgb.shape[:2]
    check_frame_size(width, height)
    check_principal_point(camera, width, height)
    return width, height


def _wanted(outputs: Iterable[str] | None) -> set[str]:
    names = MAPS if outputs is None else [outputs] if isinstance(outputs, str) else list(outputs)
    if unknown := [name for name in names if name not in NEEDS]:
        raise PerceptionError(f"unknown output {unknown[0]!r}; choose from {', '.join(NEEDS)}")
    return {need for name in names for need in NEEDS[name]}
