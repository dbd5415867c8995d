"""Two live cameras, two rigs and a replay in one launch, from the colcon-installed package."""

import os
from pathlib import Path

import cv2
import numpy as np
import psutil
import yaml
from ament_index_python.packages import get_package_share_directory
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, TransformStamped
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster

from support.frames import CAMERA, ROAD, ROAD_CAMERA, scene
from support.rig import Rig, compressed, image, info, until, values, xyz
from uq_perception import Estimator
from uq_perception.io.bags.writer import write_samples
from uq_perception.io.messages.image import image_array
from uq_perception.ros.conversions import cloud_message
from uq_perception.ros.process import ros_context
from uq_perception.tools.demo.street import open_street
from uq_perception.tools.replay.lidar_relay import XYZ

FRAMES, START_S = 3, 240
STATUSES = [-9] + [0] * 7  # of the process that is killed, and of all at the end


def include(name, **arguments):
    path = Path(get_package_share_directory("uq_perception"), "launch", f"{name}.launch.py")
    given = {key: str(value) for key, value in arguments.items()}.items()
    action = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(path)), launch_arguments=given
    )
    return GroupAction([action])


def description(folder, tiny_model):
    write_samples(open_street(FRAMES), folder / "bag")
    parameters = {"model": str(tiny_model), "base_frame": "footprint"}
    (folder / "front.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
    pair = {"cameras": ["front", "rear"], "output_scale": 0.5, "front": {"output_scale": 1.0}}
    (folder / "rig.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": pair}}))
    rig = {"images": "cam/{}/rect", "model": tiny_model}
    return LaunchDescription(
        [
            include(
                "perception",
                namespace="front",
                image="/wide/rect",
                lidar="/roof/points",
                params_file=folder / "front.yaml",
            ),
            include(
                "perception",
                namespace="rear",
                image="/back/image/compressed",
                camera_info="/back/calibration",
                model=tiny_model,
                backend="cpu",
            ),
            include("surround", namespace="rig", one_process=True, **rig),
            include("surround", namespace="apart", params_file=folder / "rig.yaml", **rig),
            include(
                "replay",
                namespace="replay",
                bag=folder / "bag",
                model=os.environ.get("UQ_MODEL", tiny_model),
                rviz="false",
            ),
        ]
    )


def check(tiny_model):
    with ros_context([]):
        rigs = [
            Rig(None, ["depth", "free_space"], namespace=n) for n in ("/front", "/rear", "/replay")
        ]
        for namespace in ("/rig", "/apart"):
            rigs += [Rig(None, namespace=namespace, camera=name) for name in ("front", "rear")]
        try:
            _check_replay(rigs[2])
            _check_surround(*rigs[3:5])
            _check_surround(*rigs[5:])
            _check_restart(*rigs[5:])
            _check_live(*rigs[:2], Estimator(tiny_model))
        finally:
            for rig in rigs:
                rig.close()


def _check_replay(replay):
    """The bag's stamps are from 1970, so its frames are fresh only on the player's clock."""

    def fresh():
        heard = list(replay.heard.values())
        whole = [a for a in heard if len(a) == 3 and "stale" not in a["status"].status[0].message]
        return len(whole) == FRAMES and whole

    assert image_array(until(fresh, START_S)[0]["depth"]).shape == (250, 828)


def _check_surround(front, rear):
    """The example's cameras have their own topics and parameters."""
    for name, rig, rows in (("front", front, 96), ("rear", rear, 48)):
        rig.images = rig.probe.create_publisher(Image, f"cam/{name}/rect", 5)
        rig.infos = rig.probe.create_publisher(CameraInfo, f"cam/{name}/camera_info", 5)
        assert len(rig.connect(START_S).depth(image(scene()), info())) == rows


def _check_restart(front, rear):
    """A camera's process that is killed comes back, and the other's goes on meanwhile."""
    wanted = {"__node:=rear", "__ns:=/apart/uq_perception"}
    (process,) = (one for one in psutil.Process().children() if wanted <= set(one.cmdline()))
    process.kill()
    assert len(front.depth(image(scene(1)), info())) == 96
    assert len(rear.connect(START_S).depth(image(scene()), info())) == 48


def _check_live(front, rear, estimator):
    front.images = front.probe.create_publisher(Image, "/wide/rect", 5)
    front.infos = front.probe.create_publisher(CameraInfo, "/wide/camera_info", 5)
    rear.images = rear.probe.create_publisher(CompressedImage, "/back/image/compressed", 5)
    rear.infos = rear.probe.create_publisher(CameraInfo, "/back/calibration", 5)
    front.connect(START_S)
    rear.connect(START_S)

    png = compressed(cv2.imencode(".png", scene()[..., ::-1])[1], "png")
    np.testing.assert_array_equal(rear.depth(png, info()), estimator(scene(), CAMERA).depth)
    assert "stale" in rear.status(png, info(), stamp=Time(sec=1)).message  # it is on the wall clock
    unplaced = front.serve(image(ROAD), info(ROAD_CAMERA))
    assert "no transform" in unplaced["status"].message
    assert (values(unplaced["status"])["trusted"], unplaced["free_space"].width) == ("false", 0)

    mount = TransformStamped(child_frame_id="eye")
    mount.header.frame_id = "footprint"
    mount.transform.translation.z = 1.2
    mount.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)
    StaticTransformBroadcaster(front.probe).sendTransform(mount)
    until(lambda: "no transform" not in front.status(image(scene()), info()).message)
    answers = front.serve(image(ROAD ^ 1), info(ROAD_CAMERA))  # a new picture, or it is frozen
    assert values(answers["status"])["trusted"] == "true"
    np.testing.assert_allclose(image_array(answers["depth"])[90], 1.2 * ROAD_CAMERA.fy / 42.5, 0.02)
    assert len(xyz(answers["free_space"])) > 100
    _check_lidar(front)


def _check_lidar(front):
    """Returns from the road 5 to 10 m ahead, in the vehicle's frame, reach the camera's by TF."""
    x, y = np.mgrid[5:10:0.1, -2:2:0.2].reshape(2, -1)
    road = np.float32([x, y, 0 * x]).T.copy().view(XYZ)[:, 0]
    scans = front.probe.create_publisher(PointCloud2, "/roof/points", 5)

    def figures():
        stamp = front.probe.get_clock().now().to_msg()
        scans.publish(cloud_message(Header(stamp=stamp, frame_id="footprint"), road))
        status = values(front.status(image(ROAD), info(ROAD_CAMERA), stamp=stamp))
        return "lidar_abs_rel" in status and status

    assert float(until(figures)["lidar_abs_rel"]) < 0.03
