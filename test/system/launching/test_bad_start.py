"""A launch whose node cannot start ends with an error, and does not try for ever."""

import launch_ros  # noqa: F401 (our own launch/ folder would pass for ROS's `launch`)
import pytest
from launch import LaunchDescription, LaunchService

from system.launching.scenario import include

pytestmark = pytest.mark.launch_ros


def test_a_missing_model_fails_the_launch(tmp_path):
    service = LaunchService()
    service.include_launch_description(LaunchDescription([include("perception", model=tmp_path)]))
    assert service.run() == 1
