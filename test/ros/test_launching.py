"""A rig's parameter file, as the launch file hands it to each camera's process."""

import pytest
import yaml

from support.manual import ROOT
from uq_perception import PerceptionError
from uq_perception.ros.launching import by_camera, node_parameters


def cameras_of(text):
    return by_camera(node_parameters(yaml.safe_load(text)))


def test_a_camera_has_the_rigs_values_unless_it_has_its_own():
    cameras = cameras_of((ROOT / "config" / "surround.yaml").read_text())
    assert [one["output_scale"] for one in cameras.values()] == [1.0] + [0.5] * 5
    assert cameras["rear"] == {
        "model": "fast",
        "output_scale": 0.5,
        "camera_height": 1.55,
        "camera_pitch": 2,
    }


def test_only_our_nodes_parts_of_a_shared_file_count():
    text = """
    /**: {ros__parameters: {confidence: 0.8}}
    planner: {ros__parameters: {confidence: 0.1, goal.tolerance: 3}}
    car: {uq_perception: {ros__parameters: {cameras: [a], a.camera_height: 1.2}}}
    """
    assert cameras_of(text) == {"a": {"confidence": 0.8, "camera_height": 1.2}}


@pytest.mark.parametrize(
    ("more", "cause"),
    [("c: {camera_height: 1}", "the cameras are a, b"), ("self_calibration_file: x", "of its own")],
)
def test_what_no_single_process_could_notice_is_refused(more, cause):
    with pytest.raises(PerceptionError, match=cause):
        cameras_of(f"/**: {{ros__parameters: {{cameras: [a, b], {more}}}}}")
