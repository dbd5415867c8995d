"""Messages and bags as drivers and recorders make them, from the project's own frames."""

import shutil

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from support.frames import CAMERA, scene
from uq_perception.io.bags.kinds import TYPES, new
from uq_perception.io.bags.topics import Topics
from uq_perception.io.bags.writer import _header, _link
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.messages.camera_info import camera_info_fields, camera_info_of
from uq_perception.io.messages.cloud import cloud_fields
from uq_perception.io.messages.image import image_fields
from uq_perception.io.sources import open_source

MS, START_NS = 10**6, 10**18
BASE_FROM_EYE = np.array([[0, 0, 1, 1.0], [-1, 0, 0, 0], [0, -1, 0, 1.5], [0, 0, 0, 1]])
OWN = get_typestore(Stores.ROS2_HUMBLE)


def shifted(x=0.0, z=0.0):
    matrix = np.eye(4)
    matrix[:3, 3] = x, 0, z
    return matrix


def header(ms, frame="eye"):
    return _header(START_NS + ms * MS, frame)


def picture(ms, frame="eye", pixels=None, **changes):
    fields = image_fields(scene(ms) if pixels is None else pixels) | changes
    return new("sensor_msgs/Image", header(ms, frame), **fields)


def packed(ms, data, form, frame="eye"):
    data = np.frombuffer(data, np.uint8)
    return new("sensor_msgs/CompressedImage", header(ms, frame), form, data)


def lens(camera=CAMERA, size=(320, 96), frame="eye", **changes):
    region = TYPES.types["sensor_msgs/msg/RegionOfInterest"]
    fields = camera_info_fields(camera_info_of(camera, size), region) | changes
    return new("sensor_msgs/CameraInfo", header(0, frame), **fields)


def scan(ms, xyz_m, frame="/roof"):
    points = np.float32([xyz_m]).view([(name, "<f4") for name in "xyz"])[:, 0]
    fields = cloud_fields(points, TYPES.types["sensor_msgs/msg/PointField"])
    return new("sensor_msgs/PointCloud2", header(ms, frame), **fields)


def links(ms, parent, **children):
    return new("tf2_msgs/TFMessage", [_link(header(ms, parent), *c) for c in children.items()])


def defined(kind, *fields):
    """The class of a driver's own message."""
    OWN.register(get_types_from_msg("\n".join(fields), kind))
    return OWN.types[kind]


def camera_at_10_hz(count, first=0):
    times_ms = range(100 * first, 100 * (first + count), 100)
    return [("/cam/camera_info", lens()), *(("/cam/image", picture(ms)) for ms in times_ms)]


def _stored(messages, ros1, tail):
    """Each message is recorded at its stamp, unless a third item gives that time in ms."""
    for topic, message, *given in messages:
        kind, stamped = message.__msgtype__, getattr(message, "transforms", [message])[0]
        stamp = stamped.header.stamp if hasattr(stamped, "header") else stamped.timestamp
        time_ns = START_NS + given[0] * MS if given else stamp.sec * 10**9 + stamp.nanosec
        data = bytes(OWN.serialize_cdr(message, kind))
        data = bytes(OWN.cdr_to_ros1(data, kind)) if ros1 else data
        yield time_ns, topic, kind, data + tail * kind.endswith("/Image")


def record(path, messages, storage="MCAP", compression="NONE", tail=b""):
    """Writes (topic, message) pairs: as ROS 1 if the name ends in .bag."""
    if ros1 := path.suffix == ".bag":
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 150_000
        if compression != "NONE":
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        ends = {}
        for time_ns, topic, kind, data in sorted(_stored(messages, ros1, tail), key=lambda r: r[0]):
            if topic not in ends:
                ends[topic] = writer.add_connection(topic, kind, typestore=OWN)
            writer.write(ends[topic], time_ns, data)
    return path


def record_parts(folder, parts, storage="MCAP"):
    """The files of a split recording whose recorder never wrote metadata.yaml."""
    folder.mkdir()
    for number, messages in enumerate(parts):
        (file,) = record(folder / "part", messages, storage).glob("part.*")
        file.rename(folder / f"{folder.name}_{number}{file.suffix}")
        shutil.rmtree(folder / "part")
    return folder


def opened(path, flags=None, topics=None, **options):
    return open_source(path, flags or CameraFlags(), topics or Topics(), **options)


def stamps_ms(samples):
    return [(sample.stamp_ns - START_NS) // MS for sample in samples]


def assert_frames(samples, times_ms):
    """The samples are those of `camera_at_10_hz`, at these times."""
    samples = list(samples)
    assert stamps_ms(samples) == list(times_ms)
    for sample, ms in zip(samples, times_ms, strict=True):
        assert sample.camera == CAMERA
        np.testing.assert_array_equal(sample.rgb, scene(ms))
