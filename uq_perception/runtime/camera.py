"""Camera intrinsics."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from uq_perception.errors import PerceptionError

COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (8,), "equidistant": (4,)}


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with the centre of the top-left pixel at (0, 0).

    `distortion_model` and `distortion` are those of sensor_msgs/CameraInfo; leave them out for a
    rectified image. `height_m` is the camera's height above the road, where it is known.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    _: KW_ONLY
    distortion_model: str = "plumb_bob"
    distortion: Sequence[float] = ()
    height_m: float | None = None

    def __post_init__(self) -> None:
        for name in ("fx", "fy", "cx", "cy"):
            value = _number(name, getattr(self, name), positive=name.startswith("f"))
            object.__setattr__(self, name, value)
        if self.height_m is not None:
            object.__setattr__(self, "height_m", _number("height_m", self.height_m, positive=True))
        try:
            coefficients = tuple(_number("distortion", value) for value in self.distortion)
        except TypeError:
            raise PerceptionError(
                f"camera distortion must be a list of numbers, not {self.distortion!r}"
            ) from None
        object.__setattr__(self, "distortion", coefficients if any(coefficients) else ())
        if self.distortion:
            self._check_distortion()

    def _check_distortion(self) -> None:
        counts = COEFFICIENT_COUNTS.get(self.distortion_model)
        if counts is None:
            raise PerceptionError(
                f"unknown distortion model {self.distortion_model!r}; "
                f"use one of {', '.join(COEFFICIENT_COUNTS)}"
            )
        if len(self.distortion) not in counts:
            raise PerceptionError(
                f"{self.distortion_model} distortion takes {counts[-1]} coefficients, "
                f"not {len(self.distortion)}"
            )


def _number(name: str, value: float, *, positive: bool = False) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or (positive and number <= 0):
        kind = "positive" if positive else "finite"
        raise PerceptionError(f"camera {name} must be a {kind} number, not {value!r}")
    return number


def camera_from_fov(fov_deg: float, width: int, height: int) -> Camera:
    """A centred pinhole camera with square pixels and this horizontal field of view."""
    if not 1 <= fov_deg <= 170:
        raise PerceptionError(f"the field of view must be 1 to 170 degrees, not {fov_deg:g}")
    focal_px = width / 2 / math.tan(math.radians(fov_deg) / 2)
    return Camera(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)


def scaled(camera: Camera, scale_x: float, scale_y: float) -> Camera:
    """The camera of the same image after `cv2.resize` by these factors."""
    return replace(
        camera,
        fx=camera.fx * scale_x,
        fy=camera.fy * scale_y,
        cx=(camera.cx + 0.5) * scale_x - 0.5,
        cy=(camera.cy + 0.5) * scale_y - 0.5,
    )


def view_angles_rad(camera: Camera, width: int, height: int) -> tuple[float, ...]:
    """How far the frame reaches left of, above, right of and below the optical axis."""
    left, top = (camera.cx + 0.5) / camera.fx, (camera.cy + 0.5) / camera.fy
    return tuple(map(math.atan, (left, top, width / camera.fx - left, height / camera.fy - top)))
