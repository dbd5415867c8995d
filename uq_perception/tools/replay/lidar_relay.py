"""Relays a bag's LiDAR, for the node's live check during a replay."""

import logging

import numpy as np
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from uq_perception.errors import PerceptionError
from uq_perception.geometry.poses import transformed
from uq_perception.io.bags.camera import BagCamera
from uq_perception.io.bags.camera_frame import CameraFrame
from uq_perception.io.bags.kinds import CLOUD
from uq_perception.io.bags.reader import Bag, Record
from uq_perception.io.bags.storage import warn_once
from uq_perception.io.bags.topics import NO_TRUTH, cloud_topics, truth_topic
from uq_perception.io.messages.cloud import cloud_xyz
from uq_perception.io.messages.header import stamp_ns
from uq_perception.ros.conversions import cloud_message

XYZ = np.dtype([(name, "<f4") for name in "xyz"])

log = logging.getLogger(__name__)


class LidarRelay:
    """Publishes scans on `lidar` in the camera's frame, so that the node needs no tf2_ros."""

    def __init__(
        self, node: Node, bag: Bag, camera: BagCamera, frame: CameraFrame, asked: str | None
    ) -> None:
        clouds = cloud_topics(bag)
        self.topic = clouds[0] if len(clouds) == 1 else None
        if asked:
            self.topic = truth_topic(bag, asked, camera.topic)
            if asked != NO_TRUTH and bag.kinds[self.topic or ""] != CLOUD:
                raise PerceptionError(f"{asked} is not a point cloud, which the live check needs")
        elif len(clouds) > 1:
            log.info("no live check until one LiDAR is named, of %s", ", ".join(clouds))
        self.publisher = node.create_publisher(PointCloud2, "lidar", 5)
        self._bag = bag
        self._frame = frame

    def send(self, record: Record) -> None:
        if (cloud := self._bag.decoded(record)) is None:
            return
        then_ns = stamp_ns(cloud)
        optical = self._frame.name
        try:
            pose = self._frame.transforms.between(optical, then_ns, cloud.header.frame_id, then_ns)
        except PerceptionError as error:
            log.warning("no live check against %s: %s", self.topic, error)
            self.topic = None
            return
        try:
            xyz_m = transformed(cloud_xyz(cloud), pose)
        except PerceptionError as error:
            warn_once(f"{self._bag.path}: passing over a scan on {self.topic}: {error}")
            return
        header = Header(stamp=Time(nanoseconds=then_ns).to_msg(), frame_id=optical)
        ahead = np.ascontiguousarray(xyz_m[xyz_m[:, 2] > 0]).view(XYZ)[:, 0]
        self.publisher.publish(cloud_message(header, ahead))
