"""Visual odometry between keyframes, on a thread that runs beside the network."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.core.depth_field import DepthField
from uq_perception.core.faults import Faults
from uq_perception.core.view import View
from uq_perception.geometry.camera import matrix
from uq_perception.odometry.ego_motion import Points, find_motion, scaled_motion, triangulate
from uq_perception.odometry.features import Texture, texture_of, track


@dataclass(frozen=True)
class KeyframeTuning:
    # Tuned on training drives.
    min_step_s: float = 0.08
    min_step_heights: float = 0.18  # in camera heights, so that a small robot needs less
    max_gap_s: float = 0.75  # between two frames
    # Guessed.
    max_step_s: float = 1.4
    short_share: float = 0.7  # of the least step, under which a measured one is left to grow
    rest_flow_rad: float = 0.003  # the median, under which the camera may be at rest


TUNING = KeyframeTuning()


class Keyframe(NamedTuple):
    time_s: float
    speed_m_s: float | None
    texture: Texture
    depth: DepthField
    faults: Faults
    height: float  # of the camera, in the units of `depth`


class Tracking(NamedTuple):
    """What a frame shows against the last keyframe. Without a `transform` there are no points."""

    texture: Texture
    transform: np.ndarray | None = None  # 4 x 4: this camera from the last keyframe's, in its units
    points: Points | None = None
    too_soon: bool = False  # the camera has not gone far enough for a new keyframe


class Odometry:
    """Picks keyframes by the frames' own stamps and pictures, so a slow machine picks the same."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "uq_perception odometry")
        self.keyframe: Keyframe | None = None
        self._last_transform: np.ndarray | None = None
        self._last_step_s = 1.0
        self._frame_s = 0.0
        self._tracked_s = 0.0

    @property
    def speed(self) -> float:
        """By the picture alone, in the keyframe's units a second; 0 if it is not known."""
        return _length(self._last_transform) / self._last_step_s

    def start(self, view: View) -> Future[Tracking] | None:
        """Begins to track a frame, unless it cannot be far enough from the last keyframe."""
        time_s = view.frame.time_s
        if not 0 <= time_s - self._frame_s <= TUNING.max_gap_s:
            self.forget()
        self._frame_s = time_s
        if self.keyframe and time_s - self.keyframe.time_s > TUNING.max_step_s:
            self.forget()
        guess = self.guess(time_s)
        if before := self.keyframe:
            near = guess is not None and _length(guess) < TUNING.min_step_heights * before.height
            if near or time_s - self._tracked_s < TUNING.min_step_s:
                return None
        self._tracked_s = time_s
        return self._thread.submit(_track, view, before, guess)

    def guess(self, time_s: float) -> np.ndarray | None:
        """Returns the 4 x 4 motion since the keyframe, if it went on as before."""
        if self.keyframe is None or self._last_transform is None:
            return None
        share = (time_s - self.keyframe.time_s) / self._last_step_s
        return scaled_motion(self._last_transform, share)

    def moved(self, time_s: float, transform: np.ndarray | None) -> None:
        """Takes the motion since the keyframe, in the units of the depth that is to be kept."""
        if self.keyframe:
            self._last_step_s = time_s - self.keyframe.time_s
        self._last_transform = transform

    def forget(self) -> None:
        self.keyframe = self._last_transform = None


def _track(view: View, before: Keyframe | None, guess: np.ndarray | None) -> Tracking:
    texture = texture_of(view.rgb, view.camera)
    if before is None or not _same_camera(before.texture, texture):
        return Tracking(texture)
    tracks = track(before.texture, texture, before.depth, guess)
    least = TUNING.min_step_heights * before.height
    driven = (view.frame.speed_m_s or 0) * (view.frame.time_s - before.time_s)
    transform = find_motion(tracks, before.depth, guess, driven or 2 * least)
    if transform is None:
        flow_rad = np.linalg.norm(tracks.now - tracks.before, axis=1)
        at_rest = len(flow_rad) > 0 and np.median(flow_rad) < TUNING.rest_flow_rad
        return Tracking(texture, too_soon=bool(at_rest))
    if _length(transform) < TUNING.short_share * least:
        return Tracking(texture, transform, too_soon=True)
    return Tracking(texture, transform, triangulate(tracks, transform))


def _length(transform: np.ndarray | None) -> float:
    return 0.0 if transform is None else float(np.linalg.norm(transform[:3, 3]))


def _same_camera(one: Texture, other: Texture) -> bool:
    alike = np.allclose(matrix(one.camera), matrix(other.camera), rtol=0.01)
    return alike and one.grey.shape == other.grey.shape
