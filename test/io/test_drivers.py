"""Bags from real camera and LiDAR drivers give what their plain twins give."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.frames import CAMERA, compressed_depth, scene, zstd_payload
from support.recordings import (
    BASE_FROM_EYE,
    assert_frames,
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
from uq_perception import Camera, PerceptionError
from uq_perception.geometry.camera import mount_of
from uq_perception.geometry.poses import transformed
from uq_perception.io.bags.topics import Topics
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.messages.camera_info import camera_info_of

IMAGES = camera_at_10_hz(2)[1:]
BASE_FROM_BODY = shifted(1.0, 1.5)
BODY_FROM_EYE = np.linalg.inv(BASE_FROM_BODY) @ BASE_FROM_EYE
RIGHT_P = np.array([200, 0, 159.5, -100, 0, 200, 47.5, 0, 0, 0, 1, 0])  # 0.5 m to the right


def point_seen(bag, **topics):
    (sample,) = opened(bag, topics=Topics(**topics), with_truth=True)
    return transformed(sample.scan.points[:, :3], sample.scan.camera_from_lidar)


@pytest.mark.parametrize(
    "info",
    [
        lens(Camera(277, 277, 160, 120)),
        lens(size=(640, 480)),
        lens(k=np.diag([0.0, 0, 1]).ravel(), p=np.float64(np.arange(12) == 10)),
        lens(k=np.full(9, np.nan), p=np.full(12, np.nan)),
        lens(distortion_model="of_its_own", d=np.ones(3)),
    ],
)
def test_a_flag_beats_whatever_the_bag_says(tmp_path, info):
    bag = record(tmp_path / "bag", [("/cam/camera_info", info), *IMAGES])
    assert_frames(opened(bag, CameraFlags(camera_info_of(CAMERA, (320, 96)))), [0, 100])
    assert next(iter(opened(bag, CameraFlags(fov_deg=90)))).camera.fx == pytest.approx(160)


def test_a_placeholder_without_a_flag_is_no_calibration(tmp_path, cli, tiny_model):
    blank = lens(k=np.diag([0.0, 0, 1]).ravel(), p=np.float64(np.arange(12) == 10))
    bag = record(tmp_path / "bag", [("/cam/camera_info", blank), *IMAGES])
    cli("predict", bag, "--model", tiny_model, "--out", tmp_path / "o", fails="--camera-info")


@pytest.mark.parametrize("trailer", [b"", np.float32(0.001).tobytes()])
def test_a_bag_from_the_realsense_viewer(tmp_path, trailer):
    streams = {
        "sensor_1/Color_0": lambda ms: picture(ms),
        "sensor_0/Infrared_1": lambda ms: picture(ms, pixels=scene()[..., 0]),
        "sensor_0/Depth_0": lambda ms: picture(
            ms, pixels=np.ones((96, 320), "<u2"), encoding="mono16"
        ),
    }
    messages = []
    for name, image in streams.items():
        camera = CAMERA if "Color" in name else replace(CAMERA, fx=150)
        info = lens(camera, p=np.zeros(12), r=np.zeros(9), distortion_model="Brown Conrady")
        messages += [(f"/device_0/{name}/info/camera_info", info)]
        messages += [(f"/device_0/{name}/image/data", image(ms)) for ms in (0, 100)]
    assert_frames(opened(record(tmp_path / "a.bag", messages, tail=trailer)), [0, 100])


def test_a_picture_that_cv_bridge_gave_no_encoding(tmp_path):
    image = picture(0, pixels=scene()[..., ::-1], encoding="8UC3")
    bag = record(tmp_path / "bag", [("/cam/camera_info", lens()), ("/cam/image", image)])
    assert_frames(opened(bag), [0])


@pytest.mark.parametrize("with_raw", [True, False])
def test_of_one_cameras_transports_a_lossless_one_is_read(tmp_path, with_raw):
    messages = camera_at_10_hz(2)[: 3 if with_raw else 1]
    for ms in (0, 100):
        messages += [
            ("/cam/image/compressed", packed(ms, cv2.imencode(".jpg", scene(ms))[1], "jpeg")),
            ("/cam/image/zstd", packed(ms, zstd_payload(scene(ms)), "zstd")),
            ("/cam/image/compressedDepth", packed(ms, b"", "")),
        ]
    bag = record(tmp_path / "bag", messages)
    assert_frames(opened(bag), [0, 100])
    assert_frames(opened(bag, topics=Topics("/cam/image")), [0, 100])


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
@pytest.mark.parametrize("codec", ["", " png", " rvl"])
def test_compressed_depth_is_truth(tmp_path, encoding, codec):
    rng = np.random.default_rng(0)
    depth_m = np.float32(rng.uniform(1, 9, (96, 320)) * (rng.random((96, 320)) < 0.6))
    data = compressed_depth(depth_m, encoding, rvl="rvl" in codec)
    truth = "/depth/image/compressedDepth", packed(0, data, f"{encoding}; compressedDepth{codec}")
    (sample,) = opened(record(tmp_path / "bag", [*camera_at_10_hz(2), truth]), with_truth=True)
    np.testing.assert_allclose(sample.depth_m, depth_m, rtol=1e-3)


@pytest.mark.parametrize("name", ["bag", "ros1.bag"])
@pytest.mark.parametrize("frame", ["livox", "livox_frame"])
def test_livoxs_own_cloud_is_truth(tmp_path, name, frame):
    numbers = ("uint32 offset_time", "float32 x", "float32 y", "float32 z", "uint8 reflectivity")
    point = defined("livox_ros_driver2/msg/CustomPoint", *numbers, "uint8 tag", "uint8 line")
    sweep = defined(
        "livox_ros_driver2/msg/CustomMsg",
        *("std_msgs/Header header", "uint64 timebase", "uint32 point_num", "uint8 lidar_id"),
        *("uint8[3] rsvd", "CustomPoint[] points"),
    )
    points = [point(7, *xyz, 1, 2, 3) for xyz in ((11, 2, 0), (0, 0, 0), (21, -1, 1))]
    messages = [
        ("/tf_static", links(0, frame, eye=BASE_FROM_EYE)),
        ("/livox/lidar", sweep(header(0, frame), 0, 3, 0, np.zeros(3, np.uint8), points)),
    ]
    seen = point_seen(record(tmp_path / name, camera_at_10_hz(1) + messages))
    np.testing.assert_allclose(seen, [[-2, 1.5, 10], [1, 0.5, 20]], atol=1e-5)


def with_lidar(path, frame, tree, *more, **info):
    messages = [("/cam/camera_info", lens(frame=frame, **info)), ("/cam/image", picture(0, frame))]
    messages += [("/points", scan(0, (11, 2, 0), "base")), *(("/tf_static", one) for one in tree)]
    return record(path, messages + list(more))


def test_images_that_name_a_body_frame_are_in_its_optical_child(tmp_path):
    tree = [links(0, "base", link=BASE_FROM_BODY), links(0, "link", imu=shifted(), o=BODY_FROM_EYE)]
    bag = with_lidar(tmp_path / "bag", "link", tree)
    np.testing.assert_allclose(point_seen(bag), [[-2, 1.5, 10]], atol=1e-5)
    mount = mount_of(next(iter(opened(bag, CameraFlags(base_frame="base")))).camera)
    assert (mount.height_m, mount.pitch_deg, mount.roll_deg) == pytest.approx((1.5, 0, 0))


def test_a_body_frame_with_two_lenses_is_asked_about(tmp_path):
    lenses = links(0, "link", a=BODY_FROM_EYE, b=BODY_FROM_EYE @ shifted(0.1))
    bag = with_lidar(tmp_path / "bag", "link", [links(0, "base", link=BASE_FROM_BODY), lenses])
    with pytest.raises(PerceptionError, match="which is one of a, b"):
        point_seen(bag)


@pytest.mark.parametrize(
    ("frame", "firsts_frame", "x_m"),
    [
        ("eye", "eye", -2.5),
        ("left_optical", None, -2.5),
        ("right_optical", "left_optical", -2),
        ("right_optical", None, -2),
    ],
)
def test_a_stereo_baseline_is_applied_once(tmp_path, frame, firsts_frame, x_m):
    first = [("/other/camera_info", lens(frame=firsts_frame))] if firsts_frame else []
    tree = [links(0, "base", **{frame: BASE_FROM_EYE})]
    bag = with_lidar(tmp_path / "bag", frame, tree, *first, p=RIGHT_P)
    np.testing.assert_allclose(point_seen(bag), [[x_m, 1.5, 10]], atol=1e-5)


def test_frames_whose_stamps_stand_still_keep_the_time_of_recording(tmp_path):
    images = [("/cam/image", picture(0, pixels=scene(n)), 100 * n) for n in range(3)]
    samples = list(opened(record(tmp_path / "bag", [("/cam/camera_info", lens()), *images])))
    assert np.diff([sample.received_ns for sample in samples]).tolist() == [10**8] * 2
