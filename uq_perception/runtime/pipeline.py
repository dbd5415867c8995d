"""From a frame to its maps: the one call under the node, the command line and `Estimator`."""

import threading
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.runtime.backends import open_backend
from uq_perception.runtime.camera import Camera, view_angles_rad
from uq_perception.runtime.graph import OUTPUTS, Size
from uq_perception.runtime.maps import SUMMARY, Constants, Request
from uq_perception.runtime.model_folder import ModelFolder
from uq_perception.runtime.prediction import MAPS, Prediction, blank_out
from uq_perception.runtime.rectify import pinhole_view, rectification
from uq_perception.runtime.stopwatch import Stopwatch


class Estimate(NamedTuple):
    prediction: Prediction
    lower_m: np.ndarray  # as any map: None unless asked for
    upper_m: np.ndarray

    def blank_out(self, unseen: np.ndarray) -> None:
        blank_out(self.prediction, unseen)
        for bound_m in (self.lower_m, self.upper_m):
            if bound_m is not None:
                bound_m[unseen] = np.nan


class Pipeline:
    """Calls from several threads take turns."""

    def __init__(self, model: ModelFolder, backend: str) -> None:
        self.manifest = model.manifest
        self.backend, self.runner = open_backend(backend, model)
        self._lock = threading.Lock()

    def __call__(
        self,
        rgb: np.ndarray,
        camera: Camera,
        names: Collection[str],
        output_size: Size,
        watch: Stopwatch,
        confidence: float | None = None,
    ) -> Estimate:
        """`names` are of `maps.ALL_MAPS`; `lower` and `upper` need a `confidence`."""
        manifest, calibration = self.manifest, self.manifest.calibration
        size = rgb.shape[1], rgb.shape[0]
        rgb, back = np.ascontiguousarray(rgb), None
        if camera.distortion:
            pinhole, back = pinhole_view(camera, size, output_size)
            rgb, camera = rectification(camera, pinhole, size)(rgb), pinhole

        inputs = manifest.graph_inputs(rgb, camera)
        constants = Constants(
            calibration.sigma_per_scale,
            calibration.shift_start,
            calibration.shift_gain,
            calibration.camera_sigma(view_angles_rad(camera, *size)),
            manifest.anomaly_threshold,
            *(calibration.bounds(confidence) if confidence else (0.0, 0.0)),
        )
        with self._lock:
            watch.lap("prepare")
            maps = self.runner(inputs, Request(frozenset(names), output_size, constants), watch)
        novelty, *means = maps.pop(SUMMARY).tolist()
        if broken := [n for n, mean in zip(OUTPUTS, means, strict=True) if not np.isfinite(mean)]:
            raise PerceptionError(f"the {self.backend} backend gave non-finite {broken[0]}")

        found: dict[str, Any] = dict.fromkeys((*MAPS, "lower", "upper"))
        found |= maps if back is None else {n: back.nearest(values) for n, values in maps.items()}
        prediction = Prediction(
            **{name: found[name] for name in MAPS},
            novelty=novelty,
            unfamiliar=novelty > manifest.novelty_threshold,
            _calibration=calibration,
        )
        estimate = Estimate(prediction, found["lower"], found["upper"])
        if back is not None:
            estimate.blank_out(back.unseen)
        watch.lap("maps")
        return estimate
