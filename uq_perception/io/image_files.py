"""Reads and encodes image files."""

from pathlib import Path

import cv2
import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.io.messages.picture import decode_map, decode_picture, decode_rgba
from uq_perception.system.validation import errors_in

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
MAX_FILE_BYTES = 512 * 2**20
DEPTH_UNITS_PER_M = 256  # KITTI's 16-bit PNG convention


def _contents(path: Path) -> bytes:
    if not path.is_file():
        raise PerceptionError(f"{path} does not exist")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PerceptionError(f"{path} is over the size limit of {MAX_FILE_BYTES >> 20} MiB")
    return path.read_bytes()


def read_rgb(path: Path) -> np.ndarray:
    """Reads an image file as uint8 H x W x 3."""
    data = _contents(path)
    with errors_in(path):
        return decode_picture(data, upright=True)


def read_rgba(path: Path) -> np.ndarray:
    """Reads an image file as uint8 H x W x 4, with its opacity last."""
    data = _contents(path)
    with errors_in(path):
        return decode_rgba(data)


def read_map(path: Path, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """Reads a one-channel file of this type that must lie on the grid of an image of `shape`."""
    data = _contents(path)
    with errors_in(path):
        values = decode_map(data, dtype)
    check_shape(values.shape, shape, path)
    return values


def check_shape(found: tuple[int, ...], shape: tuple[int, ...], path: Path) -> None:
    """Refuses a map whose height and width are not those of an image of `shape`."""
    if found != shape[:2]:
        raise PerceptionError(
            f"{path} is {found[1]} x {found[0]}, but its image is {shape[1]} x {shape[0]}"
        )


def read_depth_m(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Reads float32 metres from a 16-bit PNG, with 0 for not measured."""
    return read_map(path, np.uint16, shape).astype(np.float32) / DEPTH_UNITS_PER_M


def encode_rgb(rgb: np.ndarray, suffix: str) -> bytes:
    """Returns the contents of an image file with this suffix."""
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
