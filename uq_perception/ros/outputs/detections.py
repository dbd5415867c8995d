"""Gives ranges to the boxes of a user's own detector."""

import math
import threading
from typing import Any

from uq_perception.core.faults import Fault
from uq_perception.geometry.box import Box, rectified_box
from uq_perception.geometry.camera import resized
from uq_perception.geometry.images import image_size
from uq_perception.geometry.projection import MAX_SKEW_S
from uq_perception.objects.box3d import box_of_picture, unrectified
from uq_perception.objects.ranging import NEEDS
from uq_perception.objects.sized import range_of_box
from uq_perception.pipeline.result import Result
from uq_perception.ros.diagnostics import Health
from uq_perception.ros.optional import vision
from uq_perception.ros.outputs.objects import detection
from uq_perception.ros.outputs.pairing import KEPT_FRAMES, Pairing, ServedFrame

KEPT_MESSAGES = 60
MAX_BOXES = 300


class DetectionRanger:
    """Answers each Detection2DArray once the frame of its stamp is served, whichever came first."""

    def __init__(self, publisher: Any, health: Health) -> None:
        self._publisher = publisher  # None without vision_msgs
        self._health = health
        self._lock = threading.Lock()
        self._pairing = Pairing(NEEDS, KEPT_MESSAGES)
        self._heard = False  # since the last frame
        self._missed = 0  # frames in a row before which boxes came, and none was answered

    @property
    def needs(self) -> tuple[str, ...]:
        return NEEDS if self._publisher and self._publisher.get_subscription_count() else ()

    def put_boxes(self, message: Any) -> None:
        if len(message.detections) > MAX_BOXES:
            cause = f"{len(message.detections)} boxes are over the limit of {MAX_BOXES}"
            self._health.note(Fault.DETECTIONS_UNUSABLE.because(cause))
        elif self.needs:
            with self._lock:
                self._pairing.waiting.append(message)
                self._heard = True
                self._answer()

    def put_frame(self, header: Any, result: Result) -> None:
        if not self.needs:
            return
        with self._lock:
            self._pairing.keep(header, result)
            self._answer()
            self._missed += self._heard
            if self._heard and self._missed > KEPT_FRAMES:
                cause = f"none is stamped within {MAX_SKEW_S} s of a recent frame"
                self._health.note(Fault.DETECTIONS_UNUSABLE.because(cause))
            self._heard = False

    def _answer(self) -> None:
        for message, frame in self._pairing.pairs():
            self._missed = 0
            self._publisher.publish(_ranged(message, frame))


def _ranged(message: Any, frame: ServedFrame) -> Any:
    """Returns a Detection3DArray, without the boxes that lie in the sky or outside the picture."""
    answer = vision.Detection3DArray()
    answer.header.stamp = message.header.stamp
    answer.header.frame_id = frame.header.frame_id
    size = image_size(frame.maps.depth)
    camera = resized(frame.camera, frame.size, size)
    for given in message.detections:
        if not (box := rectified_box(_upright(given.bbox), frame.lens, frame.input_size)):
            continue
        box = box.resized(frame.input_size, size)
        ranged = range_of_box(frame.maps, frame.error, frame.sized, box)
        if math.isfinite(ranged.range_m):
            ranged = ranged if frame.trusted else ranged.untrusted()
            box3d = unrectified(box_of_picture(box, ranged, camera), frame.lens)
            hypotheses = [one.hypothesis for one in given.results] or [vision.ObjectHypothesis()]
            answer.detections.append(detection(answer.header, given.id, hypotheses, box3d))
    return answer


def _upright(box: Any) -> Box:
    """Returns the box around a BoundingBox2D, which may be rotated."""
    theta = box.center.theta if math.isfinite(box.center.theta) else 0.0
    cos, sin = abs(math.cos(theta)), abs(math.sin(theta))
    size = cos * box.size_x + sin * box.size_y, sin * box.size_x + cos * box.size_y
    return Box.around(box.center.position.x, box.center.position.y, *size)
