"""Recordings that look sound and are not: each is read rightly, or its cause is named."""

import math

import cv2
import numpy as np
import pytest
from mcap.writer import CompressionType, Writer
from scipy.spatial.transform import Rotation

from support.datasets import write_image
from support.recordings import (
    BASE_FROM_EYE,
    camera_at_10_hz,
    defined,
    header,
    lens,
    links,
    opened,
    packed,
    picture,
    record,
    scan,
    shifted,
)
from support.videos import packets
from uq_perception import PerceptionError
from uq_perception.geometry.poses import transformed
from uq_perception.io.bags.kinds import REPORT_FIELDS, new
from uq_perception.io.bags.topics import Topics
from uq_perception.io.messages.image import image_rgb
from uq_perception.io.messages.odometry import VELOCITY_REPORTS

TIMES_MS = range(0, 400, 20)


def odometry(ms, velocity=(0, 0, 0), place=(0, 0, 0), yaw_rad=0.0):
    def part(kind, *fields):
        return new(f"geometry_msgs/{kind}", *fields)

    turn = Rotation.from_euler("z", yaw_rad).as_quat()
    pose = part("Pose", part("Point", *place), part("Quaternion", *turn))
    twist = part("Twist", part("Vector3", *velocity), part("Vector3", 0, 0, 0))
    both = (
        part(f"{kind}WithCovariance", one, np.zeros(36))
        for kind, one in (("Pose", pose), ("Twist", twist))
    )
    return new("nav_msgs/Odometry", header(ms, "odom"), "base", *both)


def speeds(path, messages):
    bag = record(path, [*camera_at_10_hz(4), *(("/speed", one) for one in messages)])
    return [sample.speed_m_s for sample in opened(bag)]


@pytest.mark.parametrize("speed_m_s", [7, -2, 0])
@pytest.mark.parametrize("yaw_rad", [0, 2.5])
def test_poses_give_the_speed_where_the_twist_is_empty(tmp_path, yaw_rad, speed_m_s):
    velocity = speed_m_s * np.array([math.cos(yaw_rad), math.sin(yaw_rad), 0])
    messages = [odometry(ms, place=50 + velocity * ms / 1000, yaw_rad=yaw_rad) for ms in TIMES_MS]
    assert speeds(tmp_path / "bag", messages) == pytest.approx([speed_m_s] * 4)


def test_a_pose_that_jumps_is_no_speed_once_a_twist_has_spoken(tmp_path):
    messages = [odometry(ms, (ms < 50, 0, 0), (ms > 150, 0, 0)) for ms in TIMES_MS]
    assert speeds(tmp_path / "bag", messages) == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("velocity", "speed_m_s"), [((-6, 8, 0), 10), ((-10, 0, 0), 10), ((-2, 0, 0), -2)]
)
def test_driving_west_is_not_reversing(tmp_path, velocity, speed_m_s):
    assert speeds(tmp_path / "bag", [odometry(ms, velocity) for ms in TIMES_MS]) == [speed_m_s] * 4


@pytest.mark.parametrize(
    ("kind", "name"), list(zip(VELOCITY_REPORTS, ("bag", "ros1.bag"), strict=True))
)
def test_autowares_report_gives_the_speed(tmp_path, kind, name):
    report = defined(kind, *REPORT_FIELDS)
    assert speeds(tmp_path / name, [report(header(ms), -3, 0, 0) for ms in TIMES_MS]) == [-3] * 4


def test_a_topic_of_an_unread_kind_is_named_with_it_and_so_are_a_lidars_packets(tmp_path, caplog):
    kind = defined("ouster_sensor_msgs/msg/PacketMsg", "std_msgs/Header header")
    bag = record(tmp_path / "bag", [*camera_at_10_hz(1), ("/os/packets", kind(header(0)))])
    with pytest.raises(PerceptionError, match="is a ouster_sensor_msgs/msg/PacketMsg"):
        opened(bag, topics=Topics(odometry="/os/packets"))
    opened(bag, with_truth=True)
    assert "/os/packets seems to hold a LiDAR's packets" in caplog.text


def test_a_whole_mcap_file_in_another_encoding_is_not_called_damaged(tmp_path, caplog):
    with (tmp_path / "scene.mcap").open("wb") as file:
        writer = Writer(file, compression=CompressionType.NONE)
        writer.start()
        schema = writer.register_schema("foxglove.CompressedImage", "jsonschema", b"{}")
        writer.add_message(writer.register_channel("/cam", "json", schema), 1, b"{}", 1)
        writer.finish()
    with pytest.raises(PerceptionError, match="holds messages in json"):
        opened(tmp_path / "scene.mcap")
    assert "damaged" not in caplog.text


def test_a_video_whose_key_frame_was_not_recorded_says_so(tmp_path):
    late = [
        ("/cam/video", packed(*packet, "h264"))
        for packet in packets(5, "libx264", key_every=99)[1:]
    ]
    with pytest.raises(PerceptionError, match="no key frame"):
        list(opened(record(tmp_path / "bag", [("/cam/camera_info", lens()), *late])))


@pytest.mark.parametrize(("sent", "said"), [("yuv422_yuy2", "yuv422"), ("yuv422", "yuv422_yuy2")])
def test_yuv_under_the_other_encoding_is_refused_and_a_colourful_one_is_not(street, sent, said):
    def message(rgb, encoding):
        luma, *chroma = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV))
        pairs = np.dstack([one[:, ::2] for one in chroma]).reshape(luma.shape)
        data = np.dstack([luma, pairs][:: 1 if sent == "yuv422_yuy2" else -1])
        return picture(0, pixels=rgb, encoding=encoding, step=2 * rgb.shape[1], data=data.ravel())

    rgb = street[0].rgb
    with pytest.raises(PerceptionError, match=f"have the driver send {sent}$"):
        image_rgb(message(rgb, said))
    posters = cv2.resize(np.uint8([[(200, 60, 60), (40, 130, 60), (70, 80, 230)]]), (320, 96))
    for sound in (rgb, posters):
        assert np.abs(image_rgb(message(sound, sent)) - sound.astype(int)).mean() < 20


@pytest.mark.parametrize("base_from_eye", [BASE_FROM_EYE, shifted(1, 1.5)])
def test_the_scan_tells_whether_the_images_frame_is_optical(tmp_path, base_from_eye):
    wall = scan(0, (11, 0, -0.5))
    wall.data, wall.width, wall.row_step = np.tile(wall.data, 200), 200, 200 * wall.point_step
    mounts = "/tf_static", links(0, "base", eye=base_from_eye, roof=shifted(z=2))
    bag = record(tmp_path / "bag", [mounts, *camera_at_10_hz(1), ("/points", wall)])
    (sample,) = opened(bag, with_truth=True)
    seen_m = transformed(sample.scan.points[:, :3], sample.scan.camera_from_lidar)
    assert seen_m[0] == pytest.approx((0, 0, 10), abs=1e-5)


def test_each_frame_of_kittis_object_benchmark_has_its_own_camera_boxes_and_scan(street, tmp_path):
    for name in ("image_2", "calib", "label_2", "velodyne"):
        (tmp_path / name).mkdir()
    for stem, focal_px in (("000000", 480), ("000001", 500)):
        write_image(tmp_path / f"image_2/{stem}.png", street[0].rgb)
        (tmp_path / f"calib/{stem}.txt").write_text(
            f"P2: {focal_px} 0 400 {focal_px / 2} 0 {focal_px} 100 0 0 0 1 0\n"
            "R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
        )
        (tmp_path / f"label_2/{stem}.txt").write_text("Car 0 0 0 1 2 30 40 1.4 1.8 4 2 1.7 20 0")
        np.float32([10, 0.5, 0, 0]).tofile(tmp_path / f"velodyne/{stem}.bin")
    samples = list(opened(tmp_path))
    assert [sample.camera.fx for sample in samples] == [480, 500]
    assert samples[1].boxes[0].cuboid.centre_m == pytest.approx((2.5, 1, 20))
    assert samples[1].depth_m[100, 400] == 10
