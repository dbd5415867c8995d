"""A loaded model, which any number of cameras may share."""

import math
import threading
from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, Size, mount_of, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.inference.backends import open_backend
from uq_perception.inference.backends.runner import Runner
from uq_perception.inference.maps import SUMMARY, Constants, Request
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import OUTPUTS, Tensors
from uq_perception.system.stopwatch import Stopwatch

THUMBNAIL_SOURCES = ("log_depth", "log_scale", "sky_logit")
THUMBNAIL_SIZE = (96, 64)


class Inference(NamedTuple):
    """What the model says of one frame, on that frame's grid."""

    maps: Tensors  # those that were asked for
    novelty: float
    camera_sigma: float  # the part of every pixel's sigma of log depth that is the camera's
    # float32 h x w x 2: metres (+inf for sky) and the error's scale. It is the same whichever
    # maps were asked for, so that no check of the frame depends on who is listening.
    thumbnail: np.ndarray


class Model:
    """Keeps nothing from frame to frame. Calls from several threads take turns."""

    def __init__(self, folder: ModelFolder, backend: str | Runner = "auto") -> None:
        self.manifest = folder.manifest
        self.runner = open_backend(backend, folder) if isinstance(backend, str) else backend
        self._lock = threading.Lock()

    def infer(
        self, rgb: np.ndarray, camera: Camera, names: Collection[str], size: Size, watch: Stopwatch
    ) -> Inference:
        """Runs the network on an upright pinhole frame, and gives the named maps at `size`."""
        manifest = self.manifest
        view_rad = view_angles_rad(camera, *image_size(rgb))
        constants = Constants(
            sigma_per_scale=manifest.calibration.sigma_per_scale,
            shift_start=manifest.calibration.shift_start,
            shift_gain=manifest.calibration.shift_gain,
            camera_sigma=manifest.camera_sigma(view_rad, mount_of(camera)),
            anomaly_threshold=manifest.anomaly_threshold,
        )
        request = Request(frozenset((*names, *THUMBNAIL_SOURCES)), size, constants)
        inputs = manifest.graph_inputs(rgb, camera)
        with self._lock:
            watch.lap("prepare")
            found = self.runner(inputs, request, watch)
        novelty, *means = found[SUMMARY].tolist()
        for name, mean in zip(OUTPUTS, means, strict=True):
            if not math.isfinite(mean):
                raise PerceptionError(f"the {self.runner.name} backend gave non-finite {name}")
        maps = {name: found[name] for name in names}
        return Inference(maps, novelty, constants.camera_sigma, _thumbnail(found))


def _thumbnail(outputs: Tensors) -> np.ndarray:
    log_depth, log_scale, sky_logit = (
        cv2.resize(outputs[name][0, 0], THUMBNAIL_SIZE) for name in THUMBNAIL_SOURCES
    )
    return np.exp(np.dstack([np.where(sky_logit > 0, np.inf, log_depth), log_scale]))
