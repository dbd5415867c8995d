"""reference.npz: a picture, and thumbnails of what the FP32 network makes of it at each size."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from uq_perception.geometry.camera import Size, camera_from_fov
from uq_perception.geometry.images import image_size
from uq_perception.model.graph import OBJECTS, Tensors
from uq_perception.model.inputs import inputs_at
from uq_perception.model.manifest import Manifest

THUMBNAIL = (24, 12)
PICTURE = "picture"
PICTURE_FOV_DEG = 80


def probe_inputs(manifest: Manifest, picture: np.ndarray, size: Size) -> Tensors:
    camera = camera_from_fov(PICTURE_FOV_DEG, *image_size(picture))
    return inputs_at(manifest, size, picture, [size[0] / 2, 0.46 * size[1], 0, 1], camera)


def thumbnails(tensors: Tensors) -> Tensors:
    return {name: _thumbnail(name, values) for name, values in tensors.items()}


def _thumbnail(name: str, values: np.ndarray) -> np.ndarray:
    if name == OBJECTS:  # every channel, and so each smaller
        return np.array(
            [cv2.resize(one, (6, 3), interpolation=cv2.INTER_AREA) for one in values[0]]
        )
    if values.ndim == 4:
        return cv2.resize(values[0, 0], THUMBNAIL, interpolation=cv2.INTER_AREA)
    return values


def key(size: Size, name: str) -> str:
    return f"{size[0]}x{size[1]}_{name}"


def write_reference(
    path: Path, picture: np.ndarray, manifest: Manifest, run: Callable[[Tensors], Tensors]
) -> None:
    arrays = {
        key(size, name): values
        for size in manifest.input_sizes
        for name, values in thumbnails(run(probe_inputs(manifest, picture, size))).items()
    }
    np.savez_compressed(path, **{PICTURE: picture}, **arrays)  # type: ignore[arg-type]
