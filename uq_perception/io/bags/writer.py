"""Writes rosbag2, in a form that Humble and later releases play."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import interfaces, rosbag2

from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.images import image_size
from uq_perception.geometry.poses import pose_numbers
from uq_perception.io.bags.kinds import CLOUD, IMAGE, INFO, TF, TYPES, new, serialised
from uq_perception.io.bags.layout import FORMAT_KEY, FORMAT_VERSION
from uq_perception.io.bags.reader import Record
from uq_perception.io.bags.vision_types import vision_types
from uq_perception.io.messages.camera_info import camera_info_fields, lens_info
from uq_perception.io.messages.cloud import cloud_fields
from uq_perception.io.messages.image import image_fields
from uq_perception.io.recording import FRAME_NS
from uq_perception.io.sample import Sample
from uq_perception.system.staging import new_folder

STATIC_TF = "/tf_static"
TRUTH_TOPICS = {
    "depth_m": "/ground_truth/depth",
    "sky": "/ground_truth/sky",
    "anomaly": "/ground_truth/anomaly",
}
CAMERA_FRAME = "camera_optical"
LIDAR_FRAME = "lidar"
BASE_FRAME = "base_link"
LIDAR_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])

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
    """Writes records to an open bag, and adds each topic at its first record."""

    def __init__(self, writer: rosbag2.Writer) -> None:
        self._writer = writer
        self._connections: dict[str, interfaces.Connection] = {}

    def write(self, record: Record) -> None:
        if record.topic not in self._connections:
            qos = [LATCHED] if record.topic == STATIC_TF else []
            types = TYPES if record.kind in TYPES.types else vision_types()
            self._connections[record.topic] = self._writer.add_connection(
                record.topic, record.kind, typestore=types, offered_qos_profiles=qos
            )
        self._writer.write(self._connections[record.topic], record.time_ns, record.cdr)


@contextmanager
def new_bag(path: Path, *, compress: bool = False) -> Iterator[BagWriter]:
    """Opens a bag to write, which appears at `path` only once it is complete."""
    name = re.sub(r"[^\w .-]", "_", path.resolve().name)[:50].lstrip(".") or "bag"
    with new_folder(path) as folder, _plainly_named(folder) as alias:
        # Humble cannot parse the QoS of metadata version 9, and has no mcap by default.
        storage = rosbag2.StoragePlugin.MCAP if compress else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(alias / name, version=8, storage_plugin=storage)
        if compress:
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        writer.set_custom_data(FORMAT_KEY, str(FORMAT_VERSION))
        try:
            with writer:
                yield BagWriter(writer)
        except sqlite3.Error as error:
            raise PerceptionError(f"cannot write {path}: {error}") from None
        written = (folder / name).rename(folder / ".written")
        for file in written.iterdir():
            file.rename(folder / file.name)
        written.rmdir()


@contextmanager
def _plainly_named(folder: Path) -> Iterator[Path]:
    """Gives an alias of a folder without #, ? or %, as rosbags hands SQLite its path as a URI."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def write_samples(samples: Iterable[Sample], path: Path, *, compress: bool = False) -> None:
    """Writes images, camera_info, TF, speed and truth. Unstamped frames follow at 10 Hz."""
    with new_bag(path, compress=compress) as bag:
        for number, sample in enumerate(samples):
            time_ns = sample.stamp_ns or NS_PER_S + number * FRAME_NS
            for topic, message in _messages(sample, time_ns, first=number == 0):
                bag.write(Record(topic, message.__msgtype__, time_ns, serialised(message)))


def static_link(time_ns: int, child: str, parent: str, parent_from_child: np.ndarray) -> Record:
    message = new(TF, [_link(_header(time_ns, parent), child, parent_from_child)])
    return Record(STATIC_TF, TF, time_ns, serialised(message))


def _header(time_ns: int, frame: str) -> Any:
    stamp = new("builtin_interfaces/Time", *divmod(time_ns, NS_PER_S))
    return new("std_msgs/Header", stamp, frame)


def _messages(sample: Sample, time_ns: int, *, first: bool) -> Iterator[tuple[str, Any]]:
    camera = sample.required_camera
    header = _header(time_ns, CAMERA_FRAME)
    if first:
        base_from_camera = mount_of(camera).base_from_camera()
        links = [_link(_header(time_ns, BASE_FRAME), CAMERA_FRAME, base_from_camera)]
        if sample.scan:
            links.append(_link(header, LIDAR_FRAME, sample.scan.camera_from_lidar))
        yield STATIC_TF, new(TF, links)
    if sample.scan:
        points = sample.scan.points.view(LIDAR_POINT)[:, 0]
        fields = cloud_fields(points, TYPES.types["sensor_msgs/msg/PointField"])
        yield "/lidar/points", new(CLOUD, _header(time_ns, LIDAR_FRAME), **fields)
    for field, topic in TRUTH_TOPICS.items():
        if (values := getattr(sample, field)) is not None:
            if field == "depth_m":
                values = np.where(values > 0, values, np.float32("nan"))
            yield topic, new(IMAGE, header, **image_fields(values))
    if sample.speed_m_s is not None:
        yield "/odometry", _odometry(time_ns, sample.speed_m_s)
    info = lens_info(sample.frame().lens, image_size(sample.rgb))
    fields = camera_info_fields(info, TYPES.types["sensor_msgs/msg/RegionOfInterest"])
    yield "/camera/camera_info", new(INFO, header, **fields)
    yield "/camera/image", new(IMAGE, header, **image_fields(sample.rgb))


def _geometry(kind: str, *fields: object) -> Any:
    return new(f"geometry_msgs/{kind}", *fields)


def _odometry(time_ns: int, speed_m_s: float) -> Any:
    """Returns an Odometry with no pose."""
    pose = _geometry("Pose", _geometry("Point", 0, 0, 0), _geometry("Quaternion", 0, 0, 0, 1))
    twist = _geometry("Twist", _geometry("Vector3", speed_m_s, 0, 0), _geometry("Vector3", 0, 0, 0))
    pose = _geometry("PoseWithCovariance", pose, np.zeros(36))
    twist = _geometry("TwistWithCovariance", twist, np.zeros(36))
    return new("nav_msgs/Odometry", _header(time_ns, "odom"), BASE_FRAME, pose, twist)


def _link(header: Any, child: str, parent_from_child: np.ndarray) -> Any:
    pose = pose_numbers(parent_from_child)
    translation = _geometry("Vector3", *pose[:3])
    transform = _geometry("Transform", translation, _geometry("Quaternion", *pose[3:]))
    return _geometry("TransformStamped", header, child, transform)
