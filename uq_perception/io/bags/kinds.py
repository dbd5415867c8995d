"""ROS's standard message types, and how a few others are read as one of them."""

import struct
from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from uq_perception.io.bags.salvage import Channel
from uq_perception.io.messages.cloud import XYZ, cloud_fields
from uq_perception.io.messages.odometry import TWIST, VELOCITY_REPORTS
from uq_perception.io.messages.video import FFMPEG_PACKET, FOXGLOVE_VIDEO, packet_header

TYPES = get_typestore(Stores.ROS2_HUMBLE)
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
TF = "tf2_msgs/msg/TFMessage"

REPORT_FIELDS = (
    *("std_msgs/Header header", "float32 longitudinal_velocity", "float32 lateral_velocity"),
    "float32 heading_rate",
)
FIELDS = {  # for Humble's bags, which hold no definitions
    **dict.fromkeys(VELOCITY_REPORTS, REPORT_FIELDS),
    FFMPEG_PACKET: (
        *("std_msgs/Header header", "int32 width", "int32 height", "string encoding"),
        *("uint64 pts", "uint8 flags", "bool is_bigendian", "uint8[] data"),
    ),
    FOXGLOVE_VIDEO: (
        *("builtin_interfaces/Time timestamp", "string frame_id", "uint8[] data"),
        "string format",
    ),
}
LIVOX_POINT_BYTES = 19  # a time, x, y and z, and three bytes more
LIVOX_PREAMBLE = struct.Struct("<QIB3sI")  # ends with the length of the list of points


def new(kind: str, *fields: Any, **named: Any) -> Any:
    """Makes a standard message, of a kind such as std_msgs/Header."""
    return TYPES.types[kind if "/msg/" in kind else kind.replace("/", "/msg/")](*fields, **named)


def serialised(message: Any) -> bytes:
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def standard_kind(kind: str) -> str | None:
    """Returns the standard kind that messages of this one are read as, if any."""
    if kind in TYPES.types:
        return kind
    if kind.startswith("livox") and kind.endswith("/CustomMsg"):
        return CLOUD
    if kind in VELOCITY_REPORTS:
        return TWIST
    return COMPRESSED if kind in FIELDS else None


def standard_cdr(channel: Channel, data: bytes, *, ros1: bool) -> bytes:
    """Returns a stored message as the ROS 2 bytes of its standard kind."""
    if channel.kind in FIELDS:
        store = _own_types(channel.kind, channel.definition, ros1)
        message = (store.deserialize_ros1 if ros1 else store.deserialize_cdr)(data, channel.kind)
        return serialised(
            (_twist if channel.kind in VELOCITY_REPORTS else _compressed_image)(message)
        )
    if channel.kind not in TYPES.types:
        return serialised(_livox_cloud(data, ros1=ros1))
    if not ros1:
        return bytes(data)
    if channel.kind == IMAGE:  # the RealSense SDK appends a float, and does not declare it
        end, _ = TYPES.get_msgdef(IMAGE).getsize_ros1_to_cdr(data, 0, None, 0, TYPES)
        data = data[:end]
    return bytes(TYPES.ros1_to_cdr(data, channel.kind))


@cache
def _own_types(kind: str, definition: str, ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    is_msg = definition and "IDL:" not in definition
    found = get_types_from_msg(definition if is_msg else "\n".join(FIELDS[kind]), kind)
    store.register({kind: found[kind]})
    return store


def _header(message: Any) -> Any:
    stamp, frame = packet_header(message)
    return new("std_msgs/Header", new("builtin_interfaces/Time", stamp.sec, stamp.nanosec), frame)


def _compressed_image(packet: Any) -> Any:
    codec = packet.encoding if packet.__msgtype__ == FFMPEG_PACKET else packet.format
    return new(COMPRESSED, _header(packet), codec.partition(";")[0], packet.data)


def _twist(report: Any) -> Any:
    linear = new("geometry_msgs/Vector3", report.longitudinal_velocity, report.lateral_velocity, 0)
    angular = new("geometry_msgs/Vector3", 0, 0, report.heading_rate)
    return new(TWIST, _header(report), new("geometry_msgs/Twist", linear, angular))


def _livox_cloud(data: bytes, *, ros1: bool) -> Any:
    """Reads the points as one array, as making an object of each takes longer than a sweep."""
    sec, nanosec, length = struct.unpack_from("<iII", data, 4)  # after `seq`, or CDR's four bytes
    start = 16 + length
    frame = bytes(data[16:start]).rstrip(b"\0").decode()
    start += 0 if ros1 else -(start - 4) % 8
    count = LIVOX_PREAMBLE.unpack_from(data, start)[-1]
    step = LIVOX_POINT_BYTES if ros1 else LIVOX_POINT_BYTES + 1
    first = start + LIVOX_PREAMBLE.size + (4 if count else 0)
    xyz_m = np.ndarray((count, 3), "<f4", data, first, (step, 4))
    returned = np.ascontiguousarray(xyz_m[xyz_m.any(axis=1)])  # it sends zeros for no return
    points = returned.view(XYZ)[:, 0]
    header = new("std_msgs/Header", new("builtin_interfaces/Time", sec, nanosec), frame)
    return new(CLOUD, header, **cloud_fields(points, TYPES.types["sensor_msgs/msg/PointField"]))
