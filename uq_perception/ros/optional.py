"""ROS packages that the node can do without."""

from importlib import import_module
from typing import Any


def installed(name: str) -> Any:
    """Returns a module, or None if it is not installed."""
    try:
        return import_module(name)
    except ImportError:
        return None


tf2_ros = installed("tf2_ros")
vision = installed("vision_msgs.msg")
visualization = installed("visualization_msgs.msg")
autoware = installed("autoware_perception_msgs.msg")
AUTOWARE_OBJECTS = "autoware/objects"
PACKAGES = {
    "objects": "vision_msgs",
    "ranged_detections": "vision_msgs",
    "object_markers": "visualization_msgs",
    AUTOWARE_OBJECTS: "autoware_perception_msgs",
}


def missing_topics() -> dict[str, str]:
    """Maps each unavailable topic to a sentence that names the package it needs."""
    return {
        topic: f"~/{topic} needs {package}; install ros-$ROS_DISTRO-{package.replace('_', '-')}"
        for topic, package in PACKAGES.items()
        if not installed(f"{package}.msg")
    }
