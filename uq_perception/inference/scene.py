"""Reads the graph's outputs on classes, the horizon and dirt. The same on every backend."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from uq_perception.core import classes
from uq_perception.geometry.camera import Camera, Size, horizon_row
from uq_perception.model.graph import HORIZON_UNIT_PX, Tensors

# What each map is made from.
CLASS_MAPS = {"classes": ("class_id", "sky"), "class_confidence": ("class_probability",)}
ALWAYS_READ = ("orientation", "soil_logit")


class Orientation(NamedTuple):
    """How the camera seems to be turned, by the picture alone."""

    pitch_deg: float
    upright: bool


def orientation_of(found: Tensors, camera: Camera) -> Orientation:
    """`camera` is that of the image at network size."""
    shift, turned = found["orientation"][0].tolist()
    row = horizon_row(camera) + shift * HORIZON_UNIT_PX
    return Orientation(math.degrees(math.atan((camera.cy - row) / camera.fy)), turned < 0.5)


def class_map(name: str, found: Tensors, size: Size) -> np.ndarray:
    """Returns one of CLASS_MAPS at `size`. Its sky is exactly the sky mask's."""
    if name == "class_confidence":
        return cv2.resize(found["class_probability"][0, 0], size)
    coarse = found["class_id"][0, 0].astype(np.uint8)
    numbers = cv2.resize(coarse, size, interpolation=cv2.INTER_NEAREST_EXACT)
    np.copyto(numbers, np.uint8(classes.SKY), where=found["sky"])
    return numbers
