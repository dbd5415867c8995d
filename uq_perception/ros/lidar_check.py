"""The error and the coverage of our own depth, live, against a LiDAR."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.frame import NS_PER_S
from uq_perception.geometry.camera import Camera, Size
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.geometry.poses import transformed
from uq_perception.geometry.projection import MAX_SKEW_S, visible
from uq_perception.io.messages.cloud import cloud_xyz
from uq_perception.io.messages.header import frame_id, stamp_ns
from uq_perception.pipeline.result import Result

NEEDS = ("depth", "uncertainty")
KEPT_SCANS, KEPT_FRAMES, KEPT_PIXELS = 20, 10, 150_000
WINDOW, MIN_SCANS, MIN_POINTS = 30, 5, 100
SLACK = 0.1  # sound intervals stray this far from their promise, from street to street
SILENCE_S = 5.0


class _Seen(NamedTuple):
    stamp_ns: int
    frame: str
    camera: Camera
    rotation: np.ndarray  # 3 x 3: the rectified camera's axes from those of `frame`
    size: Size
    step: int
    maps_m: np.ndarray  # 3 x h x w: depth, lower and upper at every `step`th pixel
    confidence: float


class LidarCheck:
    """Scores depth against scans. `put` is for the executor, and `update` for one other thread.

    `lookup` gives the 4 x 4 transform to its first frame from its second, and `clock` the node's
    time in seconds.
    """

    def __init__(
        self, lookup: Callable[[str, str], np.ndarray], clock: Callable[[], float]
    ) -> None:
        self._lookup = lookup
        self._clock = clock
        self._arrived: deque[Any] = deque(maxlen=KEPT_SCANS)
        self._waiting: deque[Any] = deque(maxlen=KEPT_SCANS)
        self._frames: deque[_Seen] = deque(maxlen=KEPT_FRAMES)
        self._scores: deque[tuple[float, ...]] = deque(maxlen=WINDOW)
        self._heard_s = self._scored_s = -math.inf

    @property
    def listening(self) -> bool:
        return abs(self._clock() - self._heard_s) < SILENCE_S

    @property
    def intervals_hold(self) -> bool | None:
        """Whether the recent scans bear the intervals out; None until there are enough of them."""
        if len(self._scores) < MIN_SCANS:
            return None
        coverage, _, promise = np.mean(self._scores, axis=0).tolist()
        return bool(coverage >= promise - SLACK)

    def put(self, cloud: Any) -> None:
        if not self.listening:
            self._scored_s = self._clock()
        self._heard_s = self._clock()
        self._arrived.append(cloud)

    def update(self, image: Any, result: Result) -> tuple[dict[str, object], Faults]:
        """Scores the scans that now have their frame. Returns the window's figures, and faults."""
        if not self.listening:
            self._scores.clear()
            return {}, NO_FAULTS
        self._keep(image, result)
        faults = NO_FAULTS
        while self._arrived:
            self._waiting.append(self._arrived.popleft())
        for _ in range(len(self._waiting)):
            cloud = self._waiting.popleft()
            if stamp_ns(cloud) > stamp_ns(image):  # a nearer frame may yet come
                self._waiting.append(cloud)
                continue
            try:
                self._score(cloud)
            except Exception as error:  # a check must never cost a frame
                faults = Fault.LIDAR_UNUSABLE.because(str(error))
        if self._clock() - self._scored_s > SILENCE_S:
            self._scores.clear()
            cause = f"no scan is stamped within {MAX_SKEW_S} s of a frame and has points in view"
            faults = faults or Fault.LIDAR_UNUSABLE.because(cause)
        if not self._scores:
            return {}, faults
        coverage, abs_rel, promise = np.mean(self._scores, axis=0).tolist()
        if self.intervals_hold is False:
            faults += Fault.LOW_COVERAGE.because(
                f"the {promise:.0%} interval holds {coverage:.0%} of the LiDAR's returns; "
                "check the calibration and TF, or `fit` a model to this camera"
            )
        figures = {"lidar_coverage": round(coverage, 3), "lidar_abs_rel": round(abs_rel, 3)}
        return {**figures, "lidar_scans": len(self._scores)}, faults

    def _keep(self, image: Any, result: Result) -> None:
        if result.prediction.uncertainty is None or result.prediction.depth is None:
            return  # it was estimated before the first scan came
        maps_m = (result.prediction.depth, result.lower_m, result.upper_m)
        step = math.ceil(math.sqrt(math.prod(result.size) / KEPT_PIXELS))
        kept = np.array([values[::step, ::step] for values in maps_m])
        seen = _Seen(
            stamp_ns=stamp_ns(image),
            frame=frame_id(image),
            camera=result.camera,
            rotation=result.view.lens.rotation_matrix,
            size=result.size,
            step=step,
            maps_m=kept,
            confidence=result.settings.confidence,
        )
        self._frames.append(seen)

    def _score(self, cloud: Any) -> None:
        def skew_s(seen: _Seen) -> float:
            return abs(seen.stamp_ns - stamp_ns(cloud)) / NS_PER_S

        seen = min(reversed(self._frames), key=skew_s, default=None)
        if seen is None or skew_s(seen) > MAX_SKEW_S:
            return
        frame = frame_id(cloud)
        transform = np.eye(4)
        transform[:3, :3] = seen.rotation
        if frame != seen.frame:
            transform = transform @ self._lookup(seen.frame, frame)
        u, v, truth_m = visible(transformed(cloud_xyz(cloud), transform), seen.camera, seen.size).T
        found_m = seen.maps_m[:, v.astype(int) // seen.step, u.astype(int) // seen.step]
        scored = (truth_m <= MAX_DEPTH_M) & ~np.isnan(found_m[0])  # a return in our sky is a miss
        if scored.sum() >= MIN_POINTS:
            truth_m, (depth_m, lower_m, upper_m) = truth_m[scored], found_m[:, scored]
            inside = (lower_m <= truth_m) & (truth_m <= upper_m)
            error = np.abs(depth_m.clip(max=MAX_DEPTH_M) / truth_m - 1)
            self._scores.append((float(inside.mean()), float(error.mean()), seen.confidence))
            self._scored_s = self._clock()
