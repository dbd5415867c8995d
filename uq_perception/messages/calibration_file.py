"""Calibration YAML, as camera_calibration writes it or `ros2 topic echo` prints it."""

import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from uq_perception.errors import PerceptionError
from uq_perception.messages.camera_info import CameraInfo

MATRICES = {
    "d": ("distortion_coefficients", None),
    "k": ("camera_matrix", 9),
    "r": ("rectification_matrix", 9),
    "p": ("projection_matrix", 12),
}


def read_calibration(location: str | Path) -> CameraInfo:
    """Reads a camera calibration from a path or a file:// URL."""
    name = str(location)
    path = Path(unquote(name[7:]) if name.startswith("file://") else name).expanduser()
    try:
        # OpenCV's own header and tags are not valid YAML.
        text = re.sub(r"^%YAML:.*|!!opencv-matrix", "", path.read_text(encoding="utf-8-sig"))
        documents = [entry for entry in yaml.safe_load_all(text) if entry]
    except OSError as error:
        raise PerceptionError(f"cannot read the calibration {path}: {error.strerror}") from None
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())
        raise PerceptionError(f"{path} is not valid UTF-8 YAML: {cause}") from None
    if not documents or not isinstance(documents[0], dict):
        raise PerceptionError(f"{path} holds no camera calibration")
    fields = {str(key).lower(): value for key, value in documents[0].items()}
    try:
        return _camera_info(fields)
    except PerceptionError as error:
        raise PerceptionError(f"{path}: {error}") from None


def _camera_info(fields: dict[str, Any]) -> CameraInfo:
    width, height = (
        int(_numbers(fields.get(f"image_{side}", fields.get(side)), f"image_{side}", 1)[0])
        for side in ("width", "height")
    )
    if not width or not height:
        raise PerceptionError("image_width and image_height are missing")
    d, k, r, p = (
        _numbers(fields.get(name, fields.get(short)), name, count)
        for short, (name, count) in MATRICES.items()
    )
    if not any(k) and not any(p):
        raise PerceptionError("camera_matrix and projection_matrix are both missing or zero")
    bin_x, bin_y = (int(_numbers(fields.get(n), n, 1)[0]) or 1 for n in ("binning_x", "binning_y"))
    roi = fields["roi"] if isinstance(fields.get("roi"), dict) else {}
    corner = [roi.get(name, 0) for name in ("x_offset", "y_offset", "width", "height")]
    x, y, w, h = map(int, _numbers(corner, "roi", 4))
    model = str(fields.get("distortion_model") or "plumb_bob").strip().lower()
    return CameraInfo((width, height), model, d, k, r, p, (bin_x, bin_y), (x, y, w, h))


def _numbers(value: Any, name: str, count: int | None) -> tuple[float, ...]:
    """Reads an entry's numbers. A missing entry gives zeros, as in the message."""
    if value is None:
        return (0.0,) * (count or 0)
    items: Any = value.get("data") if isinstance(value, dict) else value
    try:
        numbers = tuple(map(float, items if isinstance(items, list) else [items]))
    except (TypeError, ValueError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise PerceptionError(f"{name} must hold numbers, not {items!r}")
    if count and len(numbers) != count:
        raise PerceptionError(f"{name} has {len(numbers)} numbers, not {count}")
    return numbers
