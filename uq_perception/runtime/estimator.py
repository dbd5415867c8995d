"""One call from a frame to a `Prediction`, shared by the node and the command line."""

import os
import threading
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.runtime.backends import open_backend
from uq_perception.runtime.camera import Camera, view_angles_rad
from uq_perception.runtime.graph import Size, Tensors, graph_inputs, input_size
from uq_perception.runtime.limits import check_frame_size, check_principal_point
from uq_perception.runtime.model_folder import ModelFolder
from uq_perception.runtime.prediction import MAPS, Prediction, blank_out
from uq_perception.runtime.rectify import Warp, pinhole_view, rectification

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
        folder = ModelFolder(model)
        self._manifest = folder.manifest
        self.backend, self._run = open_backend(backend, folder)
        self._lock = threading.Lock()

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
        output_size = output_size or size
        check_frame_size(*output_size)
        rgb, back = np.ascontiguousarray(rgb), None
        if camera.distortion:
            pinhole, back = pinhole_view(camera, size, output_size)
            rgb, camera = rectification(camera, pinhole, size)(rgb), pinhole

        manifest = self._manifest
        network_size = input_size(manifest.input_sizes, size, camera, manifest.focal_px)
        inputs = graph_inputs(rgb, camera, network_size, manifest.focal_px, manifest.height_m)
        with self._lock:
            tensors = self._run(inputs)
        if broken := [name for name, values in tensors.items() if not np.isfinite(values).all()]:
            raise PerceptionError(f"the {self.backend} backend gave non-finite {broken[0]}")

        if "uncertainty" in wanted:
            tensors["spread"] = manifest.calibration.spread(tensors, view_angles_rad(camera, *size))
        novelty = float(tensors["novelty"][0, 0])
        maps: dict[str, Any] = dict.fromkeys(MAPS) | self._maps(tensors, wanted, output_size, back)
        prediction = Prediction(
            **maps,
            novelty=novelty,
            unfamiliar=novelty > manifest.novelty_threshold,
            _calibration=manifest.calibration,
        )
        if back is not None:
            blank_out(prediction, back.unseen)
        return prediction

    def _maps(self, tensors: Tensors, wanted: set[str], size: Size, back: Warp | None) -> Tensors:
        def full(coarse: np.ndarray) -> np.ndarray:
            values = cv2.resize(coarse[0, 0], size, interpolation=cv2.INTER_LINEAR)
            return values if back is None else back(values)

        maps = {name: full(tensors[name]) for name in wanted & {"epistemic", "anomaly_score"}}
        if "anomaly" in wanted:
            maps["anomaly"] = maps["anomaly_score"] > self._manifest.anomaly_threshold
        if "sky" in wanted:
            maps["sky"] = full(tensors["sky_logit"]) > 0
        if "depth" in wanted:
            maps["depth"] = full(np.exp(tensors["log_depth"]))
            maps["depth"][maps["sky"]] = np.inf
        if "uncertainty" in wanted:
            maps["uncertainty"] = full(tensors["spread"]) * maps["depth"]
            maps["uncertainty"][maps["sky"]] = np.nan
        return maps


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
