"""rclpy messages from our own values."""

from typing import Any

import numpy as np
from sensor_msgs import msg
from std_msgs.msg import Header

from uq_perception.io.messages.camera_info import CameraInfo, camera_info_fields
from uq_perception.io.messages.cloud import cloud_fields
from uq_perception.io.messages.image import image_fields


def filled(kind: Any, header: Header, fields: dict[str, Any]) -> Any:
    """Builds a message. Assigning `data` would copy it again or, on Humble, check each byte."""
    message = kind(header=header, **{name: v for name, v in fields.items() if name != "data"})
    message.data.frombytes(fields["data"])
    return message


def image_message(header: Header, pixels: np.ndarray) -> msg.Image:
    return filled(msg.Image, header, image_fields(pixels))


def cloud_message(header: Header, points: np.ndarray) -> msg.PointCloud2:
    return filled(msg.PointCloud2, header, cloud_fields(points, msg.PointField))


def camera_info_message(header: Header, info: CameraInfo) -> msg.CameraInfo:
    fields = camera_info_fields(info, msg.RegionOfInterest)
    return msg.CameraInfo(header=header, **fields | {"d": fields["d"].tolist()})


def status_values(status: Any) -> dict[str, str]:
    """Returns the keys and values of a DiagnosticStatus."""
    return {pair.key: pair.value for pair in status.values}
