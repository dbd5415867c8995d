"""The node's `odometry` input and its saved calibration, over real DDS."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.time import Time

from support.frames import CAMERA, scene
from support.replays import messages_of, run
from support.rig import image, info, until, values
from uq_perception.calibration.saved import SavedCalibration, write_saved
from uq_perception.geometry.camera import mounted, scaled, view_angles_rad
from uq_perception.geometry.images import resize_image
from uq_perception.geometry.mount import Mount
from uq_perception.io.bags.writer import write_samples
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.messages.image import image_array
from uq_perception.io.sources import open_source


def status_with_speed(one, publisher, offset_s=0):
    message = publisher.msg_type()
    now = one.probe.get_clock().now()
    message.header.stamp = Time(nanoseconds=now.nanoseconds + offset_s * 10**9).to_msg()
    publisher.publish(message)
    return one.status(image(scene(now.nanoseconds % 1000)), info())


@pytest.mark.parametrize("kind", [Odometry, TwistStamped])
def test_either_kind_of_speed_starts_the_self_calibration(rig, kind):
    one = rig(autostart=False)
    publisher = one.probe.create_publisher(kind, "odometry", 5)
    one.node.trigger_configure()
    one.node.trigger_activate()
    assert "self_calibration" not in values(one.connect().status(image(scene(0)), info()))
    until(lambda: "stamped -100" in status_with_speed(one, publisher, -100).message)
    until(lambda: values(status_with_speed(one, publisher)).get("self_calibration"))


def test_an_odometrys_poses_alone_give_the_speed(rig):
    one = rig().connect()
    publisher = one.probe.create_publisher(Odometry, "odometry", 5)
    speeds = one.node._workers[0].inputs.speeds

    def speed_m_s():
        now = one.probe.get_clock().now()
        message = Odometry()
        message.header.stamp = now.to_msg()
        message.pose.pose.position.x = 7 * (now.nanoseconds % 10**15) / 1e9
        publisher.publish(message)
        time.sleep(0.02)
        return speeds.at(now.nanoseconds, replayed=False)

    assert until(speed_m_s) == pytest.approx(7, rel=1e-3)


def test_a_saved_mount_is_picked_up(rig, tmp_path):
    path = tmp_path / "front.json"
    known = {"view_rad": view_angles_rad(CAMERA, 320, 96), "given": Mount(), "model": ""}
    write_saved(SavedCalibration(mount=Mount(2.0, 0, 0), scale=1, interval_factor=1, **known), path)
    restored = rig(self_calibration_file=str(path)).connect().serve(image(scene(0)), info())
    assert values(restored["status"])["self_calibration"] == "restored"
    told = rig(camera_height=2.0, camera_pitch=0.0).connect().depth(image(scene(0)), info())
    np.testing.assert_allclose(image_array(restored["depth"]), told, rtol=1e-4)


def test_a_file_that_is_no_calibration_is_left_alone(rig, tmp_path):
    path = tmp_path / "front.json"
    path.write_text("notes")
    rig(self_calibration_file=str(path)).diagnosis("is not a saved self-calibration")
    assert path.read_text() == "notes"


@pytest.mark.slow
def test_kitti_on_a_wrong_mount_converges_in_a_replay_as_in_predict(data, real_model, tmp_path):
    """The camera is on a vehicle of 1.25 times the size, and is said to look 3 degrees down."""
    source = open_source(data / "drives" / "kitti_0013_test", CameraFlags())
    samples = [
        replace(
            one,
            rgb=resize_image(one.rgb, (621, 188)),
            camera=mounted(scaled(one.camera, 0.5, 188 / 375), Mount()),
            depth_m=1.25 * one.depth_m[::2, ::2],
            speed_m_s=1.25 * one.speed_m_s,
        )
        for _, one in zip(range(24), source, strict=False)
    ]
    write_samples([replace(one, depth_m=None) for one in samples], tmp_path / "bag")
    saved = tmp_path / "front.json"
    parameters = tmp_path / "node.yaml"
    parameters.write_text(f"/**: {{ros__parameters: {{self_calibration_file: {saved}}}}}")
    flags = (tmp_path / "bag", "--model", real_model, "--camera-pitch", 3)
    run("replay", *flags, "--params-file", parameters, "--out", tmp_path / "result")
    topics = messages_of(tmp_path / "result")

    def d1(number):
        depth_m = image_array(topics["depth"][number])
        truth_m = samples[number].depth_m
        ratios = depth_m[truth_m > 0] / truth_m[truth_m > 0]
        return np.mean(np.maximum(ratios, 1 / ratios) < 1.25)

    first, last = (topics["status"][number].status[0] for number in (0, -1))
    assert d1(0) < 0.7 < 0.85 < d1(-1)
    assert (values(first)["calibrated"], values(last)["calibrated"]) == ("false", "true")
    assert "not the mount that was given" in last.message
    mount = json.loads(saved.read_text())["mount"]
    assert mount["height_m"] == pytest.approx(1.25 * 1.65, rel=0.06)
    assert mount["pitch_deg"] == pytest.approx(0, abs=1)

    write_samples([replace(one, depth_m=None) for one in samples[:5]], tmp_path / "short")
    run("predict", tmp_path / "short", *flags[1:], "--out", tmp_path / "predicted")
    predicted = np.load(max((tmp_path / "predicted").glob("*.npz")))["depth"]
    np.testing.assert_array_equal(predicted, image_array(topics["depth"][4]))
