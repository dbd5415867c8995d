"""A rig of cameras, with a process for each. The example's parameters are for six."""

import posixpath
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uq_perception.io.messages.transports import sibling_info
from uq_perception.ros.launching import NAME, by_camera, node_parameters, perception_node
from uq_perception.system.text_files import parse_yaml, read_text

CONFIG = Path(get_package_share_directory("uq_perception"), "config")
ARGUMENTS = {
    "params_file": (str(CONFIG / "surround.yaml"), "Names the cameras, and gives their mounts"),
    "images": ("/camera/{}/image", "The image topics, with {} for a camera's name"),
    "model": ("", "A model folder, or fast; overrides params_file"),
    "backend": ("", "auto, tensorrt, cpu or torch; overrides params_file"),
    "lidar": ("lidar", "A PointCloud2 topic to check every camera's depth against, live"),
    "odometry": ("odometry", "The vehicle's speed, as Odometry or TwistStamped, to calibrate by"),
    "namespace": ("", "Of the node and its outputs"),
    "use_sim_time": ("false", "Take the time from /clock"),
    "one_process": ("false", "Serve all cameras from one node: far less memory, but slower"),
}
SHARED_INPUTS = ("lidar", "odometry")


def typed(values: dict[str, Any]) -> dict[str, Any]:
    """Keeps text as text, which launch would read as YAML again."""
    return {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in values.items()
    }


def camera_inputs(pattern: str, camera: str) -> dict[str, str]:
    image = pattern.replace("{}", camera)
    return {"image": image, "camera_info": sibling_info(image)}


def one_node(given: dict[str, str], cameras: list[str], chosen: dict[str, Any]) -> Node:
    remappings = [(name, given[name]) for name in SHARED_INPUTS]
    for camera in cameras:
        inputs = camera_inputs(given["images"], camera)
        remappings += [(f"{camera}/{name}", topic) for name, topic in inputs.items()]
    return perception_node(
        name=NAME,
        namespace=given["namespace"],
        parameters=[given["params_file"], chosen],
        remappings=remappings,
    )


def own_node(given: dict[str, str], camera: str, parameters: dict[str, Any]) -> Node:
    """Names a camera's node so that its topics are those that it would have in one node."""
    inputs = {name: given[name] for name in SHARED_INPUTS} | camera_inputs(given["images"], camera)
    inputs["detections"] = f"{camera}/detections"
    return perception_node(
        name=camera,
        namespace=posixpath.join(given["namespace"], NAME),
        parameters=[parameters],
        remappings=[(name, posixpath.join(given["root"], topic)) for name, topic in inputs.items()],
    )


def actions(context: LaunchContext) -> list[Node]:
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    pushed = context.launch_configurations.get("ros_namespace", "/")
    given["root"] = posixpath.join(pushed, given["namespace"])
    path = Path(given["params_file"])
    parameters = node_parameters(parse_yaml(read_text(path), path))
    if not parameters.get("cameras"):
        raise ValueError(f"params_file {path} has no `cameras`")
    chosen = typed({name: given[name] for name in ("model", "backend") if given[name]})
    chosen["use_sim_time"] = ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)
    if given["images"].endswith("/compressed"):
        given["images"] = given["images"].removesuffix("/compressed")
        chosen["image_transport"] = "compressed"
    if "{}" not in sibling_info(given["images"]):  # or the cameras would share one camera_info
        raise ValueError("images must have {} for a camera's name, as in /camera/{}/image")
    if IfCondition(given["one_process"]).evaluate(context):
        return [one_node(given, list(map(str, parameters["cameras"])), chosen)]
    return [
        own_node(given, camera, typed(values) | chosen)
        for camera, values in by_camera(parameters).items()
    ]


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])
