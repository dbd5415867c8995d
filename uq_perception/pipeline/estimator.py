"""The public call from a frame to a `Prediction`."""

import operator
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from uq_perception.core.frame import Frame
from uq_perception.core.maps import MAPS, drawn, each
from uq_perception.errors import PerceptionError
from uq_perception.geometry.box import warped_box
from uq_perception.geometry.camera import Camera, Size, mount_of, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.limits import check_frame_size
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.geometry.rectify import Lens, Warp, covering_lens, unrectification
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.model.instances import Instance
from uq_perception.objects import ranging
from uq_perception.objects.sized import SizedObjects
from uq_perception.pipeline.prediction import Prediction
from uq_perception.pipeline.render import blank_out
from uq_perception.pipeline.stream import CameraStream

# What else each name in `outputs=` is made from.
NEEDS = {name: {name} for name in MAPS} | {
    "depth": {"depth", "sky"},
    "uncertainty": {"uncertainty", "depth", "sky"},
    "interval": {"uncertainty", "depth", "sky"},
    "range_of": {*ranging.NEEDS, "uncertainty", "sky"},
    "anomaly": {"anomaly", "anomaly_score"},
    "novelty": set(),
    "unfamiliar": set(),
    "trusted": set(),
    "faults": set(),
}


class Estimator:
    """Runs a model folder (by default the package's own) on a backend.

    `backend` is `auto`, `tensorrt`, `cpu` or `torch`; only `auto` ever chooses another. The
    attribute of that name says which one runs. Calls from several threads take turns, and no call
    depends on an earlier one.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, backend: str = "auto") -> None:
        self._model = LoadedModel(ModelFolder(model), backend)

    @property
    def backend(self) -> str:
        return self._model.runner.name

    def __call__(
        self,
        rgb: np.ndarray,
        camera: Camera,
        outputs: Iterable[str] | None = None,
        *,
        output_size: Size | None = None,
    ) -> Prediction:
        """Estimates one uint8 H x W x 3 frame.

        `outputs` names the fields to compute; the default is all. `output_size` is the width and
        height of the maps, where they should not be the frame's.
        """
        size = _checked_size(rgb, camera)
        wanted = _wanted(outputs)
        width, height = size if output_size is None else _checked_output_size(output_size)
        lens = covering_lens(mounted(camera, UNKNOWN_MOUNT), size)
        frame = Frame(rgb, lens, mount_of(camera))
        prediction = CameraStream(self._model).process(frame, wanted, (width, height)).prediction
        if not lens.needs_rectifying:
            return prediction
        return _on_source_grid(prediction, lens, size, (width, height))


def _on_source_grid(prediction: Prediction, lens: Lens, size: Size, map_size: Size) -> Prediction:
    """Warps a prediction from the pinhole's grid back to that of the distorted frame."""
    warp = unrectification(lens, size, map_size)
    maps = each(prediction, warp.nearest)
    blank_out(maps, warp.unseen)
    error = prediction._error
    coarse = unrectification(lens, size, image_size(error.local))
    error = replace(error, local=coarse(error.local), camera=coarse(error.camera))
    changes: dict[str, Any] = drawn(maps)
    if sized := prediction._sized:
        changes["_sized"] = SizedObjects(cache(partial(_warped, sized, warp)), map_size, sized.gap)
    return replace(prediction, **changes, _error=error)


def _warped(sized: SizedObjects, warp: Warp) -> list[Instance]:
    moved = ((one.instance, warped_box(one.box, warp)) for one in sized.on_grid(image_size(warp.x)))
    return [instance._replace(box=box) for instance, box in moved if box]


def _checked_size(rgb: np.ndarray, camera: Camera) -> Size:
    if not isinstance(rgb, np.ndarray):
        raise PerceptionError(f"the frame must be a NumPy array, not {type(rgb).__name__}")
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        raise PerceptionError(f"the frame must be uint8 H x W x 3, not {rgb.dtype} {rgb.shape}")
    if not isinstance(camera, Camera):
        raise PerceptionError(f"the camera must be a Camera, not {type(camera).__name__}")
    check_frame_size(*image_size(rgb))
    return image_size(rgb)


def _checked_output_size(given: Any) -> Size:
    try:
        width, height = map(operator.index, given)
    except (TypeError, ValueError):
        raise PerceptionError(
            f"output_size must be a width and a height in whole pixels, not {given!r:.60}"
        ) from None
    check_frame_size(width, height)
    return width, height


def _wanted(outputs: Iterable[str] | None) -> set[str]:
    names = MAPS if outputs is None else [outputs] if isinstance(outputs, str) else list(outputs)
    if unknown := [name for name in names if name not in NEEDS]:
        raise PerceptionError(f"unknown output {unknown[0]!r}; choose from {', '.join(NEEDS)}")
    return {need for name in names for need in NEEDS[name]}
