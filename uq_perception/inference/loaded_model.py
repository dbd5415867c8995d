"""A loaded model, which any number of cameras may share."""

import math
from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, Size, mount_of, resized, view_angles_rad
from uq_perception.geometry.images import image_size
from uq_perception.inference.backends import open_backend
from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.inference.maps import SUMMARY, Constants, Request, finish
from uq_perception.inference.scene import (
    ALWAYS_READ,
    CLASS_MAPS,
    Orientation,
    class_map,
    orientation_of,
)
from uq_perception.inference.scheduler import Scheduler
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import AGREEMENT, OUTPUTS, SCENE_OUTPUTS, Tensors, size_of
from uq_perception.system.stopwatch import Stopwatch

THUMBNAIL_SOURCES = ("log_depth", "log_scale", "sky_logit")
THUMBNAIL_SIZE = (96, 64)


class Inference(NamedTuple):
    """What the model says of one frame, on that frame's grid."""

    maps: Tensors  # those that were asked for, if the model has them
    novelty: float
    constants: Constants
    coarse: Tensors  # the graph's own outputs, as far as they were read
    # float32 h x w x 3: metres (+inf for sky), the error's scale, and 1 where the lens is soiled.
    # It is the same whichever maps were asked for, so that no check depends on who is listening.
    thumbnail: np.ndarray
    orientation: Orientation | None  # from a model that reads the scene


class LoadedModel:
    """Keeps nothing from frame to frame. Calls from several threads take turns.

    `cameras` is how many streams will share it, and so the most frames that a batch can have.
    """

    def __init__(
        self, folder: ModelFolder, backend: str | Runner = "auto", cameras: int = 1
    ) -> None:
        self.manifest = folder.manifest
        self.runner = (
            open_backend(backend, folder, cameras) if isinstance(backend, str) else backend
        )
        self.scheduler = Scheduler(self.runner)

    def infer(
        self,
        rgb: np.ndarray,
        camera: Camera,
        names: Collection[str],
        size: Size,
        watch: Stopwatch,
        *,
        sketched: bool = False,
    ) -> Inference:
        """Runs the network on an upright pinhole frame, and gives the named maps at `size`.

        With `sketched`, it also reads what `sketch_maps` needs.
        """
        manifest = self.manifest
        view_rad = view_angles_rad(camera, *image_size(rgb))
        constants = Constants(
            sigma_per_scale=manifest.calibration.sigma_per_scale,
            shift_start=manifest.calibration.shift_start,
            shift_gain=manifest.calibration.shift_gain,
            camera_sigma=manifest.camera_sigma(view_rad, mount_of(camera)),
            anomaly_threshold=manifest.anomaly_threshold,
        )
        names = [name for name in names if manifest.reads_the_scene or name not in CLASS_MAPS]
        read = [*THUMBNAIL_SOURCES]
        read += [part for name in names for part in CLASS_MAPS.get(name, [name])]
        read += ALWAYS_READ if manifest.reads_the_scene else ()
        read += [AGREEMENT] if manifest.depth_net_relative else ()
        if sketched:
            read += [name for name in ("novelty", "class_id") if name in manifest.outputs]
        inputs = manifest.graph_inputs(rgb, camera)
        raw = frozenset({*OUTPUTS, *read} & {*manifest.outputs})
        found = self.scheduler.run(Job(inputs, raw, watch))
        found = finish(found, Request(frozenset(read), size, constants))
        self._require_finite(found)
        orientation = None
        if manifest.reads_the_scene:
            orientation = orientation_of(found, resized(camera, image_size(rgb), size_of(inputs)))
        return Inference(
            maps={n: class_map(n, found, size) if n in CLASS_MAPS else found[n] for n in names},
            novelty=float(found[SUMMARY][0]),
            constants=constants,
            coarse=found,
            thumbnail=_thumbnail(found),
            orientation=orientation,
        )

    def _require_finite(self, found: Tensors) -> None:
        means = dict(zip(OUTPUTS, found[SUMMARY][1:], strict=True))
        means |= {name: found[name].sum() for name in SCENE_OUTPUTS if name in found}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise PerceptionError(f"the {self.runner.name} backend gave non-finite {name}")


def sketch_maps(inference: Inference, size: Size) -> np.ndarray:
    """Returns float32 h x w x 4 maps of log depth, its sigma, sky, and vehicles and people.

    The sigma lacks the camera's part. The last two are positive where they apply.
    """
    coarse, constants = inference.coarse, inference.constants
    log_depth, log_scale, sky_logit = (coarse[name][0, 0] for name in THUMBNAIL_SOURCES)
    drift = constants.drift(float(coarse["novelty"][0, 1]))
    sigma = np.hypot(constants.sigma_per_scale * np.exp(log_scale), np.float32(drift))
    numbers = coarse["class_id"][0, 0] if "class_id" in coarse else np.zeros_like(sigma)
    movable = ((numbers == classes.VEHICLE) | (numbers == classes.PERSON)).astype(np.float32)
    return cv2.merge([cv2.resize(one, size) for one in (log_depth, sigma, sky_logit, movable)])


def _thumbnail(outputs: Tensors) -> np.ndarray:
    def small(name: str) -> np.ndarray:
        return cv2.resize(outputs[name][0, 0], THUMBNAIL_SIZE)

    log_depth, log_scale, sky_logit = map(small, THUMBNAIL_SOURCES)
    soiled = small("soil_logit") > 0 if "soil_logit" in outputs else np.zeros_like(sky_logit)
    return np.dstack(
        [np.exp(np.where(sky_logit > 0, np.inf, log_depth)), np.exp(log_scale), soiled]
    )
