"""What real drivers send, through the real node."""

import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import RegionOfInterest

from support.frames import CAMERA, ENCODINGS, LENSES, distorted, encode, scene
from support.rig import compressed, image, info, until, values
from uq_perception import Camera, Estimator
from uq_perception.geometry.camera import scaled
from uq_perception.io.messages.image import image_array

INNER = np.s_[8:-8, 8:-8]


@pytest.fixture(scope="module")
def clean(tiny_model):
    return Estimator(tiny_model)(scene(), CAMERA).depth


def test_every_encoding_gives_the_clean_frames_depth(rig, clean):
    node = rig().connect()
    for encoding in ENCODINGS:
        for padding, big_endian in ((0, False), (7, True)):
            depth = node.depth(image(scene(), encoding, padding, big_endian), info())
            np.testing.assert_allclose(depth[INNER], clean[INNER], 0.02, err_msg=encoding)
    for encoding in ("mono8", "mono16"):  # grey has no tint, so the tiny model says 10 m
        depth = node.depth(image(scene(), encoding, 3, True), info())
        np.testing.assert_allclose(depth, 10 * 200 * 196 / 96 / 374, 1e-4)


def test_compressed_frames_give_the_clean_frames_depth(rig, clean):
    node = rig(image_transport="compressed").connect()
    bgr = scene()[..., ::-1]
    for format, suffix, pixels in [
        ("jpeg", ".jpg", bgr),
        ("jpg", ".jpg", bgr),
        ("rgb8; jpeg compressed bgr8", ".jpg", bgr),
        ("rgb8; png compressed rgb8", ".png", scene()),
        ("png", ".png", bgr),
        ("bgr16; png compressed bgr16", ".png", encode(scene(), "bgr16")),
        ("bayer_grbg8; png compressed ", ".png", encode(scene(), "bayer_grbg8")),
    ]:
        depth = node.depth(compressed(cv2.imencode(suffix, pixels)[1], format), info())
        np.testing.assert_allclose(depth[INNER], clean[INNER], 0.03, err_msg=format)


def test_raw_images_are_rectified(rig, clean):
    node = rig(["depth", "image", "camera_info"], rectified=False).connect()
    for model, coefficients in LENSES.items():
        lens = Camera(215, 212, 163, 45, distortion_model=model, distortion=coefficients)
        answers = node.serve(image(distorted(scene(), CAMERA, lens)), info(lens, p=info().p))
        assert np.abs(image_array(answers["image"]) - scene().astype(int))[INNER].max() <= 3, model
        np.testing.assert_allclose(image_array(answers["depth"])[INNER], clean[INNER], 0.02)
        assert list(answers["camera_info"].k) == list(info().k)
        assert not any(answers["camera_info"].d)


def test_what_the_raw_image_does_not_show_gets_no_answer(rig):
    node = rig(rectified=False).connect()
    depth = node.depth(image(scene()), info(p=info(replace(CAMERA, fx=100, fy=100)).p))
    assert np.isnan(depth[:, :75]).all()
    assert np.isfinite(depth[30:66, 85:235]).all()


@pytest.mark.parametrize("rectified", [True, False])
def test_a_zero_k_beside_a_valid_p_is_a_rectified_camera(rig, clean, rectified):
    node = rig(rectified=rectified).connect()
    np.testing.assert_array_equal(node.depth(image(scene()), info(k=[0.0] * 9)), clean)


def test_a_rectified_image_is_read_with_p(rig, clean):
    """kitti2bag sends rectified images with the raw camera's K and D."""
    raw = Camera(266, 266, 170, 50, distortion=LENSES["plumb_bob"])
    np.testing.assert_array_equal(
        rig().connect().depth(image(scene()), info(raw, p=info().p)), clean
    )


def test_binning_and_roi_are_honoured(rig, clean):
    sensor = Camera(400, 400, 319.5 + 100, 95.5 + 60)
    roi = RegionOfInterest(x_offset=100, y_offset=60, width=640, height=192)
    message = info(sensor, (900, 400), binning_x=2, binning_y=2, roi=roi)
    answers = rig(["depth", "camera_info"]).connect().serve(image(scene()), message)
    np.testing.assert_array_equal(image_array(answers["depth"]), clean)
    assert list(answers["camera_info"].p) == list(info().p)


def test_a_camera_info_that_is_sent_once_or_loosely_stamped_serves(rig, clean):
    node = rig().connect()
    node.infos.publish(info())  # stamped zero
    for _ in range(3):
        np.testing.assert_array_equal(node.depth(image(scene())), clean)


def test_a_latched_camera_info_from_before_the_node_started_serves(rig, clean):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node = rig(info_qos=latched, autostart=False)
    node.infos.publish(info())
    node.node.trigger_configure()
    node.node.trigger_activate()
    np.testing.assert_array_equal(node.connect().depth(image(scene())), clean)


def test_a_camera_info_just_behind_its_image_is_waited_for(rig, clean):
    node = rig().connect()
    node.depth(image(scene()), info())
    frame = image(scene())
    zoomed = info(replace(CAMERA, fx=400, fy=400))
    sent_ns = node.send(frame)
    time.sleep(0.05)
    zoomed.header = frame.header
    node.infos.publish(zoomed)
    depth = until(lambda: node.heard.get(sent_ns, {}).get("depth"))
    np.testing.assert_allclose(image_array(depth), 2 * clean, 1e-5)


def test_one_lost_camera_info_does_not_stall_the_frame(rig):
    node = rig().connect()
    node.depth(image(scene()), info())
    assert float(values(node.status(image(scene(1))))["latency_ms"]) < 200


def test_a_rectification_matrix_that_is_no_rotation_is_named(rig):
    node = rig(rectified=False).connect()
    for matrix in ([float("nan")] * 9, [2.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 2.0]):
        assert "R is no rotation" in node.status(image(scene()), info(r=matrix)).message


def test_a_region_of_interest_may_leave_the_principal_point_in_a_corner(rig):
    roi = RegionOfInterest(width=320, height=96)
    message = info(scaled(CAMERA, 2, 2), (640, 192), roi=roi)
    assert rig().connect().depth(image(scene()), message).shape == (96, 320)


def test_a_best_effort_camera_is_heard(rig, clean):
    node = rig(
        image_qos=qos_profile_sensor_data, info_qos=qos_profile_sensor_data, camera_height=1.65
    ).connect()
    node.diagnosis("ok", lambda: node.send(image(scene()), info()))
    np.testing.assert_array_equal(node.depth(image(scene()), info()), clean)


def test_a_calibration_file_stands_in_for_the_topic(rig, clean, tmp_path):
    path = tmp_path / "my camera.yaml"
    path.write_text(
        "image_width: 320\nimage_height: 96\n"
        "projection_matrix: {data: [200, 0, 159.5, 0, 0, 200, 47.5, 0, 0, 0, 1, 0]}\n"
    )
    node = rig(camera_info_url=path.as_uri()).connect()
    np.testing.assert_array_equal(node.depth(image(scene())), clean)


def test_the_size_may_change_in_mid_stream(rig, clean):
    node = rig().connect()
    node.depth(image(scene()), info())
    depth = node.depth(image(scene(0, 640, 192)), info(scaled(CAMERA, 2, 2), (640, 192)))
    np.testing.assert_allclose(cv2.resize(depth, (320, 96)), clean, 0.02)


def test_bad_intrinsics_are_named_and_never_guessed(rig):
    node = rig().connect()
    for message, cause in [
        (None, "no camera_info has arrived"),
        (info(size=(96, 320)), "width and height are swapped"),
        (info(size=(640, 480)), "for 640 x 480, but the image is 320 x 96"),
        (info(k=[0.0] * 9, p=[0.0] * 12), "zero K and P"),
        (info(p=[float("nan")] * 12), "fx must be a positive number"),
        (info(replace(CAMERA, cx=2000)), "principal point"),
        (info(scaled(CAMERA, 2, 2)), "another image size"),
        (info(Camera(1, 1, 0, 0)), "placeholder"),
    ]:
        status = node.status(image(scene()), message)
        assert status.message.startswith("no calibration: ")
        assert cause in status.message
    assert not any("depth" in answers for answers in node.heard.values())
