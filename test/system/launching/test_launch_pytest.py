"""Runs the scenario under launch_pytest, and checks that every process ends cleanly."""

import launch_pytest
import pytest
from launch.actions import RegisterEventHandler
from launch.event_handlers import OnProcessExit

from system.launching import scenario


@pytest.fixture
def statuses():
    return []


@launch_pytest.fixture
def description(tmp_path, tiny_model, statuses):
    described = scenario.description(tmp_path, tiny_model)
    on_exit = OnProcessExit(on_exit=lambda event, _: statuses.append(event.returncode))
    described.add_action(RegisterEventHandler(on_exit))
    described.add_action(launch_pytest.actions.ReadyToTest())
    return described


@pytest.mark.launch(fixture=description)
def test_two_cameras_a_rig_and_a_replay(tiny_model, statuses):
    scenario.check(tiny_model)
    yield  # until the launch has ended
    assert statuses == scenario.STATUSES
