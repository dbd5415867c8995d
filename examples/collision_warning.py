"""A forward collision warning, as a ROS node of your own beside uq_perception's.

    python examples/collision_warning.py --ros-args -p vehicle_width:=1.8 -p warning_time:=2.5

It publishes `collision_warning`, a Bool, at 10 Hz or more. It is also true while the camera cannot
be relied on, as false must mean a free way.
"""

from contextlib import suppress
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points
from std_msgs.msg import Bool

SILENCE_S = 0.5  # after which a node that sends no `stop` is taken for dead


class CollisionWarning(Node):
    """The camera is taken to be in the middle of the vehicle, and to look straight ahead."""

    def __init__(self) -> None:
        super().__init__("collision_warning")
        self._width_m = self.declare_parameter("vehicle_width", 1.8).value
        self._time_s = self.declare_parameter("warning_time", 2.5).value
        self._must_stop = True
        self._is_threatened = False
        self._warning = self.create_publisher(Bool, "collision_warning", 10)
        self._silence = self.create_timer(SILENCE_S, lambda: self._on_stop(Bool(data=True)))
        self.create_subscription(Bool, "uq_perception/stop", self._on_stop, 1)
        self.create_subscription(PointCloud2, "uq_perception/tracks", self._on_tracks, 2)

    def _on_stop(self, message: Bool) -> None:
        """This comes ten times a second, also from a blind camera, which sends no tracks."""
        self._silence.reset()
        self._must_stop = message.data
        self._publish()

    def _on_tracks(self, cloud: PointCloud2) -> None:
        threats = list(filter(self._is_threat, read_points(cloud)))
        self._is_threatened = bool(threats)
        self._publish()
        for track in threats:
            text = f"{track['range']:.1f} m ahead, in {track['time_to_collision_lower']:.1f} s"
            self.get_logger().warning(text, throttle_duration_sec=1)

    def _publish(self) -> None:
        self._warning.publish(Bool(data=self._must_stop or self._is_threatened))

    def _is_threat(self, track: Any) -> bool:
        """Whether it may be reached soon, and is in the way now or will be by then."""
        seconds = track["time_to_collision_lower"]
        if seconds > self._time_s:
            return False
        reach_m = (self._width_m + track["width"]) / 2
        places_m = track["x"], track["x"] + track["lateral_speed"] * seconds
        return bool(min(places_m) < reach_m and max(places_m) > -reach_m)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(CollisionWarning())
