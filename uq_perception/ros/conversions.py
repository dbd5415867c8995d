"""rclpy messages from our own values."""

import array
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from sensor_msgs import msg
from std_msgs.msg import Header

from uq_perception.messages.camera_info import CameraInfo, camera_info_fields
from uq_perception.messages.cloud import cloud_fields
from uq_perception.messages.image import image_fields
from uq_perception.ros.health import Report


def _with_array(fields: dict[str, Any]) -> dict[str, Any]:
    """rclpy checks `data` byte by byte, for most of a second, unless it is an array.array."""
    data = array.array("B")
    data.frombytes(fields["data"])
    return fields | {"data": data}


def image_message(header: Header, pixels: np.ndarray) -> msg.Image:
    return msg.Image(header=header, **_with_array(image_fields(pixels)))


def cloud_message(header: Header, points: np.ndarray) -> msg.PointCloud2:
    return msg.PointCloud2(header=header, **_with_array(cloud_fields(points, msg.PointField)))


def camera_info_message(header: Header, info: CameraInfo) -> msg.CameraInfo:
    fields = camera_info_fields(info, msg.RegionOfInterest)
    return msg.CameraInfo(header=header, **fields | {"d": fields["d"].tolist()})


def report_message(header: Header, name: str, hardware: str, report: Report) -> DiagnosticArray:
    values = [
        KeyValue(key=key, value=str(value).lower() if isinstance(value, bool) else str(value))
        for key, value in report.values.items()
    ]
    status = DiagnosticStatus(
        level=bytes([report.level]),
        name=name,
        message=report.message,
        hardware_id=hardware,
        values=values,
    )
    return DiagnosticArray(header=header, status=[status])
