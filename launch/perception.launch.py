"""The node on a live camera, with RViz if asked."""

import os
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uq_perception.io.messages.transports import sibling_info
from uq_perception.ros.launching import NAME, perception_node
from uq_perception.ros.transport import profile_setting

CONFIG = Path(get_package_share_directory("uq_perception"), "config")
ARGUMENTS = {
    "model": ("", "A model folder, or fast; overrides params_file"),
    "backend": ("", "auto, tensorrt, cpu or torch; overrides params_file"),
    "image": ("/camera/image", "The image topic"),
    "camera_info": ("", "The camera_info topic; by default the image's sibling"),
    "lidar": ("lidar", "A PointCloud2 topic to check the depth against, live"),
    "odometry": ("odometry", "The vehicle's speed, as Odometry or TwistStamped, to calibrate by"),
    "detections": ("detections", "A Detection2DArray topic, whose boxes get ranges"),
    "namespace": ("", "Of the node and its outputs"),
    "params_file": (str(CONFIG / "perception.yaml"), "The node's parameters"),
    "use_sim_time": ("false", "Take the time from /clock"),
    "rviz": ("false", "Show the outputs in RViz"),
    "fixed_frame": ("base_link", "RViz's fixed frame; without TF, use the camera's"),
}


def actions(context: LaunchContext) -> list[object]:
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    if not Path(given["params_file"]).is_file():  # launch_ros would only warn, and run on defaults
        raise FileNotFoundError(f"params_file {given['params_file']} does not exist")
    sim_time = {
        "use_sim_time": ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)
    }
    chosen = {
        name: ParameterValue(given[name], value_type=str)
        for name in ("model", "backend")
        if given[name]
    }
    image = given["image"].removesuffix("/compressed")
    if image != given["image"]:
        chosen["image_transport"] = "compressed"
    camera_info = given["camera_info"] or sibling_info(image)
    return [
        perception_node(
            name=NAME,
            namespace=given["namespace"],
            parameters=[given["params_file"], sim_time | chosen],
            remappings=[
                ("image", image),
                ("camera_info", camera_info),
                *((name, given[name]) for name in ("lidar", "odometry", "detections")),
            ],
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            namespace=given["namespace"],
            arguments=["-d", str(CONFIG / "perception.rviz"), "-f", given["fixed_frame"]],
            parameters=[sim_time],
            additional_env=profile_setting(os.environ),  # the node sets its own
            condition=IfCondition(given["rviz"]),
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])
