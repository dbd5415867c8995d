"""The camera in a bag: its images, and the camera_info that goes with each."""

import bisect
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from uq_perception.data.bag_reader import Bag
from uq_perception.data.bag_topics import Topics, image_topic, info_topic
from uq_perception.data.intrinsics import Intrinsics
from uq_perception.data.sample import Sample, Source
from uq_perception.errors import PerceptionError
from uq_perception.messages.camera_info import CameraInfo, camera_info_of
from uq_perception.messages.header import stamp_ns
from uq_perception.messages.image import image_array, image_rgb
from uq_perception.runtime.graph import Size

log = logging.getLogger(__name__)


class BagCamera:
    def __init__(self, bag: Bag, intrinsics: Intrinsics, topics: Topics) -> None:
        self.topic = image_topic(bag, topics.image)
        self.info_topic = info_topic(bag, topics.info, self.topic)
        self.name, self._path, self._count = (
            bag.path.resolve().stem,
            bag.path,
            bag.counts[self.topic],
        )
        self._intrinsics = intrinsics
        self._by_stamp: dict[int, CameraInfo] = {}
        self._changes: list[tuple[int, CameraInfo]] = []
        for record in bag.records([self.info_topic] if self.info_topic else []):
            message = record.message()
            info = CameraInfo.from_message(message)
            if any(info.k) or any(info.p):
                if not self._changes or info != self._changes[-1][1]:
                    self._changes.append((record.time_ns, info))
                self._by_stamp[stamp_ns(message)] = self._changes[-1][1]
        self.calibrated = bool(self._changes)

    def info(self, image: Any, time_ns: int, size: Size) -> CameraInfo | None:
        """That of the same stamp, or else the latest of this size, or else the command line's."""
        if not self._changes:
            camera = None if self._intrinsics.info else self._intrinsics.camera(size)
            return camera_info_of(camera, size) if camera else self._intrinsics.info
        if stamp_ns(image) in self._by_stamp:
            return self._by_stamp[stamp_ns(image)]
        changes = [entry for entry in self._changes if entry[1].image_size == size] or self._changes
        return changes[max(0, bisect.bisect(changes, time_ns, key=lambda entry: entry[0]) - 1)][1]

    def sample(self, image: Any, time_ns: int) -> Sample | None:
        """A bad frame is named and skipped."""
        stamp = stamp_ns(image)
        try:
            rgb = image_rgb(image)
        except PerceptionError as error:
            log.warning("skipping the frame stamped %d: %s", stamp, error)
            return None
        size = rgb.shape[1], rgb.shape[0]
        info = self.info(image, time_ns, size)
        lens = info.lens(size, rectified=not self._intrinsics.raw) if info else None
        return Sample(str(stamp), rgb, lens.source if lens else None, self.name, stamp, lens=lens)

    def samples(self, truth_topics: Mapping[str, str] = {}) -> Source:
        """Every frame. `truth_topics` are by field of `Sample`, and precede their image."""

        def read() -> Iterator[Sample]:
            truth: dict[str, tuple[int, np.ndarray]] = {}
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
                        yield replace(sample, **maps)

        return Source(self.name, self._count, read)
