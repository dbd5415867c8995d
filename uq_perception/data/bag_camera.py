"""The camera in a bag: its images, and the camera_info that goes with each."""

import bisect
import logging
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uq_perception.data.bag_reader import Bag
from uq_perception.data.bag_writer import IMAGE, INFO, TRUTH_TOPICS
from uq_perception.data.intrinsics import Intrinsics
from uq_perception.data.sample import Sample, Source
from uq_perception.errors import PerceptionError
from uq_perception.messages.camera_info import CameraInfo, camera_info_of
from uq_perception.messages.header import stamp_ns
from uq_perception.messages.image import COLOUR_ENCODINGS, image_array, image_rgb
from uq_perception.runtime.graph import Size

COMPRESSED = "sensor_msgs/msg/CompressedImage"
OWN_TOPICS = ("/ground_truth/", "/uq_perception/")

log = logging.getLogger(__name__)


class BagCamera:
    def __init__(self, bag: Bag, intrinsics: Intrinsics, image_topic: str | None = None) -> None:
        self.topic = _image_topic(bag, image_topic)
        self.info_topic = _info_topic(bag, self.topic)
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


def _image_topic(bag: Bag, asked: str | None) -> str:
    images = sorted(topic for topic, kind in bag.kinds.items() if kind in (IMAGE, COMPRESSED))
    if asked:
        if (topic := "/" + asked.lstrip("/")) in images:
            return topic
        raise PerceptionError(f"{bag.path} has no images on {asked}; it has {', '.join(images)}")
    cameras = [
        topic
        for topic in images
        if not topic.startswith(OWN_TOPICS)
        and not (topic.endswith("/compressed") and posixpath.dirname(topic) in images)
        and _is_colour(next(bag.records([topic])).message())
    ]
    if not cameras:
        raise PerceptionError(f"{bag.path} has no camera images")
    if len(cameras) > 1:
        raise PerceptionError(
            f"{bag.path} has several cameras; choose with --image-topic: {', '.join(cameras)}"
        )
    return cameras[0]


def _is_colour(image: Any) -> bool:
    if hasattr(image, "format"):
        return "compressedDepth" not in image.format
    return image.encoding in COLOUR_ENCODINGS or not image.encoding


def _info_topic(bag: Bag, image_topic: str) -> str | None:
    """The image's sibling, or the bag's only one if the bag has only this image."""
    sibling = posixpath.join(
        posixpath.dirname(image_topic.removesuffix("/compressed")), "camera_info"
    )
    infos = [topic for topic, kind in bag.kinds.items() if kind == INFO]
    images = [kind for kind in bag.kinds.values() if kind in (IMAGE, COMPRESSED)]
    return sibling if sibling in infos else infos[0] if len(infos) == len(images) == 1 else None


def open_bag_samples(path: Path, intrinsics: Intrinsics, image_topic: str | None) -> Source:
    """Its frames, with any truth that `to-bag` wrote. Bad frames are named and skipped."""
    with Bag(path) as bag:
        camera = BagCamera(bag, intrinsics, image_topic)
        name, count = bag.path.resolve().stem, bag.counts[camera.topic]

    def read() -> Iterator[Sample]:
        truth: dict[str, tuple[int, np.ndarray]] = {}  # each is written just before its image
        with Bag(path) as bag:
            for record in bag.records([camera.topic, *TRUTH_TOPICS.values()]):
                message = record.message()
                stamp = stamp_ns(message)
                if record.topic != camera.topic:
                    truth[record.topic] = stamp, image_array(message)
                    continue
                try:
                    rgb = image_rgb(message)
                except PerceptionError as error:
                    log.warning("skipping the frame stamped %d: %s", stamp, error)
                    continue
                size = rgb.shape[1], rgb.shape[0]
                info = camera.info(message, record.time_ns, size)
                lens = info.lens(size, rectified=not intrinsics.raw) if info else None
                sample = Sample(str(stamp), rgb, lens.source if lens else None, name, stamp)
                found = {f: truth[t] for f, t in TRUTH_TOPICS.items() if t in truth}
                maps: dict[str, Any] = {
                    field: np.nan_to_num(values, posinf=0)
                    for field, (then, values) in found.items()
                    if then == stamp
                }
                yield replace(sample, **maps)

    return Source(name, count, read)
