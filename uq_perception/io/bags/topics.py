"""Finds a bag's camera, odometry and truth topics. Of several, the user must name one."""

import logging
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from uq_perception.errors import PerceptionError
from uq_perception.io.bags.kinds import CLOUD, COMPRESSED, IMAGE, INFO
from uq_perception.io.bags.reader import Bag
from uq_perception.io.messages.depth_image import DEPTH_UNITS_M
from uq_perception.io.messages.image import COLOUR_ENCODINGS, GENERIC, encoding_of
from uq_perception.io.messages.odometry import ODOMETRY, TWISTS
from uq_perception.io.messages.transports import TRANSPORTS, base_topic, sibling_info

OUTPUT_TOPICS = "/uq_perception/"
OWN_TOPICS = ("/ground_truth/", OUTPUT_TOPICS)
NO_TRUTH = NO_ODOMETRY = "none"
PACKETS = re.compile(
    r"(velodyne|pandar|hesai|rslidar|robosense|ouster|nebula|lidar).*(scan|packet)", re.I
)
REALSENSE_STREAM = re.compile(r"(/device_\d+/sensor_\d+/([A-Za-z]+)_\d+)/image/data")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topics:
    """The topics that the user named."""

    image: str | None = None
    info: str | None = None
    truth: str | None = None
    odometry: str | None = None


UNNAMED = Topics()


def of_kind(bag: Bag, *kinds: str) -> list[str]:
    return sorted(topic for topic, kind in bag.kinds.items() if kind in kinds)


def _named(bag: Bag, asked: str, choices: Sequence[str], what: str) -> str:
    """Returns the topic that was asked for or, if that was not recorded, its best transport."""
    topic = "/" + asked.lstrip("/")
    for choice in (topic, *(f"{topic}/{transport}" for transport in TRANSPORTS)):
        if choice in choices:
            return choice
    if kind := bag.unread.get(topic):
        raise PerceptionError(f"{topic} of {bag.path} is a {kind:.80}, which is not read as {what}")
    listed = ", ".join(choices) or "none"
    raise PerceptionError(f"{bag.path} has no {what} on {asked}; it has {listed}")


def _only(bag: Bag, choices: Sequence[str], what: str, flag: str) -> str | None:
    if len(choices) > 1:
        raise PerceptionError(
            f"{bag.path} has several {what}; choose with {flag}: {', '.join(choices)}"
        )
    return next(iter(choices), None)


def _best_transports(bag: Bag, topics: Sequence[str]) -> list[str]:
    """Keeps one topic of each image that was recorded in several ways."""
    return [_named(bag, base, topics, "images") for base in sorted(set(map(base_topic, topics)))]


def _encodings(bag: Bag) -> dict[str, str]:
    """Returns the encoding of each image topic but ours; "" where it is not known."""
    found = {}
    for topic in of_kind(bag, IMAGE, COMPRESSED):
        if OUTPUT_TOPICS not in topic:
            try:
                message = bag.first(topic)
                found[topic] = "" if message is None else encoding_of(message)
            except PerceptionError:
                found[topic] = ""
    return found


def image_topic(bag: Bag, asked: str | None) -> str:
    if asked:
        return _named(bag, asked, of_kind(bag, IMAGE, COMPRESSED), "images")
    return str(_only(bag, camera_topics(bag), "cameras", "--image-topic"))


def camera_topics(bag: Bag) -> list[str]:
    """Returns one image topic for each of the bag's cameras, of which there must be one."""
    pictures = {
        topic: encoding
        for topic, encoding in _encodings(bag).items()
        if not topic.startswith(OWN_TOPICS)
        and not topic.endswith("/compressedDepth")
        and encoding not in DEPTH_UNITS_M
        and not (encoding == "mono16" and "depth" in topic.lower())
    }
    groups = (
        [t for t in pictures if (found := REALSENSE_STREAM.fullmatch(t)) and found[2] == "Color"],
        [
            topic
            for topic, encoding in pictures.items()
            if encoding.lower() in {*COLOUR_ENCODINGS, ""}
            or (bag.kinds[topic] == COMPRESSED and encoding not in GENERIC)
        ],
        [topic for topic, encoding in pictures.items() if encoding in GENERIC],
    )
    # A raw topic that is only labelled 8UC3 still stands for its compressed siblings.
    bases = set(map(base_topic, next(filter(None, groups), [])))
    cameras = [topic for topic in pictures if base_topic(topic) in bases]
    if cameras:
        return _best_transports(bag, cameras)
    others = "".join(f"; {topic} is {encoding:.40}" for topic, encoding in pictures.items())
    raise PerceptionError(f"{bag.path} has no camera images{others}")


def info_topic(bag: Bag, asked: str | None, image: str) -> str | None:
    """Finds the image's sibling camera_info, or the only one in a bag with only this camera."""
    infos = of_kind(bag, INFO)
    if asked:
        return _named(bag, asked, infos, "camera_info")
    stream = REALSENSE_STREAM.fullmatch(image)
    sibling = posixpath.join(stream[1], "info/camera_info") if stream else sibling_info(image)
    alone = len(infos) == len(set(map(base_topic, of_kind(bag, IMAGE, COMPRESSED)))) == 1
    return sibling if sibling in infos else infos[0] if alone else None


def odometry_topic(bag: Bag, asked: str | None) -> str | None:
    """Finds the bag's odometry or else its twist, unless that is a command. It is optional."""
    if asked == NO_ODOMETRY:
        return None
    if asked:
        return _named(bag, asked, of_kind(bag, ODOMETRY, *TWISTS), "odometry or stamped twist")
    twists = [topic for topic in of_kind(bag, *TWISTS) if not re.search("cmd|command", topic)]
    choices = of_kind(bag, ODOMETRY) or twists
    if len(choices) > 1:
        log.warning("no speed is used until --odometry-topic names one of %s", ", ".join(choices))
    return choices[0] if len(choices) == 1 else None


def cloud_topics(bag: Bag) -> list[str]:
    return [topic for topic in of_kind(bag, CLOUD) if OUTPUT_TOPICS not in topic]


def _depth_topics(bag: Bag, image: str) -> list[str]:
    return [t for t, found in _encodings(bag).items() if t != image and found in DEPTH_UNITS_M]


def truth_topic(bag: Bag, asked: str | None, image: str) -> str | None:
    """Finds the bag's point cloud or, if it has none, its depth image."""
    if asked == NO_TRUTH:
        return None
    if asked:
        choices = cloud_topics(bag) + _depth_topics(bag, image)
        return _named(bag, asked, choices, "point clouds or depth images")
    choices = cloud_topics(bag) or _best_transports(bag, _depth_topics(bag, image))
    if not choices and (packets := [t for t, kind in bag.unread.items() if PACKETS.search(kind)]):
        text = "%s seems to hold a LiDAR's packets; have its driver turn them into a PointCloud2"
        log.warning(text, packets[0])
    return _only(bag, choices, "sources of depth", "--truth-topic")
