"""Writing rosbag2, in a form that Humble and later releases play."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import interfaces, rosbag2

from uq_perception.data.bags.reader import TYPES, Record
from uq_perception.data.bags.vision_types import vision_types
from uq_perception.data.sample import Sample
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.images import image_size
from uq_perception.geometry.poses import pose_numbers
from uq_perception.messages.camera_info import camera_info_fields, lens_info
from uq_perception.messages.cloud import cloud_fields
from uq_perception.messages.image import image_fields
from uq_perception.perception.frame import NS_PER_S
from uq_perception.system.staging import require_unused, staged

FORMAT_VERSION = 1
IMAGE, INFO = "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
TRUTH_TOPICS = {
    "depth_m": "/ground_truth/depth",
    "sky": "/ground_truth/sky",
    "anomaly": "/ground_truth/anomaly",
}
CAMERA_FRAME, LIDAR_FRAME, BASE_FRAME = "camera_optical", "lidar", "base_link"
LIDAR_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])
FRAME_NS = NS_PER_S // 10

_FOREVER = interfaces.QosTime(2**31 - 1, 2**32 - 1)
LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _FOREVER,
    _FOREVER,
    interfaces.QosLiveliness.AUTOMATIC,
    _FOREVER,
    avoid_ros_namespace_conventions=False,
)


class BagWriter:
    def __init__(self, writer: rosbag2.Writer) -> None:
        self._writer = writer
        self._connections: dict[str, interfaces.Connection] = {}

    def write(self, record: Record) -> None:
        if record.topic not in self._connections:
            qos = [LATCHED] if record.topic == "/tf_static" else []
            types = TYPES if record.kind in TYPES.types else vision_types()
            self._connections[record.topic] = self._writer.add_connection(
                record.topic, record.kind, typestore=types, offered_qos_profiles=qos
            )
        self._writer.write(self._connections[record.topic], record.time_ns, record.cdr)


@contextmanager
def new_bag(path: Path) -> Iterator[BagWriter]:
    """Opens a bag to write, which appears at `path` only once it is complete."""
    require_unused(path)
    # Humble cannot parse the QoS of metadata version 9, and has no mcap by default.
    with staged(path) as scratch, rosbag2.Writer(scratch, version=8) as writer:
        writer.set_custom_data("uq_perception_format", str(FORMAT_VERSION))
        yield BagWriter(writer)


def write_samples(samples: Iterable[Sample], path: Path) -> None:
    """Writes images, camera_info, TF, speed and truth. Unstamped frames follow at 10 Hz."""
    with new_bag(path) as bag:
        for number, sample in enumerate(samples):
            time_ns = sample.stamp_ns or NS_PER_S + number * FRAME_NS
            for topic, message in _messages(sample, time_ns, first=number == 0):
                cdr = bytes(TYPES.serialize_cdr(message, message.__msgtype__))
                bag.write(Record(topic, message.__msgtype__, time_ns, cdr))


def _type(name: str) -> Any:
    return TYPES.types[name.replace("/", "/msg/") if name.count("/") == 1 else name]


def _header(time_ns: int, frame: str) -> Any:
    stamp = _type("builtin_interfaces/Time")(*divmod(time_ns, NS_PER_S))
    return _type("std_msgs/Header")(stamp, frame)


def _messages(sample: Sample, time_ns: int, *, first: bool) -> Iterator[tuple[str, Any]]:
    camera = sample.required_camera
    header = _header(time_ns, CAMERA_FRAME)
    if first:
        base_from_camera = mount_of(camera).base_from_camera()
        links = [_link(_header(time_ns, BASE_FRAME), CAMERA_FRAME, base_from_camera)]
        if sample.scan:
            links.append(_link(header, LIDAR_FRAME, sample.scan.camera_from_lidar))
        yield "/tf_static", _type("tf2_msgs/TFMessage")(links)
    if sample.scan:
        points = sample.scan.points.view(LIDAR_POINT)[:, 0]
        fields = cloud_fields(points, _type("sensor_msgs/PointField"))
        yield (
            "/lidar/points",
            _type("sensor_msgs/PointCloud2")(_header(time_ns, LIDAR_FRAME), **fields),
        )
    for field, topic in TRUTH_TOPICS.items():
        if (values := getattr(sample, field)) is not None:
            if field == "depth_m":
                values = np.where(values > 0, values, np.float32("nan"))
            yield topic, _type(IMAGE)(header, **image_fields(values))
    if sample.speed_m_s is not None:
        yield "/odometry", _odometry(time_ns, sample.speed_m_s)
    info = lens_info(sample.frame().lens, image_size(sample.rgb))
    fields = camera_info_fields(info, _type("sensor_msgs/RegionOfInterest"))
    yield "/camera/camera_info", _type(INFO)(header, **fields)
    yield "/camera/image", _type(IMAGE)(header, **image_fields(sample.rgb))


def _odometry(time_ns: int, speed_m_s: float) -> Any:
    """Returns an Odometry with no pose."""

    def new(name: str, *fields: object) -> Any:
        return _type(f"geometry_msgs/{name}")(*fields)

    pose = new("Pose", new("Point", 0, 0, 0), new("Quaternion", 0, 0, 0, 1))
    twist = new("Twist", new("Vector3", speed_m_s, 0, 0), new("Vector3", 0, 0, 0))
    return _type("nav_msgs/Odometry")(
        _header(time_ns, "odom"),
        BASE_FRAME,
        new("PoseWithCovariance", pose, np.zeros(36)),
        new("TwistWithCovariance", twist, np.zeros(36)),
    )


def _link(header: Any, child: str, parent_from_child: np.ndarray) -> Any:
    pose = pose_numbers(parent_from_child)
    transform = _type("geometry_msgs/Transform")(
        _type("geometry_msgs/Vector3")(*pose[:3]), _type("geometry_msgs/Quaternion")(*pose[3:])
    )
    return _type("geometry_msgs/TransformStamped")(header, child, transform)
