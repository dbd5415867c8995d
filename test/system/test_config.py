"""The shipped configuration names what the node really publishes."""

from pathlib import Path

import pytest
import yaml

from uq_perception.ros.outputs.topics import OUTPUTS
from uq_perception.ros.transport import profile_setting

pytestmark = pytest.mark.ros
ROOT = Path(__file__).parents[2]


def load(name):
    return yaml.safe_load((ROOT / "config" / name).read_text())


def test_nav2_marks_with_obstacles_and_clears_with_free_space_alone():
    costmap = load("nav2_costmap.yaml")["local_costmap"]["local_costmap"]["ros__parameters"]
    assert "plugins" not in costmap  # which would replace the user's LiDAR
    layer = costmap["camera_layer"]
    assert (
        min(costmap["width"], costmap["height"]) / 2
        > layer["camera_obstacles"]["obstacle_max_range"]
    )
    sources = [layer[name] for name in layer["observation_sources"].split()]
    roles = {
        s["topic"].removeprefix("/uq_perception/"): (s["marking"], s["clearing"]) for s in sources
    }
    assert roles == {"obstacles": (True, False), "free_space": (False, True)}
    assert {OUTPUTS[name].kind.__name__ for name in roles} == {s["data_type"] for s in sources}


def test_the_dds_profile_never_replaces_the_users_or_widens_its_reach():
    def profile(**environment):
        return "".join(Path(path).read_text() for path in profile_setting(environment).values())

    assert "<segment_size>67108864" in profile()
    assert "127.0.0.1" not in profile()
    assert "127.0.0.1" in profile(ROS_LOCALHOST_ONLY="1")
    assert "127.0.0.1" in profile(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    assert not profile(FASTRTPS_DEFAULT_PROFILES_FILE="mine.xml")
    assert not profile(FASTDDS_BUILTIN_TRANSPORTS="UDPv4")
