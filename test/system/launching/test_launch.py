"""Runs the scenario under launch_pytest where that is installed, or else under plain launch."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

pytest.importorskip("launch_ros", reason="needs ROS's launch_ros and a colcon install; see .ci/run")

from launch import LaunchService
from launch.actions import RegisterEventHandler
from launch.event_handlers import OnProcessExit

from system.launching import scenario

if find_spec("launch_pytest"):
    import launch_pytest

    @launch_pytest.fixture
    def launched(tmp_path, tiny_model):
        description = scenario.description(tmp_path, tiny_model)
        description.add_action(launch_pytest.actions.ReadyToTest())
        return description

    @pytest.mark.launch(fixture=launched)
    def test_two_cameras_and_a_replay(tiny_model):
        scenario.check(tiny_model)

else:

    def test_two_cameras_and_a_replay(tmp_path, tiny_model):
        statuses, service = [], LaunchService()
        description = scenario.description(tmp_path, tiny_model)
        on_exit = OnProcessExit(on_exit=lambda event, _: statuses.append(event.returncode))
        description.add_action(RegisterEventHandler(on_exit))
        service.include_launch_description(description)
        with ThreadPoolExecutor(1) as pool:  # launch insists on the main thread
            checked = pool.submit(scenario.check, tiny_model)
            checked.add_done_callback(lambda _: service.shutdown())
            assert service.run() == 0
        checked.result()
        assert statuses == [0] * 5
