"""Where a camera sits over the road: its height, pitch and roll."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from uq_perception.errors import PerceptionError

MAX_HEIGHT_M = 10.0
MIN_TF_HEIGHT_M = 0.1
MAX_PITCH_DEG = 60.0
LIMITS = {
    "height_m": (0.0, MAX_HEIGHT_M, "metres"),
    "pitch_deg": (-MAX_PITCH_DEG, MAX_PITCH_DEG, "degrees"),
    "roll_deg": (-180.0, 180.0, "degrees"),
}
# REP 103: a body frame is x forward, y left, z up; an optical frame is x right, y down, z forward.
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def checked_number(name: str, value: float, *, positive: bool = False) -> float:
    """Returns a camera's value as a float, or raises an error that names it."""
    try:
        number = float(value)
    except (OverflowError, TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or (positive and number <= 0):
        kind = "positive" if positive else "finite"
        raise PerceptionError(f"camera {name} must be a {kind} number, not {value!r:.40}")
    return number


def rotation_about(axis: int, angle_deg: float) -> np.ndarray:
    """Returns the 3 x 3 rotation about x, y or z. It runs on every frame, so it is OpenCV's."""
    return cv2.Rodrigues(np.eye(3)[axis] * math.radians(angle_deg))[0]


@dataclass(frozen=True)
class Mount:
    """A camera's place over the road, in which any part may be None for unknown.

    The angles are REP 103's: pitch is positive looking down, and roll with the right side down.
    """

    height_m: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high, unit) in LIMITS.items():
            if getattr(self, name) is None:
                continue
            value = checked_number(name, getattr(self, name), positive=name == "height_m")
            if not low <= value <= high:
                raise PerceptionError(
                    f"camera {name} must be from {low:g} to {high:g} {unit}, not {value:g}"
                )
            object.__setattr__(self, name, value)

    def with_defaults(self, other: "Mount") -> "Mount":
        """Returns this mount, with its unknown parts taken from `other`."""
        known = {name: value for name, value in vars(self).items() if value is not None}
        return replace(other, **known)

    def base_from_camera(self) -> np.ndarray:
        """Returns the 4 x 4 pose of the optical frame over the road; unknown parts count as 0."""
        pose = np.eye(4)
        pose[:3, :3] = _tilted(self.pitch_deg or 0, self.roll_deg or 0)
        pose[2, 3] = self.height_m or 0
        return pose

    @property
    def up(self) -> np.ndarray:
        """The road's unit normal in the optical frame."""
        return self.base_from_camera()[2, :3]

    def rotated(self, rotation: np.ndarray) -> "Mount":
        """Returns the mount of a camera in the same place, whose axes are `rotation` times ours."""
        pitch_deg, roll_deg = tilt_deg(rotation @ self.up)
        return Mount(
            self.height_m,
            None if self.pitch_deg is None else pitch_deg,
            None if self.pitch_deg is None and self.roll_deg is None else roll_deg,
        )


UNKNOWN_MOUNT = Mount()


def quarter_turns(up: np.ndarray) -> int:
    """Returns the `np.rot90` count that brings a picture with this vertical nearest to upright."""
    return round(math.atan2(up[0], -up[1]) / (math.pi / 2))


def tilt_deg(up: np.ndarray) -> tuple[float, float]:
    """Returns the pitch and roll of a camera that has this normal of the road in its own frame."""
    pitch_rad = math.atan2(-up[2], math.hypot(up[0], up[1]))
    roll_rad = math.atan2(-up[0], -up[1])
    # Rounded, so that a level transform gives exactly 0.
    return round(math.degrees(pitch_rad), 6) + 0.0, round(math.degrees(roll_rad), 6) + 0.0


def mount_from_pose(base_from_camera: np.ndarray, camera_frame: str, base_frame: str) -> Mount:
    """Returns the mount of an optical frame, from its 4 x 4 pose in a frame on the road."""
    height_m = float(base_from_camera[2, 3])
    pitch_deg, roll_deg = tilt_deg(base_from_camera[2, :3])
    if not MIN_TF_HEIGHT_M <= height_m <= MAX_HEIGHT_M:
        raise PerceptionError(
            f"{camera_frame} is {height_m:.2f} m above {base_frame}, which must be on the road"
        )
    if not abs(pitch_deg) <= MAX_PITCH_DEG:
        raise PerceptionError(
            f"{camera_frame} is not an optical frame (z forward, y down) that looks along the road"
        )
    return Mount(height_m, pitch_deg, roll_deg)


def median_mount(mounts: Sequence[Mount]) -> Mount:
    """Returns the median of each part that every one of the mounts has."""
    parts = zip(*map(astuple, mounts), strict=True)
    return Mount(*(None if None in part else float(np.median(part)) for part in parts))


@lru_cache(maxsize=32)  # a frame asks for the same one many times
def _tilted(pitch_deg: float, roll_deg: float) -> np.ndarray:
    return rotation_about(1, pitch_deg) @ rotation_about(0, roll_deg) @ BODY_FROM_OPTICAL
