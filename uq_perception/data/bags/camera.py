"""The camera in a bag: its images, and the camera_info and the speed that go with each."""

import bisect
import logging
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from uq_perception.data.bags.reader import Bag
from uq_perception.data.bags.topics import Topics, image_topic, info_topic, odometry_topic
from uq_perception.data.bags.transforms import BagTransforms
from uq_perception.data.camera_flags import CameraFlags
from uq_perception.data.sample import Sample, Source
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import Mount, mount_from_pose
from uq_perception.geometry.place import Place, place_from_pose
from uq_perception.messages.camera_info import CameraInfo, camera_info_of
from uq_perception.messages.header import cdr_stamp_ns, frame_id, stamp_ns
from uq_perception.messages.image import image_array, image_rgb
from uq_perception.messages.odometry import speed_m_s
from uq_perception.perception.camera_checks import DRIVER_BUFFERS
from uq_perception.perception.frame import NS_PER_S
from uq_perception.perception.speeds import SpeedLog

OTHER_CLOCK_S = 60

log = logging.getLogger(__name__)


class PlaybackClock:
    """Tells the time at which a bag's frame counts as received: its stamp, unless that is stuck."""

    def __init__(self) -> None:
        self._stamps_ns: deque[int] = deque(maxlen=DRIVER_BUFFERS)
        self._offset_ns = 0

    def tick(self, stamp_ns: int, recorded_ns: int) -> int:
        if stamp_ns not in self._stamps_ns:
            self._stamps_ns.append(stamp_ns)
            self._offset_ns = stamp_ns - recorded_ns
        return recorded_ns + self._offset_ns


class BagCamera:
    """One camera of a bag. Its mount is read from TF once, at the first image."""

    def __init__(self, bag: Bag, flags: CameraFlags, topics: Topics) -> None:
        self.topic = image_topic(bag, topics.image)
        self.info_topic = info_topic(bag, topics.info, self.topic)
        self.name = bag.path.resolve().stem
        self.mount = flags.mount
        self.place: Place | None = None
        if flags.base_frame:
            mount, self.place = _mount_in_tf(bag, self.topic, flags.base_frame)
            self.mount = flags.mount.over(mount)
        self._path = bag.path
        self._count = bag.counts[self.topic]
        self._flags = flags
        self._by_stamp: dict[int, CameraInfo] = {}
        self._changes: list[tuple[int, CameraInfo]] = []
        for record in bag.records([self.info_topic] if self.info_topic else []):
            message = record.message()
            info = CameraInfo.from_message(message)
            if any(info.k) or any(info.p):
                if not self._changes or info != self._changes[-1][1]:
                    self._changes.append((record.time_ns, info))
                self._by_stamp[stamp_ns(message)] = self._changes[-1][1]
        self.has_intrinsics = bool(self._changes)
        self.odometry_topic = odometry_topic(bag, topics.odometry)
        self.speeds = _speeds(bag, self.odometry_topic, self.topic)

    def info(self, image: Any, time_ns: int, size: Size) -> CameraInfo | None:
        """Finds the camera_info of the same stamp, the latest of this size, or the flags'."""
        if not self._changes:
            lens = None if self._flags.info else self._flags.lens(size)
            return camera_info_of(lens.source, size) if lens else self._flags.info
        if stamp_ns(image) in self._by_stamp:
            return self._by_stamp[stamp_ns(image)]
        changes = [entry for entry in self._changes if entry[1].image_size == size] or self._changes
        return changes[max(0, bisect.bisect(changes, time_ns, key=lambda entry: entry[0]) - 1)][1]

    def sample(self, image: Any, time_ns: int) -> Sample | None:
        """Decodes an image message. A bad one is named in the log, and gives None."""
        stamp = stamp_ns(image)
        try:
            rgb = image_rgb(image)
        except PerceptionError as error:
            log.warning("skipping the frame stamped %d: %s", stamp, error)
            return None
        size = image_size(rgb)
        info = self.info(image, time_ns, size)
        lens = info.lens(size, rectified=not self._flags.raw) if info else None
        return Sample(
            name=str(stamp),
            rgb=rgb,
            camera=mounted(lens.source, self.mount) if lens else None,
            drive=self.name,
            stamp_ns=stamp,
            lens=lens,
            frame_id=frame_id(image),
            speed_m_s=self.speeds.at(stamp),
        )

    def samples(self, truth_topics: Mapping[str, str] = {}) -> Source:
        """Gives every frame. `truth_topics` are by field of `Sample`, and precede their image."""

        def read() -> Iterator[Sample]:
            truth: dict[str, tuple[int, np.ndarray]] = {}
            clock = PlaybackClock()
            with Bag(self._path) as bag:
                for record in bag.records([self.topic, *truth_topics.values()]):
                    message = record.message()
                    if record.topic != self.topic:
                        truth[record.topic] = stamp_ns(message), image_array(message)
                    elif sample := self.sample(message, record.time_ns):
                        found = {f: truth[t] for f, t in truth_topics.items() if t in truth}
                        maps: dict[str, Any] = {
                            field: np.nan_to_num(values, posinf=0)
                            for field, (then_ns, values) in found.items()
                            if then_ns == sample.stamp_ns
                        }
                        received_ns = clock.tick(stamp_ns(message), record.time_ns)
                        yield replace(sample, received_ns=received_ns, **maps)

        return Source(self.name, self._count, read)


def _speeds(bag: Bag, topic: str | None, image: str) -> SpeedLog:
    if topic is None:
        return SpeedLog()
    messages = (record.message() for record in bag.records([topic]))
    entries = [(stamp_ns(message), speed_m_s(message)) for message in messages]
    offset_s = (entries[0][0] - cdr_stamp_ns(next(bag.records([image])).cdr)) / NS_PER_S
    if abs(offset_s) > OTHER_CLOCK_S:
        log.warning("the stamps on %s start %+.0f s from the camera's", topic, offset_s)
    return SpeedLog(entries)


def _mount_in_tf(bag: Bag, topic: str, base_frame: str) -> tuple[Mount, Place]:
    image = next(bag.records([topic])).message()
    pose = BagTransforms(bag).between(base_frame, stamp_ns(image), frame_id(image), stamp_ns(image))
    return mount_from_pose(pose, frame_id(image), base_frame), place_from_pose(pose)
