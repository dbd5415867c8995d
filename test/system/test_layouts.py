"""The viewers' layouts, held to a running node. Neither viewer runs in these tests."""

import json
import re
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from support.frames import scene
from support.rig import image, info, until
from uq_perception.ros.outputs.topics import OUTPUTS

pytestmark = pytest.mark.ros
CONFIG = Path(__file__).parents[2] / "config"
RVIZ = yaml.safe_load((CONFIG / "perception.rviz").read_text())
FOXGLOVE = json.loads((CONFIG / "foxglove_layout.json").read_text())
MAIN = ["depth", "uncertainty", "sky_mask", "anomaly_mask"]
SPATIAL = ["object_markers", "tracks", "points", "obstacles", "free_space", "scan", "occupancy"]
# The name of RViz's display for each type that the viewers draw.
DISPLAYS = {
    "sensor_msgs/msg/Image": "Image",
    "sensor_msgs/msg/PointCloud2": "PointCloud2",
    "sensor_msgs/msg/LaserScan": "LaserScan",
    "nav_msgs/msg/OccupancyGrid": "Map",
    "visualization_msgs/msg/MarkerArray": "MarkerArray",
}


def offer(node, topic):
    """Returns the node's publisher of a topic, which is named as a layout names it."""
    name = f"{node.namespace}/{topic.lstrip('/')}"
    (found,) = until(lambda: node.probe.get_publishers_info_by_topic(name))
    return found


def short(topic):
    return topic.rpartition("uq_perception/")[2]


def field_names(cloud):
    return {field.name for field in cloud.fields}


@pytest.fixture
def served(rig):
    """A node, and its messages for one frame."""
    node = rig([*MAIN, "tracks", "points", "obstacles", "free_space"]).connect()
    return node, node.serve(image(scene()), info())


def test_rviz_shows_the_nodes_topics_with_their_types_fields_and_qos(served):
    node, messages = served
    displays = [one for one in RVIZ["Visualization Manager"]["Displays"] if "Topic" in one]
    enabled = [short(one["Topic"]["Value"]) for one in displays if one["Enabled"]]
    assert enabled == MAIN + SPATIAL
    for display in displays:
        topic = display["Topic"]
        assert short(topic["Value"]) in OUTPUTS
        assert not topic["Value"].startswith("/")  # or it would not follow the namespace
        publisher = offer(node, topic["Value"])
        assert display["Class"] == f"rviz_default_plugins/{DISPLAYS[publisher.topic_type]}"
        for policy in ("Reliability", "Durability"):
            offered = getattr(publisher.qos_profile, policy.lower())
            assert topic[f"{policy} Policy"] == offered.name.replace("_", " ").title()

        message = messages.get(short(topic["Value"]))
        if getattr(message, "encoding", "") == "32FC1":
            assert display["Normalize Range"] is False  # RViz cannot normalise infinities
            assert display["Min Value"] < display["Max Value"]
        if display["Class"].endswith("PointCloud2"):
            colour = {"FlatColor": "x", "RGB8": "rgb", "Intensity": display.get("Channel Name")}
            assert {*"xyz", colour[display["Color Transformer"]]} <= field_names(message)
    assert RVIZ["Window Geometry"].keys() >= {"Hide Left Dock", "Hide Right Dock"}


def test_foxglove_shows_the_nodes_topics_with_their_types_and_fields(served):
    node, messages = served
    panels = FOXGLOVE["configById"]
    laid_out = re.findall(r"\w+!\w+", json.dumps(FOXGLOVE["layout"]))
    assert sorted(laid_out) == sorted(panels)
    shown = []
    for name in laid_out:
        panel = panels[name]
        kind = name.partition("!")[0]
        if kind == "Image":
            topic = panel["imageMode"]["imageTopic"]
            assert DISPLAYS[offer(node, topic).topic_type] == "Image"
            shown.append(topic)
        elif kind == "3D":
            for topic, settings in panel["topics"].items():
                assert DISPLAYS[offer(node, topic).topic_type] != "Image"
                assert settings["visible"]
                if "colorField" in settings:
                    assert settings["colorField"] in field_names(messages[short(topic)])
                shown.append(topic)
        else:
            path = panel[{"Indicator": "path", "RawMessages": "topicPath"}[kind]]
            topic, field = path.removesuffix("[0]").split(".")
            package, _, message = offer(node, topic).topic_type.split("/")
            assert hasattr(getattr(import_module(f"{package}.msg"), message)(), field)
            shown.append(topic)
    expected = [*MAIN, *SPATIAL, "planner_view", "preview", "stop", "status"]
    assert shown == [f"/uq_perception/{name}" for name in expected]
    assert re.findall(r'"(/[^".]+)', json.dumps(panels)) == shown  # and no topic goes unchecked


def test_foxgloves_stop_light_reads_true_as_stop():
    rules = FOXGLOVE["configById"]["Indicator!stop"]["rules"]
    labels = {(rule["operator"], json.loads(rule["rawValue"])): rule["label"] for rule in rules}
    assert labels == {("=", True): "Stop", ("=", False): "Trusted"}
