"""rclpy messages from our own values."""

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from nav_msgs.msg import MapMetaData, OccupancyGrid
from sensor_msgs import msg
from std_msgs.msg import Header

from uq_perception.io.messages.camera_info import CameraInfo, camera_info_fields
from uq_perception.io.messages.cloud import cloud_fields
from uq_perception.io.messages.image import image_fields
from uq_perception.planning.clouds import OBSTACLE_RANGE_M
from uq_perception.planning.top_down import CELL_M, NEAREST_M, PlanarScan
from uq_perception.ros.health import Report


def _filled(kind: Any, header: Header, fields: dict[str, Any]) -> Any:
    """Builds a message. Assigning `data` would copy it again or, on Humble, check each byte."""
    message = kind(header=header, **{name: v for name, v in fields.items() if name != "data"})
    message.data.frombytes(fields["data"])
    return message


def image_message(header: Header, pixels: np.ndarray) -> msg.Image:
    return _filled(msg.Image, header, image_fields(pixels))


def cloud_message(header: Header, points: np.ndarray) -> msg.PointCloud2:
    return _filled(msg.PointCloud2, header, cloud_fields(points, msg.PointField))


def scan_message(header: Header, scan: PlanarScan) -> msg.LaserScan:
    message = msg.LaserScan(
        header=header,
        angle_min=scan.first_rad,
        angle_max=scan.first_rad + (len(scan.ranges_m) - 1) * scan.step_rad,
        angle_increment=scan.step_rad,
        range_min=NEAREST_M,
        range_max=OBSTACLE_RANGE_M,
    )
    message.ranges.frombytes(scan.ranges_m.tobytes())
    return message


def grid_message(header: Header, occupancy: np.ndarray) -> OccupancyGrid:
    """`occupancy` is int8, by y and then x, and centred on the origin of the header's frame."""
    height, width = occupancy.shape
    info = MapMetaData(map_load_time=header.stamp, resolution=CELL_M, width=width, height=height)
    info.origin.position.x, info.origin.position.y = -width * CELL_M / 2, -height * CELL_M / 2
    return _filled(OccupancyGrid, header, {"info": info, "data": occupancy.tobytes()})


def camera_info_message(header: Header, info: CameraInfo) -> msg.CameraInfo:
    fields = camera_info_fields(info, msg.RegionOfInterest)
    return msg.CameraInfo(header=header, **fields | {"d": fields["d"].tolist()})


def status_message(name: str, hardware: str, report: Report) -> DiagnosticStatus:
    values = [
        KeyValue(key=key, value=str(value).lower() if isinstance(value, bool) else str(value))
        for key, value in report.values.items()
    ]
    return DiagnosticStatus(
        level=bytes([report.level]),
        name=name,
        message=report.message,
        hardware_id=hardware,
        values=values,
    )


def status_values(status: Any) -> dict[str, str]:
    """Returns the keys and values of a DiagnosticStatus."""
    return {pair.key: pair.value for pair in status.values}
