"""Gives ranges to the boxes of a user's own detector."""

import math
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from uq_perception.core.depth_field import ErrorBudget
from uq_perception.core.faults import Fault
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.maps import Maps, each, thinned, thinning_step
from uq_perception.geometry.box import Box, rectified_box
from uq_perception.geometry.camera import Camera, Size, resized
from uq_perception.geometry.images import image_size
from uq_perception.geometry.projection import MAX_SKEW_S
from uq_perception.geometry.rectify import Lens
from uq_perception.io.messages.header import stamp_ns
from uq_perception.objects import ranging
from uq_perception.objects.box3d import box3d_of
from uq_perception.objects.ranging import range_in
from uq_perception.pipeline.result import Result
from uq_perception.ros.object_messages import detection
from uq_perception.ros.optional import messages_of

KEPT_MESSAGES, KEPT_FRAMES, KEPT_PIXELS = 60, 10, 150_000
MAX_BOXES = 300


class _Seen(NamedTuple):
    header: Any
    maps: Maps  # thinned
    camera: Camera  # of those maps
    lens: Lens
    input_size: Size
    trusted: bool
    error: ErrorBudget


class DetectionRanger:
    """Answers each Detection2DArray once the frame of its stamp is served, whichever came first."""

    def __init__(self, publisher: Any, fault: Callable[[Fault, str], None]) -> None:
        self._publisher = publisher
        self._fault = fault
        self._lock = threading.Lock()
        self._waiting: deque[Any] = deque(maxlen=KEPT_MESSAGES)
        self._frames: deque[_Seen] = deque(maxlen=KEPT_FRAMES)
        self._heard = False
        self._missed = 0  # frames in a row before which boxes came, and none was answered

    @property
    def needs(self) -> tuple[str, ...]:
        return ranging.NEEDS if self._publisher.get_subscription_count() else ()

    def put_boxes(self, message: Any) -> None:
        if len(message.detections) > MAX_BOXES:
            self._fault(
                Fault.DETECTIONS_UNUSABLE,
                f"{len(message.detections)} boxes are over the limit of {MAX_BOXES}",
            )
        elif self.needs:
            with self._lock:
                self._waiting.append(message)
                self._heard = True
                self._answer()

    def put_frame(self, header: Any, result: Result) -> None:
        wanted = {name: getattr(result.maps, name) for name in self.needs}
        if not wanted or any(values is None for values in wanted.values()):
            return
        maps = each(thinned(Maps(**wanted), thinning_step(result.size, KEPT_PIXELS)), np.copy)
        view = result.view
        camera = resized(view.camera, view.size, image_size(maps.depth))
        seen = _Seen(header, maps, camera, view.lens, view.size, result.trusted, result.depth.error)
        with self._lock:
            if self._frames and stamp_ns(seen) < stamp_ns(self._frames[-1]):
                self._frames.clear()
            self._frames.append(seen)
            self._answer()
            self._missed += self._heard
            heard, self._heard = self._heard, False
            if heard and self._missed > KEPT_FRAMES:
                self._fault(
                    Fault.DETECTIONS_UNUSABLE,
                    f"none is stamped within {MAX_SKEW_S} s of a recent frame",
                )

    def _answer(self) -> None:
        for _ in range(len(self._waiting) if self._frames else 0):
            message = self._waiting.popleft()
            if stamp_ns(message) > stamp_ns(self._frames[-1]):  # a nearer frame may yet come
                self._waiting.append(message)
                continue
            gaps_s = [abs(stamp_ns(seen) - stamp_ns(message)) / NS_PER_S for seen in self._frames]
            if min(gaps_s) <= MAX_SKEW_S:
                self._missed = 0
                self._publisher.publish(_ranged(message, self._frames[gaps_s.index(min(gaps_s))]))


def _ranged(message: Any, seen: _Seen) -> Any:
    """A box that has no range, as it lies in the sky or outside the picture, is left out."""
    vision = messages_of("vision_msgs")
    answer = vision.Detection3DArray()
    answer.header.stamp, answer.header.frame_id = message.header.stamp, seen.header.frame_id
    for given in message.detections:
        if not (box := rectified_box(_upright(given.bbox), seen.lens, seen.input_size)):
            continue
        box = box.resized(seen.input_size, image_size(seen.maps.depth))
        if math.isfinite((ranged := range_in(seen.maps, seen.error, box)).range_m):
            ranged = ranged if seen.trusted else ranged.untrusted()
            solid = box3d_of(box, ranged, seen.camera, seen.lens)
            hypotheses = [one.hypothesis for one in given.results] or [vision.ObjectHypothesis()]
            answer.detections.append(detection(answer.header, given.id, hypotheses, solid))
    return answer


def _upright(box: Any) -> Box:
    """Returns the box around a BoundingBox2D, which may be turned."""
    theta = box.center.theta if math.isfinite(box.center.theta) else 0.0
    cos, sin = abs(math.cos(theta)), abs(math.sin(theta))
    size = cos * box.size_x + sin * box.size_y, sin * box.size_x + cos * box.size_y
    return Box.around(box.center.position.x, box.center.position.y, *size)
