"""What the node asks of TF. It takes the latest transform, since sensors are fixed to a vehicle."""

import threading
from typing import Any

import numpy as np
import yaml
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from uq_perception.errors import PerceptionError
from uq_perception.geometry.mount import Mount, mount_from_pose
from uq_perception.geometry.optical_frame import RIGHT_SUFFIX, beside, is_left_frame, optical_frame
from uq_perception.geometry.planar_pose import PlanarPose, planar_pose_of
from uq_perception.geometry.poses import pose_matrix, pose_numbers
from uq_perception.io.messages.header import stamp_ns
from uq_perception.io.messages.transform import pose_of
from uq_perception.ros.optional import tf2_ros

NO_TF = "TF needs tf2_ros from a ROS 2 install"


class Transforms:
    """A TF buffer and broadcaster. It listens only once told to: a busy /tf is slow in Python."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._listener: Any = None
        self._broadcaster: Any = None
        self._announcing = threading.Lock()
        self._last_ns: dict[str, int] = {}
        self._poses: dict[str, np.ndarray] = {}
        self._optical: dict[str, tuple[tuple[str, str], str]] = {}  # by topic, with what it is of
        self._right_cameras: dict[str, tuple[str, np.ndarray]] = {}  # parents and poses

    def listen(self) -> bool:
        """Starts listening, from the executor. Returns False where there is no tf2_ros."""
        if tf2_ros and self._listener is None:
            self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), self._node)
        return self._listener is not None

    def close(self) -> None:
        self._poses.clear()
        self._optical.clear()
        if self._listener is not None:
            self._listener.unregister()
            self._listener = None

    def notice(self, camera: str, image: Any) -> None:
        """Empties the buffer when a bag loops, as TF would refuse its "old" data."""
        if stamp_ns(image) < self._last_ns.get(camera, 0) and self._listener is not None:
            self._listener.buffer.clear()
        self._last_ns[camera] = stamp_ns(image)

    def own_frame(self, header: Header, topic: str, baseline_m: float) -> str:
        """Returns the optical frame of a camera whose images have this header.

        A stereo pair's right camera that names the left one's frame gets its own, on /tf.
        """
        named = header.frame_id.lstrip("/")
        frame = self._optical_frame(named, topic)
        if not is_left_frame(named, baseline_m):
            return frame
        self._right_cameras[frame + RIGHT_SUFFIX] = frame, beside(baseline_m)
        parent = Header(stamp=header.stamp, frame_id=frame)
        self.announce(parent, frame + RIGHT_SUFFIX, beside(baseline_m))
        return frame + RIGHT_SUFFIX

    def _optical_frame(self, named: str, topic: str) -> str:
        if (listener := self._listener) is None or "optical" in named:
            return named
        tree = listener.buffer.all_frames_as_string()  # shows a change; the YAML always changes
        known = self._optical.get(topic)
        # Once found it stays, as the buffer is emptied when a bag loops.
        if known is None or known[0][0] != named or (known[1] == named and known[0][1] != tree):
            links = yaml.load(listener.buffer.all_frames_as_yaml(), yaml.BaseLoader) or {}
            parents = {child: link["parent"] for child, link in links.items()}
            found = optical_frame(named, parents, lambda frame: self.lookup(named, frame), topic)
            known = self._optical[topic] = (named, tree), found
        return known[1]

    def lookup(self, target: str, source: str) -> np.ndarray:
        """Returns the 4 x 4 transform to `target` from `source`."""
        if source in self._right_cameras:
            parent, pose = self._right_cameras[source]
            return self.lookup(target, parent) @ pose
        if target in self._right_cameras:
            return np.linalg.inv(self.lookup(source, target))
        if target == source:
            return np.eye(4)
        if (listener := self._listener) is None:
            raise PerceptionError(f"{source} is not the camera's frame, and {NO_TF}")
        try:
            found = listener.buffer.lookup_transform(target.lstrip("/"), source.lstrip("/"), Time())
        except tf2_ros.TransformException as error:
            raise PerceptionError(f"TF has no way from {source} to {target}: {error}") from None
        return pose_matrix(pose_of(found.transform))

    def mount(self, base_frame: str, frame: str) -> tuple[Mount, PlanarPose]:
        """Returns how an optical frame sits in `base_frame`, or the last that TF had of that."""
        try:
            self._poses[frame] = self.lookup(base_frame, frame)
        except PerceptionError:
            if frame not in self._poses:
                raise
        pose = self._poses[frame]
        return mount_from_pose(pose, frame, base_frame), planar_pose_of(pose)

    def announce(self, parent: Header, child: str, parent_from_child: np.ndarray) -> None:
        """Publishes a 4 x 4 transform, where there is a TF to hear it."""
        if tf2_ros is None:
            return
        link = TransformStamped(header=parent, child_frame_id=child)
        t = link.transform.translation
        q = link.transform.rotation
        t.x, t.y, t.z, q.x, q.y, q.z, q.w = pose_numbers(parent_from_child)
        with self._announcing:
            self._broadcaster = self._broadcaster or tf2_ros.TransformBroadcaster(self._node)
            self._broadcaster.sendTransform(link)
