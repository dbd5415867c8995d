"""The error and the coverage of our own depth, live, against a LiDAR."""

import math
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.clock import Clock

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.maps import bounds_m
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.geometry.poses import transformed
from uq_perception.geometry.projection import MAX_SKEW_S, visible
from uq_perception.io.messages.cloud import cloud_xyz
from uq_perception.io.messages.header import frame_id
from uq_perception.pipeline.result import Result
from uq_perception.ros.inputs.transforms import Transforms
from uq_perception.ros.outputs.pairing import Pairing, ServedFrame

NEEDS = ("depth", "uncertainty")
KEPT_SCANS = 20
SILENCE_S = 5.0
# These decide `calibrated` and `trusted`. They were chosen, not fitted.
WINDOW = 30  # scans
MIN_SCANS = 5
MIN_POINTS = 100
SLACK = 0.1  # sound intervals stray this far from their promise, from street to street
MIN_HELD_SHARE = 0.55  # of their promise, under which the last MIN_SCANS contradict the depth


class LidarCheck:
    """Scores depth against scans. `put` is for the executor, and `judge` for one other thread."""

    def __init__(self, tf: Transforms, clock: Clock) -> None:
        self._tf = tf
        self._clock = clock
        self._pairing = Pairing(NEEDS, KEPT_SCANS)
        self._scores: deque[tuple[float, ...]] = deque(maxlen=WINDOW)
        self._heard_s = self._scored_s = -math.inf

    @property
    def needs(self) -> tuple[str, ...]:
        return NEEDS if abs(self._now_s() - self._heard_s) < SILENCE_S else ()

    @property
    def objection(self) -> Faults:
        """The fault of the next frame, if the latest scans contradict the depth."""
        recent = list(self._scores)[-MIN_SCANS:]
        if len(recent) < MIN_SCANS or not self.needs:
            return NO_FAULTS
        coverage, _, promise = np.median(recent, axis=0).tolist()
        cause = f"the last {MIN_SCANS} scans contradict the depth, with {coverage:.0%} in bounds"
        return Fault.LIDAR_MISMATCH.because(cause if coverage < MIN_HELD_SHARE * promise else None)

    def put(self, cloud: Any) -> None:
        if not self.needs:
            self._scored_s = self._now_s()
        self._heard_s = self._now_s()
        self._pairing.waiting.append(cloud)

    def judge(self, header: Any, result: Result) -> tuple[Result, dict[str, object]]:
        """Returns the result with the verdict of the recent scans, and their figures."""
        if not self.needs:
            self._scores.clear()
            return result, {}
        self._pairing.keep(header, result)
        faults = NO_FAULTS
        for cloud, frame in self._pairing.pairs():
            try:
                self._score(cloud, frame)
            except Exception as error:  # a check must never cost a frame
                faults = Fault.LIDAR_UNUSABLE.because(str(error))
        if self._now_s() - self._scored_s > SILENCE_S:
            self._scores.clear()
            cause = f"no scan is stamped within {MAX_SKEW_S} s of a frame and has points in view"
            faults = faults or Fault.LIDAR_UNUSABLE.because(cause)
        if not self._scores:
            return result.with_faults(faults), {}
        coverage, abs_rel, promise = np.mean(self._scores, axis=0).tolist()
        agrees = coverage >= promise - SLACK if len(self._scores) >= MIN_SCANS else None
        if agrees is False:
            faults += Fault.LOW_COVERAGE.because(
                f"the {promise:.0%} interval holds {coverage:.0%} of the LiDAR's returns; "
                "check the calibration and TF, or `fit` a model to this camera"
            )
        figures = {"lidar_coverage": round(coverage, 3), "lidar_abs_rel": round(abs_rel, 3)}
        result = replace(result.with_faults(faults), lidar_agrees=agrees)
        return result, figures | {"lidar_scans": len(self._scores)}

    def _now_s(self) -> float:
        return int(self._clock.now().nanoseconds) / NS_PER_S

    def _score(self, cloud: Any, frame: ServedFrame) -> None:
        rectified_from_camera = np.eye(4)
        rectified_from_camera[:3, :3] = frame.lens.rotation_matrix
        pose = rectified_from_camera @ self._tf.lookup(frame_id(frame), frame_id(cloud))
        u, v, truth_m = visible(transformed(cloud_xyz(cloud), pose), frame.camera, frame.size).T
        height, width = frame.maps.depth.shape  # thinning may leave out the last, partial block
        rows = np.minimum(v.astype(int) // frame.step, height - 1)
        columns = np.minimum(u.astype(int) // frame.step, width - 1)
        # A return in our sky is scored, as a miss.
        scored = (truth_m <= MAX_DEPTH_M) & ~np.isnan(frame.maps.depth[rows, columns])
        if scored.sum() >= MIN_POINTS:
            pixels = rows[None, scored], columns[None, scored]
            truth_m = truth_m[scored]
            depth_m = frame.maps.depth[pixels]
            lower_m, upper_m = bounds_m(depth_m, frame.maps.uncertainty[pixels], frame.sigmas)
            inside = (lower_m <= truth_m) & (truth_m <= upper_m)
            error = np.abs(depth_m.clip(max=MAX_DEPTH_M) / truth_m - 1)
            self._scores.append((float(inside.mean()), float(error.mean()), frame.confidence))
            self._scored_s = self._now_s()
