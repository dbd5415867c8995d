"""What the node asks of TF. It takes the latest transform, since sensors are fixed to a vehicle."""

from functools import cache
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.time import Time

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import Mount, mount_from_pose
from uq_perception.geometry.poses import pose_matrix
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

    def mount(self, base_frame: str, frame: str) -> Mount:
        """Returns the mount of an optical frame over `base_frame`, or the last that TF had."""
        try:
            self._poses[frame] = self.lookup(base_frame, frame)
        except PerceptionError:
            if frame not in self._poses:
                raise
        return mount_from_pose(self._poses[frame], frame, base_frame)
