"""The camera in a bag: its images, and the camera_info and the speed that go with each."""

import array
import bisect
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from uq_perception.core.faults import DroppedFrameError, Fault
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.speeds import SpeedLog
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size, mounted
from uq_perception.geometry.images import image_size
from uq_perception.geometry.planar_pose import PlanarPose
from uq_perception.io.bags.camera_frame import CameraFrame
from uq_perception.io.bags.pictures import Picture, around, walk
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.topics import Topics, image_topic, info_topic, odometry_topic
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.messages.camera_info import CameraInfo, camera_info_of
from uq_perception.io.messages.header import cdr_stamp_ns, frame_id, stamp_ns
from uq_perception.io.messages.image import image_array
from uq_perception.io.messages.odometry import SpeedReader
from uq_perception.io.recording import WHOLE, Loaded, Recording, Span, attempt
from uq_perception.io.sample import Sample
from uq_perception.pipeline.checks.history import DRIVER_BUFFERS

OTHER_CLOCK_S = 60  # stamps this far apart are taken to be of different clocks
MARGIN_NS = 2 * NS_PER_S  # by which what belongs to a frame may be recorded before or after it
NO_STAMP = -1

log = logging.getLogger(__name__)


class PlaybackClock:
    """The receive time of a bag's frames: their stamps, or the recorder's if those are stuck."""

    def __init__(self) -> None:
        self._stamps_ns: deque[int] = deque(maxlen=DRIVER_BUFFERS)
        self._offset_ns = 0

    def tick(self, stamp_ns: int, recorded_ns: int) -> int:
        if stamp_ns not in self._stamps_ns:
            self._stamps_ns.append(stamp_ns)
            self._offset_ns = stamp_ns - recorded_ns
        return recorded_ns + self._offset_ns


class BagCamera:
    """One camera of a bag, to the end of `span`. Its mount is read from TF at the first image."""

    def __init__(self, bag: Bag, flags: CameraFlags, topics: Topics, span: Span = WHOLE) -> None:
        self.topic = image_topic(bag, topics.image)
        self.info_topic = info_topic(bag, topics.info, self.topic)
        self.odometry_topic = odometry_topic(bag, topics.odometry)
        self.name = bag.path.resolve().stem
        self.path = bag.path
        self._flags = flags.for_topic(self.topic)
        self._by_stamp: dict[int, CameraInfo] = {}
        self._changes: list[tuple[int, CameraInfo]] = []
        self._index(bag, span)
        declared = max(bag.declared[self.topic], bag.counts[self.topic])
        self.lost = declared - len(self.recorded_ns) if span == WHOLE else 0
        self.has_intrinsics = bool(self._changes) or flags.has_intrinsics
        self.mount = flags.mount
        self.place: PlanarPose | None = None
        if flags.base_frame:
            mount, self.place = self.frame(bag).mount(flags.base_frame)
            self.mount = flags.mount.with_defaults(mount)

    def _index(self, bag: Bag, span: Span) -> None:
        """Notes each image's times, and keeps the camera_infos and the speeds."""
        recorded_ns = array.array("q")
        stamps_ns = array.array("q")
        speeds = []
        speed_reader = SpeedReader()
        infos = None if self._flags.has_intrinsics else self.info_topic
        for record in bag.records([t for t in (self.topic, infos, self.odometry_topic) if t]):
            past = recorded_ns and record.time_ns - recorded_ns[0] > span.stop_ns + MARGIN_NS
            if past and (self._changes or not infos):
                break
            if record.topic == self.topic:
                recorded_ns.append(record.time_ns)
                stamps_ns.append(cdr_stamp_ns(record.cdr) if record.has_stamp else NO_STAMP)
            elif (message := bag.decoded(record)) is None:
                continue
            elif record.topic != infos:
                speeds.append(speed_reader.read(message))
            elif not (info := CameraInfo.from_message(message)).is_blank:
                if not self._changes or info != self._changes[-1][1]:
                    self._changes.append((record.time_ns, info))
                self._by_stamp[stamp_ns(message)] = self._changes[-1][1]
        if not recorded_ns:
            raise PerceptionError(f"no message on {self.topic} of {bag.path} is whole")
        if len(self._changes) == 1:
            self._by_stamp.clear()
        self.recorded_ns = np.array(recorded_ns)
        self.stamps_ns = np.array(stamps_ns)
        self.times_ns = self.recorded_ns - self.recorded_ns.min()
        self.speeds = SpeedLog(speeds)
        if speeds and abs(offset_s := (speeds[0][0] - stamps_ns[0]) / NS_PER_S) > OTHER_CLOCK_S:
            text = "the stamps on %s start %+.0f s from the camera's"
            log.warning(text, self.odometry_topic, offset_s)

    def frame(self, bag: Bag) -> CameraFrame:
        info = self._flags.info or next((info for _, info in self._changes), None)
        return CameraFrame(bag, self.topic, self.info_topic, info.baseline_m if info else 0.0)

    def info(self, picture: Picture, size: Size) -> CameraInfo | None:
        """Finds the flags' camera_info, that of the same stamp, or the latest of this size."""
        if not self._changes:
            lens = None if self._flags.info else self._flags.lens(size)
            return camera_info_of(lens.source, size) if lens else self._flags.info
        if stamp_ns(picture.message) in self._by_stamp:
            return self._by_stamp[stamp_ns(picture.message)]
        changes = [entry for entry in self._changes if entry[1].image_size == size] or self._changes
        before = bisect.bisect(changes, picture.time_ns, key=lambda entry: entry[0])
        return changes[max(0, before - 1)][1]

    def sample(self, picture: Picture) -> Sample:
        if isinstance(rgb := picture.rgb, PerceptionError):
            raise rgb
        stamp = stamp_ns(picture.message)
        size = image_size(rgb)
        try:
            info = self.info(picture, size)
            lens = info.lens(size, rectified=not self._flags.raw) if info else None
        except PerceptionError as error:
            raise DroppedFrameError(Fault.NO_INTRINSICS, f"{self.path}: {error}") from None
        return Sample(
            name=str(stamp),
            rgb=rgb,
            camera=mounted(lens.source, self.mount) if lens else None,
            drive=self.name,
            stamp_ns=stamp,
            lens=lens,
            frame_id=frame_id(picture.message),
            speed_m_s=self.speeds.at(stamp),
        )

    def recording(self, truth_topics: Mapping[str, str] = {}) -> Recording:
        """Gives every frame. `truth_topics` are by field of `Sample`, and precede their image."""
        fields = {topic: field for field, topic in truth_topics.items()}

        def load(numbers: Sequence[int]) -> Loaded:
            latest: dict[str, Any] = {}
            clock = PlaybackClock()

            def sample(picture: Picture) -> Sample:
                found = self.sample(picture)
                maps: dict[str, Any] = {}
                for topic, record in latest.items():
                    with suppress(PerceptionError):
                        if stamp_ns(message := record.message()) == found.stamp_ns:
                            maps[fields[topic]] = np.nan_to_num(image_array(message), posinf=0)
                received_ns = clock.tick(stamp_ns(picture.message), picture.time_ns)
                return replace(found, received_ns=received_ns, **maps)

            with Bag(self.path) as bag:
                margin_ns = MARGIN_NS if fields.keys() & bag.kinds else 0
                between_ns = around(self.recorded_ns, numbers, margin_ns)
                for item in walk(bag, self.topic, self.recorded_ns, numbers, fields, between_ns):
                    if isinstance(item, Picture):
                        yield item.number, attempt(sample, item)
                    elif item.topic in fields:
                        latest[item.topic] = item

        return Recording(self.name, self.times_ns, load, lost=self.lost)
