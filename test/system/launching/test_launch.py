"""Runs the scenario with no launch_pytest, and checks that every process ends cleanly."""

from concurrent.futures import ThreadPoolExecutor

import launch_ros  # noqa: F401 (our own launch/ folder would pass for ROS's `launch`)
import pytest
from launch import LaunchService
from launch.actions import RegisterEventHandler
from launch.event_handlers import OnProcessExit

from system.launching import scenario

pytestmark = pytest.mark.launch_ros


def test_two_cameras_a_rig_and_a_replay(tmp_path, tiny_model):
    statuses = []
    service = LaunchService()
    description = scenario.description(tmp_path, tiny_model)
    on_exit = OnProcessExit(on_exit=lambda event, _: statuses.append(event.returncode))
    description.add_action(RegisterEventHandler(on_exit))
    service.include_launch_description(description)
    with ThreadPoolExecutor(1) as pool:  # launch insists on the main thread
        checked = pool.submit(scenario.check, tiny_model)
        checked.add_done_callback(lambda _: service.shutdown())
        assert service.run() == 0
    checked.result()
    assert statuses == scenario.STATUSES
