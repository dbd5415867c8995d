"""What the node asks of TF. It takes the latest transform, since sensors are fixed to a vehicle."""

import threading
from functools import cache
from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import Mount, mount_from_pose
from uq_perception.geometry.place import Place, place_from_pose
from uq_perception.geometry.poses import pose_matrix, pose_numbers
from uq_perception.messages.header import stamp_ns
from uq_perception.messages.transform import pose_of

NO_TF = "TF needs tf2_ros from a ROS 2 install"


@cache
def _tf2_ros() -> Any:
    try:
        import tf2_ros
    except ImportError:
        return None
    return tf2_ros


class Transforms:
    """Subscribes only once told to listen, since a busy /tf is costly in Python."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._listener: Any = None
        self._failure: Any = None
        self._broadcaster: Any = None
        self._announcing = threading.Lock()
        self._last_ns: dict[str, int] = {}
        self._poses: dict[str, np.ndarray] = {}

    def listen(self) -> bool:
        """Starts listening, from the executor. Returns False where there is no tf2_ros."""
        if self._listener is None:
            if (tf2_ros := _tf2_ros()) is None:
                return False
            self._failure = tf2_ros.TransformException
            self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), self._node)
        return True

    def close(self) -> None:
        self._poses.clear()
        if self._listener is not None:
            self._listener.unregister()
            self._listener = None

    def notice(self, camera: str, image: Any) -> None:
        """Empties the buffer when a bag loops, as TF would refuse its "old" data."""
        if stamp_ns(image) < self._last_ns.get(camera, 0) and self._listener is not None:
            self._listener.buffer.clear()
        self._last_ns[camera] = stamp_ns(image)

    def lookup(self, target: str, source: str) -> np.ndarray:
        """Returns the 4 x 4 transform to `target` from `source`."""
        if (listener := self._listener) is None:
            raise PerceptionError(f"{source} is not the camera's frame, and {NO_TF}")
        try:
            found = listener.buffer.lookup_transform(target.lstrip("/"), source.lstrip("/"), Time())
        except self._failure as error:
            raise PerceptionError(f"TF has no way from {source} to {target}: {error}") from None
        return pose_matrix(pose_of(found.transform))

    def mount(self, base_frame: str, frame: str) -> tuple[Mount, Place]:
        """Returns how an optical frame sits in `base_frame`, or the last that TF had of that."""
        try:
            self._poses[frame] = self.lookup(base_frame, frame)
        except PerceptionError:
            if frame not in self._poses:
                raise
        pose = self._poses[frame]
        return mount_from_pose(pose, frame, base_frame), place_from_pose(pose)

    def announce(self, parent: Header, child: str, parent_from_child: np.ndarray) -> None:
        """Publishes a 4 x 4 transform, where there is a TF to hear it."""
        if (tf2_ros := _tf2_ros()) is None:
            return
        link = TransformStamped(header=parent, child_frame_id=child)
        at, turn = link.transform.translation, link.transform.rotation
        at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w = pose_numbers(parent_from_child)
        with self._announcing:
            self._broadcaster = self._broadcaster or tf2_ros.TransformBroadcaster(self._node)
            self._broadcaster.sendTransform(link)
