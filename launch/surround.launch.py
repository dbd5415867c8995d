"""One node for a rig of cameras. The example's parameters are for six."""

from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uq_perception.io.messages.transports import sibling_info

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
}


def camera_names(tree: object) -> list[str]:
    """Finds `cameras` in a parameter file, whichever node or namespace it lies under."""
    if not isinstance(tree, dict):
        return []
    if "ros__parameters" in tree:
        return tree["ros__parameters"].get("cameras", [])
    return next(filter(None, map(camera_names, tree.values())), [])


def actions(context: LaunchContext) -> list[Node]:
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    if not (cameras := camera_names(yaml.safe_load(Path(given["params_file"]).read_bytes()))):
        raise ValueError(f"params_file {given['params_file']} has no `cameras`")
    chosen = {
        name: ParameterValue(given[name], value_type=str)
        for name in ("model", "backend")
        if given[name]
    }
    chosen["use_sim_time"] = ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)
    pattern = given["images"].removesuffix("/compressed")
    if "{}" not in sibling_info(pattern):  # or the cameras would share one camera_info
        raise ValueError("images must have {} for a camera's name, as in /camera/{}/image")
    if pattern != given["images"]:
        chosen["image_transport"] = "compressed"
    remappings = [(name, given[name]) for name in ("lidar", "odometry")]
    for camera in cameras:
        image = pattern.replace("{}", str(camera))
        info = sibling_info(image)
        remappings += [(f"{camera}/image", image), (f"{camera}/camera_info", info)]
    node = Node(
        package="uq_perception",
        executable="perception_node",
        name="uq_perception",
        namespace=given["namespace"],
        parameters=[given["params_file"], chosen],
        remappings=remappings,
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])
