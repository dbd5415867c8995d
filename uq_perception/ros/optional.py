"""Message packages that the node can do without."""

from functools import cache
from importlib import import_module
from typing import Any

TOPICS = {
    "vision_msgs": ("objects", "ranged_detections"),
    "visualization_msgs": ("object_markers",),
}


@cache
def messages_of(package: str) -> Any:
    """Returns a package's `msg` module, or None if it is not installed."""
    try:
        return import_module(f"{package}.msg")
    except ImportError:
        return None


def missing_topics() -> dict[str, str]:
    """Returns why each topic is missing that is."""
    return {
        topic: f"~/{topic} needs {package}; install ros-$ROS_DISTRO-{package.replace('_', '-')}"
        for package, topics in TOPICS.items()
        for topic in topics
        if messages_of(package) is None
    }
