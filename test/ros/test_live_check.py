"""The live check, with scans that lie a known factor from the tiny model's own depth."""

import itertools
import time

import numpy as np
import pytest
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from support.frames import CAMERA, scene
from support.rig import image, info, until, values
from uq_perception import Estimator
from uq_perception.geometry.camera import resized
from uq_perception.ros.conversions import cloud_message
from uq_perception.ros.outputs import lidar_check
from uq_perception.tools.replay.lidar_relay import XYZ


@pytest.fixture
def drive(rig, tiny_model):
    node = rig(outputs=(), camera_height=1.65).connect()
    scans = node.probe.create_publisher(PointCloud2, "lidar", 5)
    estimator = Estimator(tiny_model)
    until(scans.get_subscription_count)

    seeds = itertools.count()

    def go(frames, factor=1.0, frame="eye", skew_ms=-10, size=(320, 96), **changes):
        """The last frame's status."""
        camera = resized(CAMERA, (320, 96), size)
        width, height = size
        for _ in range(frames):
            rgb = scene(next(seeds), width, height)
            rows, columns = np.mgrid[:height:4, :width:8].reshape(2, -1)
            z = factor * estimator(rgb, camera).depth[rows, columns]
            xyz = [(columns - camera.cx) / camera.fx * z, (rows - camera.cy) / camera.fy * z, z]
            now_ns = time.time_ns()
            header = Header(
                stamp=Time(nanoseconds=now_ns + skew_ms * 10**6).to_msg(), frame_id=frame
            )
            cloud = cloud_message(header, np.float32(xyz).T.copy().view(XYZ)[:, 0])
            for name, value in changes.items():
                setattr(cloud, name, value)
            scans.publish(cloud)
            time.sleep(0.06)
            status = node.status(
                image(rgb), info(camera, size), stamp=Time(nanoseconds=now_ns).to_msg()
            )
        return status

    return node, go


@pytest.mark.parametrize("skew_ms", [-10, 0, 10])
def test_a_lidar_that_agrees_is_reported_and_raises_nothing(drive, skew_ms):
    node, go = drive
    status = go(7, factor=1.05, skew_ms=skew_ms)
    assert (status.message, values(status)["calibrated"]) == ("ok", "true")
    assert float(values(status)["lidar_coverage"]) == 1
    assert float(values(status)["lidar_abs_rel"]) == pytest.approx(1 - 1 / 1.05, abs=0.002)
    assert int(values(node.diagnosis("ok"))["lidar_scans"]) >= 5


def test_a_large_frame_is_scored_up_to_its_last_row_and_column(drive):
    status = drive[1](3, factor=1.05, size=(1001, 301))
    assert "lidar unusable" not in status.message
    assert float(values(status)["lidar_abs_rel"]) == pytest.approx(1 - 1 / 1.05, abs=0.005)


def test_low_coverage_withdraws_trust_once_there_is_evidence_and_clears_again(drive, monkeypatch):
    node, go = drive
    assert go(2, factor=2).message == "ok"
    status = go(5, factor=2)
    assert "the 90% interval holds 0%" in status.message
    assert (values(status)["trusted"], values(status)["calibrated"]) == ("false", "false")
    assert node.diagnosis("low coverage").level == b"\x01"
    assert go(lidar_check.WINDOW).message == "ok"
    monkeypatch.setattr(lidar_check, "SILENCE_S", 0)
    assert "lidar_coverage" not in values(node.status(image(scene()), info()))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"frame": "roof"}, "roof"),
        ({"fields": []}, "no floating-point"),
        ({"width": 3_000_000, "point_step": 0, "row_step": 0}, "point_step of 0"),
        ({"skew_ms": -9000}, "stamped"),
    ],
)
def test_a_lidar_that_cannot_be_used_is_named_and_costs_no_frame(drive, monkeypatch, fault, cause):
    monkeypatch.setattr(lidar_check, "SILENCE_S", 0.5)
    status = drive[1](10, **fault)
    assert status.message.startswith("lidar unusable")
    assert cause in status.message
    assert values(status)["trusted"] == "true"
