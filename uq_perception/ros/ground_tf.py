"""The road's place in the camera frame, from TF."""

from typing import Any

from rclpy.node import Node
from rclpy.time import Time

from uq_perception.errors import PerceptionError
from uq_perception.messages.header import stamp_ns
from uq_perception.runtime.ground import HEIGHT_RANGE_M, Ground, ground_from_pose


class GroundFromTf:
    def __init__(self, node: Node, base_frame: str) -> None:
        try:
            import tf2_ros
        except ImportError as error:
            raise PerceptionError(
                "base_frame needs tf2_ros from a ROS 2 install; set camera_height instead"
            ) from error
        self._base_frame, self._failure = base_frame.lstrip("/"), tf2_ros.TransformException
        self._buffer = tf2_ros.Buffer()
        self._listener = tf2_ros.TransformListener(self._buffer, node)
        self._last_ns = 0

    def __call__(self, image: Any) -> Ground:
        """By the latest transform: a camera is fixed to its vehicle."""
        if stamp_ns(image) < self._last_ns:  # a looped bag; TF would refuse its "old" data
            self._buffer.clear()
        self._last_ns, frame = stamp_ns(image), image.header.frame_id.lstrip("/")
        try:
            pose = self._buffer.lookup_transform(self._base_frame, frame, Time()).transform
        except self._failure as error:
            raise PerceptionError(str(error)) from None
        at, turn = pose.translation, pose.rotation
        ground = ground_from_pose((at.x, at.y, at.z), (turn.x, turn.y, turn.z, turn.w))
        if ground.camera_height_m < HEIGHT_RANGE_M[0] / 2:
            raise PerceptionError(
                f"{frame} is not above {self._base_frame}, which must be on the road"
            )
        if ground.up[1] > -0.5:
            raise PerceptionError(f"{frame} is not an upright optical frame (z forward, y down)")
        return ground

    def close(self) -> None:
        self._listener.unregister()
