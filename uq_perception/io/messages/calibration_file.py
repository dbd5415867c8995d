"""Calibration files: camera_calibration's YAML and INI, an echoed camera_info, and Kalibr's."""

import math
import re
import reprlib
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from uq_perception.errors import PerceptionError
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.system.text_files import parse_yaml, read_text

MATRICES = {
    "d": ("distortion_coefficients", None),
    "k": ("camera_matrix", 9),
    "r": ("rectification_matrix", 9),
    "p": ("projection_matrix", 12),
}
INI_ENTRIES = {"camera matrix": "k", "distortion": "d", "rectification": "r", "projection": "p"}
KALIBR_MODELS = {"radtan": "plumb_bob", "equidistant": "equidistant", "none": "plumb_bob"}
KALIBR_MODELS |= {"equi": "equidistant", "radial-tangential": "plumb_bob"}
MAX_SIDE_PX = 2**16

Fields = dict[str, Any]


def read_calibration(location: str | Path, image_topic: str | None = None) -> CameraInfo:
    """Reads a path or a file:// URL.

    Of a file with several cameras, it takes the one named after a last #, or that of the topic.
    """
    path, wanted = calibration_path(location)
    cameras = _cameras(read_text(path), path)
    try:
        fields = cameras[_chosen(cameras, wanted, image_topic or "")]
        return _camera_info(_from_kalibr(fields) if "intrinsics" in fields else fields)
    except PerceptionError as error:
        raise PerceptionError(f"{path}: {error}") from None


def calibration_path(location: str | Path) -> tuple[Path, str]:
    """Returns the file, and the name of the camera in it if one is given."""
    name = str(location)
    path = Path(unquote(name[7:]) if name.startswith("file://") else name).expanduser()
    if "#" not in path.name or path.exists():
        return path, ""
    file, _, wanted = path.name.rpartition("#")
    return path.parent / file, wanted


def _cameras(text: str, path: Path) -> dict[str, Fields]:
    if re.search(r"(?im)(^|\r)[ \t]*\[image\]", text):
        return _ini_cameras(text)
    # OpenCV's own header and tags are not valid YAML.
    document = parse_yaml(re.sub(r"^%YAML:.*|!!opencv-matrix", "", text), path)
    if not isinstance(document, dict):
        raise PerceptionError(f"{path} holds no camera calibration")
    fields = {str(key).lower(): value for key, value in document.items()}
    chain = {n: v for n, v in fields.items() if isinstance(v, dict) and "intrinsics" in v}
    return chain or {"": fields}


def _chosen(cameras: dict[str, Fields], wanted: str, image_topic: str) -> str:
    def serves_topic(name: str) -> bool:
        own = str(cameras[name].get("rostopic") or name).strip("/")
        return f"/{own}/" in f"/{image_topic}/"

    if wanted:
        names = [name for name in cameras if wanted.lower() in (name, name.rpartition("/")[2])]
    else:
        names = list(cameras) if len(cameras) == 1 else list(filter(serves_topic, cameras))
    if len(names) != 1:
        listed = ", ".join(cameras)
        if not listed:
            raise PerceptionError(f"it names no camera {wanted!r:.40}")
        raise PerceptionError(f"it holds {listed:.100}; add # and one's name to the file's")
    return names[0]


def _ini_cameras(text: str) -> dict[str, Fields]:
    """Reads blocks of a title and its numbers. A stereo pair's file is two files, end to end."""
    cameras: dict[str, Fields] = {}
    fields: Fields = {}
    numbers: list[str] = []
    for raw in text.lower().splitlines():
        line = re.split("[#;]", raw)[0].strip()
        if line == "[image]":
            fields = {}
        elif line.startswith("[") and line != "[externals]":
            name = line.strip("[]")
            cameras[f"{name}_{len(cameras)}" if name in cameras else name] = fields
        elif line[:1].isalpha():
            title = " ".join(line.split())
            numbers = fields[INI_ENTRIES.get(title, title)] = []
        else:
            numbers += line.split()
    for fields in cameras.values():
        if len(fields.get("d", ())) > 5:
            fields["distortion_model"] = "rational_polynomial"
    return cameras or {"": {}}


def _from_kalibr(camera: Fields) -> Fields:
    kind, model = (str(camera.get(f"{name}_model")).lower() for name in ("camera", "distortion"))
    if kind != "pinhole" or model not in KALIBR_MODELS:
        raise PerceptionError(
            f"Kalibr's {kind:.20}-{model:.20} model has no equal in camera_info; "
            "calibrate with pinhole-radtan or pinhole-equi"
        )
    fx, fy, cx, cy = _numbers(camera["intrinsics"], "intrinsics", 4)
    width, height = _numbers(camera.get("resolution"), "resolution", 2)
    return {
        "width": width,
        "height": height,
        "distortion_model": KALIBR_MODELS[model],
        "d": camera.get("distortion_coeffs"),
        "k": [fx, 0, cx, 0, fy, cy, 0, 0, 1],
        "p": [fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0],
    }


def _camera_info(fields: Fields) -> CameraInfo:
    width, height = (
        _pixels(fields.get(f"image_{side}", fields.get(side)), f"image_{side}")
        for side in ("width", "height")
    )
    if not width or not height:
        raise PerceptionError("image_width and image_height are missing")
    d, k, r, p = (
        _numbers(fields.get(name, fields.get(short)), name, count)
        for short, (name, count) in MATRICES.items()
    )
    bin_x, bin_y = (_pixels(fields.get(name), name) or 1 for name in ("binning_x", "binning_y"))
    roi = fields["roi"] if isinstance(fields.get("roi"), dict) else {}
    x, y, w, h = (_pixels(roi.get(n), "roi") for n in ("x_offset", "y_offset", "width", "height"))
    model = str(fields.get("distortion_model") or "plumb_bob").strip().lower()[:40]
    info = CameraInfo((width, height), model, d, k, r, p, (bin_x, bin_y), (x, y, w, h))
    if info.is_blank:
        raise PerceptionError("camera_matrix and projection_matrix are both missing or zero")
    return info


def _pixels(value: Any, name: str) -> int:
    (number,) = _numbers(value, name, 1)
    if not (0 <= number <= MAX_SIDE_PX and number.is_integer()):
        raise PerceptionError(f"{name} must be a whole number of pixels, not {number:g}")
    return int(number)


def _numbers(value: Any, name: str, count: int | None) -> tuple[float, ...]:
    """Reads an entry's numbers. A missing entry gives zeros, as in the message."""
    if value is None:
        return (0.0,) * (count or 0)
    items: Any = value.get("data") if isinstance(value, dict) else value
    try:
        numbers = tuple(map(float, items if isinstance(items, list) else [items]))
    except OverflowError:
        raise PerceptionError(f"{name} holds a number that is too large") from None
    except (TypeError, ValueError):
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise PerceptionError(f"{name} must hold numbers, not {reprlib.repr(items):.100}")
    if count and len(numbers) != count:
        raise PerceptionError(f"{name} has {len(numbers)} numbers, not {count}")
    return numbers
