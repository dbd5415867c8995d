"""What the node asks of TF. It takes the latest transform, since sensors are fixed to a vehicle."""

from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.time import Time

from uq_perception.errors import PerceptionError
from uq_perception.messages.header import stamp_ns
from uq_perception.messages.transform import pose_matrix, pose_of
from uq_perception.runtime.ground import HEIGHT_RANGE_M, Ground

NO_TF = "TF needs tf2_ros from a ROS 2 install"


class Transforms:
    """Subscribes only once told to listen, since a busy /tf is costly in Python."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._listener: Any = None
        self._failure: Any = None
        self._last_ns = 0

    def listen(self) -> bool:
        """From the executor. False where there is no tf2_ros."""
        if self._listener is None:
            try:
                import tf2_ros
            except ImportError:
                return False
            self._failure = tf2_ros.TransformException
            self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), self._node)
        return True

    def close(self) -> None:
        if self._listener is not None:
            self._listener.unregister()
            self._listener = None

    def notice(self, image: Any) -> None:
        """When a bag loops, TF would refuse its "old" data."""
        if stamp_ns(image) < self._last_ns and self._listener is not None:
            self._listener.buffer.clear()
        self._last_ns = stamp_ns(image)

    def lookup(self, target: str, source: str) -> np.ndarray:
        """4 x 4: `target` from `source`."""
        if (listener := self._listener) is None:
            raise PerceptionError(f"{source} is not the camera's frame, and {NO_TF}")
        try:
            found = listener.buffer.lookup_transform(target.lstrip("/"), source.lstrip("/"), Time())
        except self._failure as error:
            raise PerceptionError(f"TF has no way from {source} to {target}: {error}") from None
        return pose_matrix(pose_of(found.transform))

    def ground(self, base_frame: str, image: Any) -> Ground:
        """The z = 0 plane of `base_frame`, in the image's optical frame."""
        frame = image.header.frame_id
        upward = self.lookup(base_frame, frame)[2]
        ground = Ground(upward[:3], float(upward[3]))
        if ground.camera_height_m < HEIGHT_RANGE_M[0] / 2:
            raise PerceptionError(f"{frame} is not above {base_frame}, which must be on the road")
        if ground.up[1] > -0.5:
            raise PerceptionError(f"{frame} is not an upright optical frame (z forward, y down)")
        return ground
