"""Calibration files: camera_calibration's YAML and INI, an echoed camera_info, and Kalibr's."""

import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, Field

from uq_perception.errors import PerceptionError
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.system.text_files import parse_yaml, read_text
from uq_perception.system.validation import errors_in

# The message's names for camera_calibration's.
LONG_NAMES = {"d": "distortion_coefficients", "k": "camera_matrix", "r": "rectification_matrix"}
LONG_NAMES |= {"p": "projection_matrix", "width": "image_width", "height": "image_height"}
INI_ENTRIES = {"camera matrix": "k", "distortion": "d", "rectification": "r", "projection": "p"}
KALIBR_MODELS = {"radtan": "plumb_bob", "equidistant": "equidistant", "none": "plumb_bob"}
KALIBR_MODELS |= {"equi": "equidistant", "radial-tangential": "plumb_bob"}
ALLOWED = {
    **dict.fromkeys(("image_width", "image_height"), "a whole number of pixels"),
    **dict.fromkeys(("camera_matrix", "rectification_matrix"), "9 numbers"),
    "projection_matrix": "12 numbers",
    "distortion_coefficients": "a list of numbers",
    "intrinsics": "4 numbers",
    "resolution": "2 whole numbers",
}

Fields = dict[str, Any]
Pixels = Annotated[int, Field(ge=0, le=2**16)]


class _Intrinsics(BaseModel, allow_inf_nan=False):
    """One camera's entries. A missing one gives zeros, as in the message."""

    image_width: Pixels = 0
    image_height: Pixels = 0
    distortion_coefficients: list[float] = []
    camera_matrix: list[float] = Field([0.0] * 9, min_length=9, max_length=9)
    rectification_matrix: list[float] = Field([0.0] * 9, min_length=9, max_length=9)
    projection_matrix: list[float] = Field([0.0] * 12, min_length=12, max_length=12)
    binning_x: Pixels = 1
    binning_y: Pixels = 1
    roi: dict[str, Pixels] = {}


class _KalibrIntrinsics(BaseModel, allow_inf_nan=False):
    intrinsics: list[float] = Field(min_length=4, max_length=4)
    resolution: list[Pixels] = Field(min_length=2, max_length=2)


def read_calibration(location: str | Path, image_topic: str | None = None) -> CameraInfo:
    """Reads a path or a file:// URL.

    Of a file with several cameras, it takes the one named after a last #, or that of the topic.
    """
    path, wanted = calibration_path(location)
    cameras = _cameras(read_text(path), path)
    with errors_in(path, ALLOWED):
        fields = cameras[_chosen(cameras, wanted, image_topic or "")]
        return _camera_info(_from_kalibr(fields) if "intrinsics" in fields else fields)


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
        fields |= {side: " ".join(fields.get(side, "0")) for side in ("width", "height")}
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
    kalibr = _KalibrIntrinsics.model_validate(camera)
    fx, fy, cx, cy = kalibr.intrinsics
    return {
        "width": kalibr.resolution[0],
        "height": kalibr.resolution[1],
        "distortion_model": KALIBR_MODELS[model],
        "d": camera.get("distortion_coeffs"),
        "k": [fx, 0, cx, 0, fy, cy, 0, 0, 1],
        "p": [fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0],
    }


def _camera_info(fields: Fields) -> CameraInfo:
    given = {
        name: value.get("data", value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None
    }
    renamed = {name: given[short] for short, name in LONG_NAMES.items() if short in given}
    found = _Intrinsics.model_validate(renamed | given)
    if not found.image_width or not found.image_height:
        raise PerceptionError("image_width and image_height are missing")
    size = found.image_width, found.image_height
    model = str(fields.get("distortion_model") or "plumb_bob").strip().lower()[:40]
    d, k, r, p = (tuple(getattr(found, LONG_NAMES[short])) for short in "dkrp")
    binning = found.binning_x or 1, found.binning_y or 1
    x, y, width, height = (found.roi.get(n, 0) for n in ("x_offset", "y_offset", "width", "height"))
    info = CameraInfo(size, model, d, k, r, p, binning, (x, y, width, height))
    if info.is_blank:
        raise PerceptionError("camera_matrix and projection_matrix are both missing or zero")
    return info
