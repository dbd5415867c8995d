"""The example's warning, launched beside the real model on a rendered drive at a parked car."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import launch_ros  # noqa: F401 (our own launch/ folder would pass for ROS's `launch`)
import pytest
from launch import LaunchDescription, LaunchService
from launch.actions import ExecuteProcess
from nav_msgs.msg import Odometry
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool

from support.rig import Rig, image, info, until
from system.launching.scenario import START_S, include
from uq_perception.ros.process import ros_context
from uq_perception.tools.demo.drive import leafy_street
from uq_perception.tools.demo.solids import Sedan
from uq_perception.tools.demo.street import CAMERA, HEIGHT, WIDTH, holding

pytestmark = pytest.mark.launch_ros
EXAMPLE = Path(__file__).parents[3] / "examples/collision_warning.py"
SPEED_M_S = 6.0
STEP_S = 0.25
PARKED_M = 27.0  # so it is reached at 4.5 s, after other cars that stand to each side
WARNING_S = 2.5


def test_it_warns_in_time_of_a_parked_car_and_of_a_blind_camera_and_of_nothing_else(tmp_path):
    (tmp_path / "car.yaml").write_text(
        "/**: {ros__parameters: {camera_height: 1.65, camera_pitch: 0.0, max_frame_age: 60.0}}"
    )
    node = include(
        "perception",
        namespace="car",
        image="image",
        camera_info="camera_info",
        model=os.environ.get("UQ_MODEL", ""),
        params_file=tmp_path / "car.yaml",
        use_sim_time="true",
    )
    arguments = ["--ros-args", "-r", "__ns:=/car", "-p", "use_sim_time:=true"]
    example = ExecuteProcess(cmd=[sys.executable, str(EXAMPLE), *arguments], output="screen")
    service = LaunchService()
    service.include_launch_description(LaunchDescription([node, example]))
    with ThreadPoolExecutor(1) as pool:  # launch insists on the main thread
        driven = pool.submit(_warnings)
        driven.add_done_callback(lambda _: service.shutdown())
        service.run()
    warnings, when_blind = driven.result()
    first_s = min(time_s for time_s, warned in warnings.items() if warned)
    assert WARNING_S <= PARKED_M / SPEED_M_S - first_s <= WARNING_S + 0.75, warnings
    assert all(warned for time_s, warned in warnings.items() if time_s >= first_s)
    assert when_blind


def _warnings():
    """The example's answer to each frame by its time, and then to a black one."""
    street = leafy_street([holding(Sedan((120, 28, 26)), 0, PARKED_M)])
    with ros_context([]):
        rig = Rig(None, ["tracks"], namespace="/car")
        try:
            return _drive(rig, street)
        finally:
            rig.close()


def _drive(rig, street):
    heard = []
    stops = []
    rig.probe.create_subscription(Bool, "collision_warning", lambda m: heard.append(m.data), 50)
    rig.probe.create_subscription(Bool, "uq_perception/stop", lambda m: stops.append(m.data), 50)
    clock = rig.probe.create_publisher(Clock, "/clock", 10)
    speeds = rig.probe.create_publisher(Odometry, "odometry", 10)
    until(lambda: heard and rig.images.get_subscription_count(), START_S)
    until(speeds.get_subscription_count)

    def answer(time_s, rgb):
        """Sends the frame, and returns the first warning after the node has judged it."""
        odometry = Odometry()
        odometry.header.stamp = stamp = Time(seconds=100 + time_s).to_msg()
        odometry.twist.twist.linear.x = SPEED_M_S
        clock.publish(Clock(clock=stamp))
        speeds.publish(odometry)
        sent_ns = rig.send(image(rgb), info(CAMERA, (WIDTH, HEIGHT)), stamp)
        until(lambda: "status" in rig.heard.get(sent_ns, {}), 60)
        count = len(stops)
        until(lambda: len(stops) > count + 2)
        return heard[-1]

    warnings = {}
    for number in range(11):
        time_s = number * STEP_S
        rgb = street.sample(time_s, SPEED_M_S * time_s).rgb
        warnings[time_s] = answer(time_s, rgb)
    return warnings, answer(time_s + STEP_S, 0 * rgb) and stops[-1]
