"""A user's bag as frames with depth truth, from its LiDAR or its depth images."""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uq_perception.core.faults import DroppedFrameError, Fault
from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import pixel_rays
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import BODY_FROM_OPTICAL
from uq_perception.geometry.poses import transformed
from uq_perception.geometry.projection import MAX_SKEW_S, in_frame
from uq_perception.io.bags.camera import MARGIN_NS, NO_STAMP, BagCamera
from uq_perception.io.bags.kinds import CLOUD
from uq_perception.io.bags.pictures import Picture, around, walk
from uq_perception.io.bags.reader import Bag, Record
from uq_perception.io.bags.storage import warn_once
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.io.messages.cloud import cloud_xyz
from uq_perception.io.messages.depth_image import image_depth_m
from uq_perception.io.messages.header import cdr_stamp_ns, frame_id, stamp_ns
from uq_perception.io.messages.transports import sibling_info
from uq_perception.io.recording import Loaded, Recording, attempt
from uq_perception.io.sample import LidarSweep, Sample

MIN_SEEN_POINTS = 100
BODY_ODDS = 20  # times as many points in view, as a body frame's z looks at the empty sky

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


class _DepthSensor:
    """A LiDAR or a depth camera of a bag, whose messages it adds to samples as their truth."""

    def __init__(self, bag: Bag, camera: BagCamera, topic: str) -> None:
        self._frame = camera.frame(bag)
        self._topic = topic
        self._is_cloud = bag.kinds[topic] == CLOUD
        self._info_topic = sibling_info(topic)
        first = bag.first(self._info_topic)
        self._info = None if first is None else CameraInfo.from_message(first)

    def add(self, sample: Sample, truth: Any) -> Sample:
        camera = self._frame
        own = camera.name if sample.frame_id == camera.named else sample.frame_id
        theirs = frame_id(truth)
        then_ns = stamp_ns(truth)
        if self._is_cloud:
            xyz_m = cloud_xyz(truth)
        else:
            depth_m = image_depth_m(truth)
            aligned = theirs == own or (theirs == sample.frame_id and not camera.link)
            if aligned and depth_m.shape == sample.rgb.shape[:2]:
                return replace(sample, depth_m=depth_m)
            theirs = own if aligned else camera.transforms.optical(theirs, then_ns, self._topic)
            xyz_m = self._back_projected(depth_m)
        try:
            transform = camera.transforms.between(own, sample.stamp_ns or 0, theirs, then_ns)
        except PerceptionError as error:
            cause = f"{error}; or do without, by --truth-topic none"
            raise DroppedFrameError(Fault.NO_TRANSFORM, cause) from None
        if self._is_cloud and "optical" not in own:
            transform = _into_view(sample, xyz_m, transform, own)
        return replace(sample, scan=LidarSweep(np.pad(xyz_m, ((0, 0), (0, 1))), transform))

    def _back_projected(self, depth_m: np.ndarray) -> np.ndarray:
        if self._info is None:
            raise PerceptionError(
                f"the depth images are not on the camera's grid, and there is no {self._info_topic}"
            )
        height, width = depth_m.shape
        camera = self._info.lens((width, height), rectified=True).pinhole
        rays = pixel_rays(camera, np.arange(width), np.arange(height))
        return (rays * depth_m[..., None])[depth_m > 0]


def _into_view(sample: Sample, xyz_m: np.ndarray, transform: np.ndarray, frame: str) -> np.ndarray:
    """Turns the LiDAR's pose where the scan shows that the camera's frame has x forward."""
    if sample.camera is None:
        return transform
    turned = np.eye(4)
    turned[:3] = BODY_FROM_OPTICAL.T @ transform[:3]
    size = image_size(sample.rgb)
    as_optical, as_body = (
        len(in_frame(transformed(xyz_m, one), sample.camera, size)) for one in (transform, turned)
    )
    if as_body < MIN_SEEN_POINTS or as_body < BODY_ODDS * as_optical:
        return transform
    warn_once(f"{frame} is no optical frame, and TF has none below it; taking its x for forward")
    return turned


def _paired(bag: Bag, camera: BagCamera, topic: str) -> dict[int, tuple[int, int]]:
    """Returns, by image's number, the time of recording and the stamp of its truth."""
    records = bag.records([topic], stop_ns=int(camera.recorded_ns.max()) + MARGIN_NS)
    truths = [(r.time_ns, cdr_stamp_ns(r.cdr)) for r in records if r.has_stamp]
    if not truths:
        raise PerceptionError(f"{bag.path} has nothing on {topic} while the camera runs")
    stamped = np.flatnonzero(camera.stamps_ns != NO_STAMP)
    images_ns = camera.stamps_ns[stamped]
    truths_ns = np.array(truths)[:, 1]
    for name, stamps in ((camera.topic, images_ns), (topic, truths_ns)):
        if len(stamps) > 1 and not np.ptp(stamps):
            raise PerceptionError(f"the stamps on {name} do not advance, so it cannot be paired")
    if not (pairs := nearest_pairs(images_ns, truths_ns)):
        offset_s = (truths_ns[0] - images_ns[0]) / NS_PER_S
        raise PerceptionError(
            f"nothing on {topic} is stamped within {MAX_SKEW_S} s of an image: its first stamp is "
            f"{offset_s:+.2f} s from the camera's. Put both sensors on one clock"
        )
    log.info("truth from %s: %d of %d images have it", topic, len(pairs), len(images_ns))
    return {int(stamped[image]): truths[other] for image, other in pairs}


def with_sensor_truth(
    bag: Bag, camera: BagCamera, topic: str, *, every_frame: bool = False
) -> Recording:
    """Gives the frames that have truth on `topic`. Only a few are in memory at a time.

    With `every_frame`, it gives the others too, and a frame whose truth is bad comes without.
    """
    sensor = _DepthSensor(bag, camera, topic)
    pairs = _paired(bag, camera, topic)
    margin_ns = max(abs(times[0] - int(camera.recorded_ns[n])) for n, times in pairs.items())

    def sample(picture: Picture, truth: Record | None) -> Sample:
        found = camera.sample(picture)
        try:
            return sensor.add(found, truth.message()) if truth else found
        except PerceptionError as error:
            if every_frame:
                return found
            if isinstance(error, DroppedFrameError):
                raise
            raise PerceptionError(f"{camera.path}: the truth of {found.name}: {error}") from None

    def load(numbers: Sequence[int]) -> Loaded:
        owners = {pairs[number]: number for number in numbers if number in pairs}
        pictures: deque[Picture] = deque()
        truths: dict[int, Record] = {}

        def ready(now_ns: float) -> Loaded:
            while pictures:
                number = pictures[0].number
                awaits_truth = number in pairs and number not in truths
                if awaits_truth and now_ns < pairs[number][0] + MARGIN_NS:
                    return
                yield number, attempt(sample, pictures.popleft(), truths.pop(number, None))

        with Bag(camera.path) as bag:
            between_ns = around(camera.recorded_ns, numbers, margin_ns)
            for item in walk(bag, camera.topic, camera.recorded_ns, numbers, [topic], between_ns):
                if isinstance(item, Picture):
                    pictures.append(item)
                elif item.topic == topic and item.has_stamp:
                    owner = owners.get((item.time_ns, cdr_stamp_ns(item.cdr)))
                    if owner is not None:
                        truths[owner] = item
                yield from ready(item.time_ns)
        yield from ready(np.inf)

    numbers = None if every_frame else np.array(list(pairs))
    return Recording(camera.name, camera.times_ns, load, numbers)
