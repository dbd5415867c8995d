"""A camera: its intrinsics, and what is known of its mount."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import cv2
import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import Mount, checked_number

COEFFICIENT_COUNTS = {"plumb_bob": (4, 5), "rational_polynomial": (8,), "equidistant": (4,)}

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with the centre of the top-left pixel at (0, 0).

    `distortion_model` and `distortion` are those of sensor_msgs/CameraInfo; leave them out for a
    rectified image. `height_m` is the camera's height above the road, `pitch_deg` is positive
    when it looks down, and `roll_deg` when its right side is down. None means unknown.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    _: KW_ONLY
    distortion_model: str = "plumb_bob"
    distortion: Sequence[float] = ()
    height_m: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None

    def __post_init__(self) -> None:
        for name in ("fx", "fy", "cx", "cy"):
            value = checked_number(name, getattr(self, name), positive=name.startswith("f"))
            object.__setattr__(self, name, value)
        for name, value in vars(mount_of(self)).items():
            object.__setattr__(self, name, value)
        try:
            coefficients = tuple(checked_number("distortion", value) for value in self.distortion)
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


def mount_of(camera: Camera) -> Mount:
    return Mount(camera.height_m, camera.pitch_deg, camera.roll_deg)


def mounted(camera: Camera, mount: Mount) -> Camera:
    """Returns the same intrinsics on this mount."""
    return replace(camera, **vars(mount))


def matrix(camera: Camera) -> np.ndarray:
    """Returns the 3 x 3 camera matrix K."""
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])


def camera_from_fov(fov_deg: float, width: int, height: int) -> Camera:
    """Returns a centred pinhole camera with square pixels and this horizontal field of view."""
    if not 1 <= fov_deg <= 170:
        raise PerceptionError(f"the field of view must be 1 to 170 degrees, not {fov_deg:g}")
    focal_px = width / 2 / math.tan(math.radians(fov_deg) / 2)
    return Camera(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)


def scaled(camera: Camera, scale_x: float, scale_y: float) -> Camera:
    """Returns the camera of the same image after `cv2.resize` by these factors."""
    return replace(
        camera,
        fx=camera.fx * scale_x,
        fy=camera.fy * scale_y,
        cx=(camera.cx + 0.5) * scale_x - 0.5,
        cy=(camera.cy + 0.5) * scale_y - 0.5,
    )


def resized(camera: Camera, size: Size, new_size: Size) -> Camera:
    """Returns the camera of an image of `size` after it is resized to `new_size`."""
    if new_size == size:
        return camera
    return scaled(camera, new_size[0] / size[0], new_size[1] / size[1])


def mirrored(camera: Camera, width: int) -> Camera:
    """Returns the pinhole camera of the same image flipped left to right."""
    roll_deg = camera.roll_deg and -camera.roll_deg
    return replace(camera, cx=width - 1 - camera.cx, roll_deg=roll_deg)


def horizon_row(camera: Camera) -> float:
    """Returns the row of the horizon in a camera with no roll. An unknown pitch counts as level."""
    return camera.cy - camera.fy * math.tan(math.radians(camera.pitch_deg or 0))


def pixel_rays(camera: Camera, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns float32 rows x columns x 3 rays of a pinhole camera, each with a z of 1."""
    rays = np.ones((len(rows), len(columns), 3), np.float32)
    rays[..., 0] = (columns - camera.cx) / camera.fx
    rays[..., 1] = (rows[:, None] - camera.cy) / camera.fy
    return rays


def to_pixels(camera: Camera, xy: np.ndarray) -> np.ndarray:
    """Returns the pixels of ... x 2 places on the plane z = 1."""
    focal_px = np.array([camera.fx, camera.fy], xy.dtype)
    return xy * focal_px + np.array([camera.cx, camera.cy], xy.dtype)


def projected_map(camera: Camera, xyz: np.ndarray, nearest: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the h x w x 2 pixels of a float32 map of points, and their z, held to `nearest`."""
    x, y, z = np.moveaxis(xyz, 2, 0).copy()  # NumPy is slow on a last axis of two or three
    z = np.maximum(z, nearest)
    return cv2.merge([x / z * camera.fx + camera.cx, y / z * camera.fy + camera.cy]), z


def to_plane(camera: Camera, xy_px: np.ndarray) -> np.ndarray:
    """Returns the places on the plane z = 1 of ... x 2 pixels."""
    return (xy_px - (camera.cx, camera.cy)) / (camera.fx, camera.fy)


def view_angles_rad(camera: Camera, width: int, height: int) -> tuple[float, ...]:
    """Returns how far the frame reaches left of, above, right of and below the optical axis."""
    left = (camera.cx + 0.5) / camera.fx
    top = (camera.cy + 0.5) / camera.fy
    return tuple(map(math.atan, (left, top, width / camera.fx - left, height / camera.fy - top)))
