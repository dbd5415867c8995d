"""The error and the coverage of our own depth, live, against a LiDAR."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from uq_perception.messages.cloud import cloud_xyz
from uq_perception.messages.header import NS_PER_S, stamp_ns
from uq_perception.ros.outputs import Result
from uq_perception.runtime.camera import Camera
from uq_perception.runtime.clouds import MAX_DEPTH_M
from uq_perception.runtime.graph import Size
from uq_perception.runtime.lidar import MAX_SKEW_S, transformed, visible

NEEDS = ("depth", "lower", "upper")
KEPT_SCANS, KEPT_FRAMES, KEPT_PIXELS = 20, 10, 150_000
WINDOW, LEAST_SCANS, LEAST_POINTS = 30, 5, 100
SLACK = 0.1  # sound intervals stray this far from their promise, from street to street
SILENCE_S = 5.0


class _Seen(NamedTuple):
    stamp_ns: int
    frame: str
    camera: Camera
    rotation: tuple[float, ...]
    size: Size
    step: int
    maps_m: np.ndarray  # 3 x h x w: depth, lower and upper at every `step`th pixel
    confidence: float


class LidarCheck:
    """`put` is for the executor, and `update` for one other thread.

    `lookup` gives the 4 x 4 transform to its first frame from its second.
    """

    def __init__(self, lookup: Callable[[str, str], np.ndarray]) -> None:
        self._lookup = lookup
        self._arrived: deque[Any] = deque(maxlen=KEPT_SCANS)
        self._waiting: deque[Any] = deque(maxlen=KEPT_SCANS)
        self._frames: deque[_Seen] = deque(maxlen=KEPT_FRAMES)
        self._scores: deque[tuple[float, ...]] = deque(maxlen=WINDOW)
        self._heard_s = self._scored_s = -math.inf

    @property
    def listening(self) -> bool:
        return time.monotonic() - self._heard_s < SILENCE_S

    def put(self, cloud: Any) -> None:
        if not self.listening:
            self._scored_s = time.monotonic()
        self._heard_s = time.monotonic()
        self._arrived.append(cloud)

    def update(self, image: Any, result: Result) -> tuple[dict[str, object], dict[str, str]]:
        """Score the scans that now have their frame. Gives the window's figures, and faults."""
        if not self.listening:
            self._scores.clear()
            return {}, {}
        self._keep(image, result)
        faults = {}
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
                faults["lidar unusable"] = str(error)
        if time.monotonic() - self._scored_s > SILENCE_S:
            self._scores.clear()
            cause = f"no scan is stamped within {MAX_SKEW_S} s of a frame and has points in view"
            faults.setdefault("lidar unusable", cause)
        if not self._scores:
            return {}, faults
        coverage, abs_rel, promise = np.mean(self._scores, axis=0).tolist()
        if len(self._scores) >= LEAST_SCANS and coverage < promise - SLACK:
            faults["low coverage"] = (
                f"the {promise:.0%} interval holds {coverage:.0%} of the LiDAR's returns; "
                "check the calibration and TF, or `fit` a model to this camera"
            )
        figures = {"lidar_coverage": round(coverage, 3), "lidar_abs_rel": round(abs_rel, 3)}
        return {**figures, "lidar_scans": len(self._scores)}, faults

    def _keep(self, image: Any, result: Result) -> None:
        maps_m = (result.prediction.depth, *result.bounds_m)
        if any(values is None for values in maps_m):  # estimated before the first scan came
            return
        step = math.ceil(math.sqrt(math.prod(result.size) / KEPT_PIXELS))
        kept = np.array([values[::step, ::step] for values in maps_m])
        geometry = image.header.frame_id.lstrip("/"), result.camera, result.rotation, result.size
        self._frames.append(_Seen(stamp_ns(image), *geometry, step, kept, result.confidence))

    def _score(self, cloud: Any) -> None:
        def skew_s(seen: _Seen) -> float:
            return abs(seen.stamp_ns - stamp_ns(cloud)) / NS_PER_S

        seen = min(reversed(self._frames), key=skew_s, default=None)
        if seen is None or skew_s(seen) > MAX_SKEW_S:
            return
        transform, frame = np.eye(4), cloud.header.frame_id.lstrip("/")
        transform[:3, :3] = np.reshape(seen.rotation, (3, 3))
        if frame != seen.frame:
            transform = transform @ self._lookup(seen.frame, frame)
        u, v, truth_m = visible(transformed(cloud_xyz(cloud), transform), seen.camera, seen.size).T
        found_m = seen.maps_m[:, v.astype(int) // seen.step, u.astype(int) // seen.step]
        scored = (truth_m <= MAX_DEPTH_M) & ~np.isnan(found_m[0])  # a return in our sky is a miss
        if scored.sum() >= LEAST_POINTS:
            truth_m, (depth_m, lower_m, upper_m) = truth_m[scored], found_m[:, scored]
            inside = (lower_m <= truth_m) & (truth_m <= upper_m)
            error = np.abs(depth_m.clip(max=MAX_DEPTH_M) / truth_m - 1)
            self._scores.append((float(inside.mean()), float(error.mean()), seen.confidence))
            self._scored_s = time.monotonic()
