"""Measures each frame against an earlier one, on a thread that runs beside the network."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uq_perception.core.depth_field import Sketch
from uq_perception.geometry.camera import Camera
from uq_perception.odometry.ego_motion import Points, find_motion, scaled_motion, triangulate
from uq_perception.odometry.features import Texture, texture_of, track

MIN_SPEED_M_S = 1.0
MIN_STEP_S, MIN_STEP_M, MAX_STEP_S = 0.08, 0.3, 0.75


@dataclass(frozen=True, eq=False)
class Keyframe:
    time_s: float
    speed_m_s: float
    texture: Texture
    sketch: Sketch


class Measurement(NamedTuple):
    """What a new keyframe shows. Without `motion` there are no points either."""

    texture: Texture
    before: Keyframe | None = None
    motion: np.ndarray | None = None  # 4 x 4: this camera from that of `before`, in its units
    points: Points | None = None


class Tracker:
    """Picks keyframes by the frames' own stamps and speeds, so a slow machine picks the same."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "uq_perception tracker")
        self.keyframe: Keyframe | None = None
        self._velocity: np.ndarray | None = None  # the last motion, and its duration
        self._step_s = 1.0

    def start(
        self, rgb: np.ndarray, camera: Camera, time_s: float, speed_m_s: float
    ) -> Future[Measurement] | None:
        """Begins to measure a rectified frame, unless it is too soon after the last keyframe."""
        if self.keyframe and not 0 <= time_s - self.keyframe.time_s <= MAX_STEP_S:
            self.forget()
        step_s = time_s - self.keyframe.time_s if self.keyframe else MAX_STEP_S
        if step_s < MIN_STEP_S or (driven_m := step_s * speed_m_s) < MIN_STEP_M:
            return None
        return self._thread.submit(
            _measure, rgb, camera, self.keyframe, self.guess(time_s), driven_m
        )

    def guess(self, time_s: float) -> np.ndarray | None:
        """Returns the 4 x 4 motion since the keyframe, if it went on as before."""
        if self.keyframe is None or self._velocity is None:
            return None
        return scaled_motion(self._velocity, (time_s - self.keyframe.time_s) / self._step_s)

    def keep(self, keyframe: Keyframe, motion: np.ndarray | None) -> None:
        """Takes the new keyframe, and the motion that led to it in the units of its sketch."""
        if self.keyframe:
            self._step_s = keyframe.time_s - self.keyframe.time_s
        self.keyframe, self._velocity = keyframe, motion

    def forget(self) -> None:
        self.keyframe = self._velocity = None


def _measure(
    rgb: np.ndarray,
    camera: Camera,
    before: Keyframe | None,
    guess: np.ndarray | None,
    driven_m: float,
) -> Measurement:
    texture = texture_of(rgb, camera)
    if before is None or before.texture.grey.shape != texture.grey.shape:
        return Measurement(texture)
    tracks = track(before.texture, texture, before.sketch, guess)
    motion = find_motion(tracks, before.sketch, guess, driven_m)
    points = None if motion is None else triangulate(tracks, motion)
    return Measurement(texture, before, motion, points)
