"""A user's bag as frames with depth truth, from its LiDAR or its depth images."""

import logging
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from uq_perception.data.bags.camera import BagCamera
from uq_perception.data.bags.reader import Bag, Record
from uq_perception.data.bags.topics import CLOUD
from uq_perception.data.bags.transforms import BagTransforms
from uq_perception.data.sample import Sample, Scan, Source, evenly
from uq_perception.errors import PerceptionError
from uq_perception.geometry.projection import MAX_SKEW_S
from uq_perception.messages.camera_info import CameraInfo
from uq_perception.messages.cloud import cloud_xyz
from uq_perception.messages.header import cdr_stamp_ns, frame_id, stamp_ns
from uq_perception.messages.image import image_depth_m
from uq_perception.perception.frame import NS_PER_S

log = logging.getLogger(__name__)


def nearest_pairs(images_ns: np.ndarray, truths_ns: np.ndarray) -> list[tuple[int, int]]:
    """Pairs, by number, each image and truth that are one another's nearest, and near enough."""

    def nearest(these_ns: np.ndarray, among_ns: np.ndarray) -> np.ndarray:
        order = np.argsort(among_ns, kind="stable")
        ordered_ns = among_ns[order]
        return order[np.searchsorted(ordered_ns[:-1] + np.diff(ordered_ns) // 2, these_ns)]

    truths = nearest(images_ns, truths_ns)
    mutual = nearest(truths_ns, images_ns)[truths] == np.arange(len(images_ns))
    close = np.abs(truths_ns[truths] - images_ns) <= MAX_SKEW_S * NS_PER_S
    return [(int(image), int(truths[image])) for image in np.flatnonzero(mutual & close)]


class _Truth:
    """Adds one topic's messages to samples."""

    def __init__(self, bag: Bag, topic: str) -> None:
        self._transforms = BagTransforms(bag)
        self._cloud = bag.kinds[topic] == CLOUD
        self._info_topic = posixpath.join(posixpath.dirname(topic), "camera_info")
        first = next(bag.records([self._info_topic]), None)
        self._info = CameraInfo.from_message(first.message()) if first else None

    def add(self, sample: Sample, image: Any, truth: Any) -> Sample:
        frames = [frame_id(image), frame_id(truth)]
        if self._cloud:
            xyz_m = cloud_xyz(truth)
        else:
            depth_m = image_depth_m(truth)
            if frames[0] == frames[1] and depth_m.shape == sample.rgb.shape[:2]:
                return replace(sample, depth_m=depth_m)
            xyz_m = self._lifted(depth_m)
        try:
            transform = self._transforms.between(
                frames[0], stamp_ns(image), frames[1], stamp_ns(truth)
            )
        except PerceptionError as error:
            raise PerceptionError(f"{error}; or do without, by --truth-topic none") from None
        return replace(sample, scan=Scan(np.pad(xyz_m, ((0, 0), (0, 1))), transform))

    def _lifted(self, depth_m: np.ndarray) -> np.ndarray:
        if self._info is None:
            raise PerceptionError(
                f"the depth images are not on the camera's grid, and there is no {self._info_topic}"
            )
        camera = self._info.lens((depth_m.shape[1], depth_m.shape[0]), rectified=True).pinhole
        rows, columns = np.nonzero(depth_m)
        rays = [
            (columns - camera.cx) / camera.fx,
            (rows - camera.cy) / camera.fy,
            np.ones(len(rows)),
        ]
        return (np.array(rays) * depth_m[rows, columns]).T.astype(np.float32)


def _paired(bag: Bag, image_topic: str, topic: str) -> list[tuple[int, int]]:
    stamps_ns: dict[str, list[int]] = {image_topic: [], topic: []}
    for record in bag.records(stamps_ns):
        stamps_ns[record.topic].append(cdr_stamp_ns(record.cdr))
    images_ns, truths_ns = (np.array(stamps) for stamps in stamps_ns.values())
    for name, stamps in stamps_ns.items():
        if len(stamps) > 1 and len(set(stamps)) == 1:
            raise PerceptionError(f"the stamps on {name} do not advance, so it cannot be paired")
    if not (pairs := nearest_pairs(images_ns, truths_ns)):
        offset_s = (truths_ns[0] - images_ns[0]) / NS_PER_S
        raise PerceptionError(
            f"nothing on {topic} is stamped within {MAX_SKEW_S} s of an image: its first stamp is "
            f"{offset_s:+.2f} s from the camera's. Put both sensors on one clock"
        )
    log.info("truth from %s: %d of %d images have it", topic, len(pairs), len(images_ns))
    return pairs


def with_sensor_truth(bag: Bag, camera: BagCamera, topic: str, most: int | None) -> Source:
    """Gives at most `most` frames with truth from `topic`. Only a few are in memory at a time."""
    truth = _Truth(bag, topic)
    pairs = _paired(bag, camera.topic, topic)
    pairs = [pairs[number] for number in evenly(len(pairs), most or len(pairs))]
    path = bag.path

    def read() -> Iterator[Sample]:
        places = {
            key: place
            for place, (image, other) in enumerate(pairs)
            for key in ((camera.topic, image), (topic, other))
        }
        counts = dict.fromkeys((camera.topic, topic), -1)
        waiting: dict[int, dict[str, Record]] = {}
        with Bag(path) as bag:
            for record in bag.records(counts):
                counts[record.topic] += 1
                if (place := places.get((record.topic, counts[record.topic]))) is None:
                    continue
                waiting.setdefault(place, {})[record.topic] = record
                if len(waiting[place]) == len(counts):
                    both = waiting.pop(place)
                    image = both[camera.topic].message()
                    if sample := camera.sample(image, both[camera.topic].time_ns):
                        yield truth.add(sample, image, both[topic].message())

    return Source(camera.name, len(pairs), read)
