"""Visual odometry between keyframes, on a thread that runs beside the network."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import Faults
from uq_perception.core.frame import Frame
from uq_perception.core.view import View
from uq_perception.geometry.camera import matrix
from uq_perception.odometry.ego_motion import Points, find_motion, scaled_motion, triangulate
from uq_perception.odometry.features import Texture, texture_of, track

MIN_SPEED_M_S = 1.0
MIN_STEP_S = 0.08
MIN_STEP_M = 0.3
MAX_STEP_S = 0.75


class Keyframe(NamedTuple):
    time_s: float
    speed_m_s: float
    texture: Texture
    depth: DepthField
    faults: Faults


class Tracking(NamedTuple):
    """What a new keyframe shows. Without a `transform` there are no points either."""

    texture: Texture
    transform: np.ndarray | None = None  # 4 x 4: this camera from the last keyframe's, in its units
    points: Points | None = None


def is_moving(frame: Frame) -> bool:
    """Whether the vehicle goes forwards fast enough to triangulate."""
    return frame.has_speed and (frame.speed_m_s or 0) >= MIN_SPEED_M_S


class Odometry:
    """Picks keyframes by the frames' own stamps and speeds, so a slow machine picks the same."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "uq_perception odometry")
        self.keyframe: Keyframe | None = None
        self._last_transform: np.ndarray | None = None
        self._last_step_s = 1.0

    def start(self, view: View) -> Future[Tracking] | None:
        """Begins to track a frame, unless it comes too soon after the last keyframe."""
        time_s = view.frame.time_s
        if self.keyframe and not 0 <= time_s - self.keyframe.time_s <= MAX_STEP_S:
            self.forget()
        step_s = time_s - self.keyframe.time_s if self.keyframe else MAX_STEP_S
        driven_m = step_s * (view.frame.speed_m_s or 0)
        if step_s < MIN_STEP_S or driven_m < MIN_STEP_M:
            return None
        return self._thread.submit(_track, view, self.keyframe, self.guess(time_s), driven_m)

    def guess(self, time_s: float) -> np.ndarray | None:
        """Returns the 4 x 4 motion since the keyframe, if it went on as before."""
        if self.keyframe is None or self._last_transform is None:
            return None
        share = (time_s - self.keyframe.time_s) / self._last_step_s
        return scaled_motion(self._last_transform, share)

    def keep(self, keyframe: Keyframe, transform: np.ndarray | None) -> None:
        """Takes the new keyframe, and the motion that led to it in the units of its depth."""
        if self.keyframe:
            self._last_step_s = keyframe.time_s - self.keyframe.time_s
        self.keyframe = keyframe
        self._last_transform = transform

    def forget(self) -> None:
        self.keyframe = self._last_transform = None


def _track(
    view: View, before: Keyframe | None, guess: np.ndarray | None, driven_m: float
) -> Tracking:
    texture = texture_of(view.rgb, view.camera)
    if before is None or not _same_camera(before.texture, texture):
        return Tracking(texture)
    tracks = track(before.texture, texture, before.depth, guess)
    transform = find_motion(tracks, before.depth, guess, driven_m)
    if transform is None:
        return Tracking(texture)
    return Tracking(texture, transform, triangulate(tracks, transform))


def _same_camera(one: Texture, other: Texture) -> bool:
    alike = np.allclose(matrix(one.camera), matrix(other.camera), rtol=0.01)
    return alike and one.grey.shape == other.grey.shape
