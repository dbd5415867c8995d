"""A bag through the node, in RViz. The arguments of perception.launch.py apply too."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, Shutdown
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

ARGUMENTS = {
    "bag": (None, "A ROS 1 or ROS 2 bag"),
    "bag_image_topic": ("", "The camera, where the bag has several"),
    "bag_lidar_topic": ("", "The LiDAR for the live check, where the bag has several"),
    "bag_odometry_topic": ("", "The speed, where the bag has several; or none"),
    "odometry": ("odometry", "Where the player publishes the speed"),
    "lidar": ("lidar", "Where the player publishes its scans"),
    "loop": ("true", "Start again at the end; false ends the launch there"),
    "image": ("/camera/image", "Where the player publishes the bag's images"),
    "camera_info": ("/camera/camera_info", "And their camera_info"),
    "use_sim_time": ("true", "Take the time from the player's /clock"),
    "rviz": ("true", "Show the outputs in RViz"),
}


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    perception = PythonLaunchDescriptionSource(
        str(Path(__file__).with_name("perception.launch.py"))
    )
    parameters = {
        "bag": ParameterValue(LaunchConfiguration("bag"), value_type=str),
        "image_topic": ParameterValue(LaunchConfiguration("bag_image_topic"), value_type=str),
        "lidar_topic": ParameterValue(LaunchConfiguration("bag_lidar_topic"), value_type=str),
        "odometry_topic": ParameterValue(LaunchConfiguration("bag_odometry_topic"), value_type=str),
        "loop": ParameterValue(LaunchConfiguration("loop"), value_type=bool),
    }
    player = Node(
        package="uq_perception",
        executable="bag_player",
        namespace=LaunchConfiguration("namespace"),
        parameters=[parameters],
        remappings=[
            (name, LaunchConfiguration(name))
            for name in ("image", "camera_info", "lidar", "odometry")
        ],
        output="screen",
        on_exit=Shutdown(),
    )
    return LaunchDescription([*declared, IncludeLaunchDescription(perception), player])
