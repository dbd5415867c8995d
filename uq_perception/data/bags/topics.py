"""Which of a bag's topics is which. Where several could be, the user is asked to name one."""

import logging
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from uq_perception.data.bags.reader import Bag
from uq_perception.data.bags.writer import IMAGE, INFO
from uq_perception.errors import PerceptionError
from uq_perception.messages.image import COLOUR_ENCODINGS, DEPTH_UNITS_M
from uq_perception.messages.odometry import ODOMETRY, TWISTS

COMPRESSED, CLOUD = "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/PointCloud2"
OUTPUT_TOPICS = "/uq_perception/"
OWN_TOPICS = ("/ground_truth/", OUTPUT_TOPICS)
NO_TRUTH = NO_ODOMETRY = "none"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topics:
    """The topics that the user named."""

    image: str | None = None
    info: str | None = None
    truth: str | None = None
    odometry: str | None = None


UNNAMED = Topics()


def _of_kind(bag: Bag, *kinds: str) -> list[str]:
    return sorted(topic for topic, kind in bag.kinds.items() if kind in kinds)


def _first(bag: Bag, topic: str) -> Any:
    return next(bag.records([topic])).message()


def _named(bag: Bag, asked: str, choices: Sequence[str], what: str) -> str:
    if (topic := "/" + asked.lstrip("/")) not in choices:
        listed = ", ".join(choices) or "none"
        raise PerceptionError(f"{bag.path} has no {what} on {asked}; it has {listed}")
    return topic


def _only(bag: Bag, choices: Sequence[str], what: str, flag: str) -> str | None:
    if len(choices) > 1:
        raise PerceptionError(
            f"{bag.path} has several {what}; choose with {flag}: {', '.join(choices)}"
        )
    return next(iter(choices), None)


def image_topic(bag: Bag, asked: str | None) -> str:
    images = _of_kind(bag, IMAGE, COMPRESSED)
    if asked:
        return _named(bag, asked, images, "images")
    cameras = [
        topic
        for topic in images
        if not topic.startswith(OWN_TOPICS)
        and not (topic.endswith("/compressed") and posixpath.dirname(topic) in images)
        and _is_colour(_first(bag, topic))
    ]
    if topic := _only(bag, cameras, "cameras", "--image-topic"):
        return topic
    raise PerceptionError(f"{bag.path} has no camera images")


def _is_colour(image: Any) -> bool:
    if hasattr(image, "format"):
        return "compressedDepth" not in image.format
    return image.encoding in COLOUR_ENCODINGS or not image.encoding


def info_topic(bag: Bag, asked: str | None, image: str) -> str | None:
    """Finds the image's sibling camera_info, or the only one in a bag with only this image."""
    infos = _of_kind(bag, INFO)
    if asked:
        return _named(bag, asked, infos, "camera_info")
    sibling = posixpath.join(posixpath.dirname(image.removesuffix("/compressed")), "camera_info")
    alone = len(infos) == len(_of_kind(bag, IMAGE, COMPRESSED)) == 1
    return sibling if sibling in infos else infos[0] if alone else None


def odometry_topic(bag: Bag, asked: str | None) -> str | None:
    """Finds the bag's odometry or else its twist, unless that is a command. It is optional."""
    if asked == NO_ODOMETRY:
        return None
    if asked:
        return _named(bag, asked, _of_kind(bag, ODOMETRY, *TWISTS), "odometry or stamped twist")
    twists = [topic for topic in _of_kind(bag, *TWISTS) if not re.search("cmd|command", topic)]
    choices = _of_kind(bag, ODOMETRY) or twists
    if len(choices) > 1:
        log.warning("no speed is used until --odometry-topic names one of %s", ", ".join(choices))
    return choices[0] if len(choices) == 1 else None


def cloud_topics(bag: Bag) -> list[str]:
    return [topic for topic in _of_kind(bag, CLOUD) if OUTPUT_TOPICS not in topic]


def truth_topic(bag: Bag, asked: str | None, image: str) -> str | None:
    """Finds the bag's point cloud or, if it has none, its depth image."""
    if asked == NO_TRUTH:
        return None
    depths = [
        topic
        for topic in _of_kind(bag, IMAGE)
        if topic != image
        and OUTPUT_TOPICS not in topic
        and _first(bag, topic).encoding in DEPTH_UNITS_M
    ]
    if asked:
        return _named(bag, asked, cloud_topics(bag) + depths, "point clouds or raw depth images")
    return _only(bag, cloud_topics(bag) or depths, "sources of depth", "--truth-topic")
