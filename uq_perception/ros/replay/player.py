"""Feeds a bag to the node in lock-step: the next frame goes once the last is answered."""

import logging
import math
import posixpath
import sys
import time
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from uq_perception.data.bags.camera import BagCamera, PlaybackClock
from uq_perception.data.bags.reader import Bag, Record
from uq_perception.data.bags.topics import OWN_TOPICS, Topics
from uq_perception.data.camera_flags import CameraFlags
from uq_perception.errors import PerceptionError
from uq_perception.messages.header import cdr_stamp_ns, stamp_ns
from uq_perception.messages.image import image_rgb
from uq_perception.perception.frame import NS_PER_S
from uq_perception.ros.conversions import camera_info_message, image_message, status_values
from uq_perception.ros.node import NAME
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.process import run_executable
from uq_perception.ros.replay.lidar_relay import LidarRelay

# Generous, since the first frame may have to wait for an export or an engine build.
PATIENCE_S = 900.0
SETTLE_S, LOST_S, ATTEMPTS = 0.5, 5.0, 6
CLOCK_PERIOD_S = 0.2
SCENERY = {"tf2_msgs/msg/TFMessage", "sensor_msgs/msg/PointCloud2"}

log = logging.getLogger(__name__)


class Player:
    """Publishes `image`, `camera_info`, `odometry` and /clock, and collects the node's `outputs`.

    `check` is called while it waits, and may raise to give up.
    """

    def __init__(
        self,
        node: Node,
        camera: BagCamera,
        outputs: Collection[str] = (),
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self._node = node
        self._wanted = set(outputs)
        self._check = check
        self._playback = PlaybackClock()
        self._now = Clock()
        self._camera = camera
        self._odometry = camera.odometry_topic and node.create_publisher(Odometry, "odometry", 10)
        self._image = node.create_publisher(Image, "image", 2)
        self._info = node.create_publisher(CameraInfo, "camera_info", 10)
        self._clock = node.create_publisher(Clock, "/clock", 10)
        self._scenery: dict[str, Any] = {}
        self._heard: dict[str, bytes] = {}
        self._stamp_ns = -1
        self._status = self._listen("status", DiagnosticArray)
        for name in outputs:
            self._listen(name, OUTPUTS[name].kind)

    def _listen(self, name: str, kind: type) -> Any:
        in_list = not hasattr(kind, "header")

        def keep(cdr: bytes) -> None:
            if cdr_stamp_ns(cdr, in_list=in_list) == self._stamp_ns:
                self._heard[name] = cdr

        return self._node.create_subscription(kind, f"{NAME}/{name}", keep, 10, raw=True)

    def wait(self, done: Callable[[], object], limit_s: float) -> bool:
        deadline_s = time.monotonic() + limit_s
        while not done() and time.monotonic() < deadline_s:
            self._check()
            rclpy.spin_once(self._node, timeout_sec=0.02)
        return bool(done())

    def wait_until_ready(self) -> None:
        """Waits until the node is active, and each side has discovered the other.

        Subscriptions are announced in order. So once the node's diagnostics reach the one that is
        made last, it knows all of ours, and nothing that it publishes will be lost.
        """
        states = []

        def note(message: DiagnosticArray) -> None:
            for status in message.status:
                if status.name == posixpath.dirname(self._status.topic_name):
                    states.append(status_values(status).get("state"))

        def ready() -> bool:
            return states[-1:] == ["active"] and self._image.get_subscription_count() > 0

        diagnostics = self._node.create_subscription(DiagnosticArray, "/diagnostics", note, 10)
        if not self.wait(ready, PATIENCE_S):
            raise PerceptionError(f"no active node has subscribed to {self._image.topic_name}")
        self._node.destroy_subscription(diagnostics)
        self.wait(self._info.get_subscription_count, LOST_S)  # a node may use a file instead
        if self._odometry:
            self.wait(self._odometry.get_subscription_count, LOST_S)

    def play(self, bag: Bag, lidar: LidarRelay) -> Iterator[tuple[Record, dict[str, bytes] | None]]:
        """Yields each record of the bag, and with an image the node's serialised answers."""
        topics = [topic for topic in bag.kinds if not topic.startswith(f"/{NAME}/")]
        self._playback = PlaybackClock()
        for record in bag.records(topics):
            if record.topic == self._camera.topic:
                yield record, self._frame(record)
                continue
            if record.topic == lidar.topic:
                lidar.send(record)
            taken = (
                record.topic.startswith(OWN_TOPICS) or record.topic == lidar.publisher.topic_name
            )
            if record.kind in SCENERY and not taken:
                self._show(record)
            yield record, None

    def _frame(self, record: Record) -> dict[str, bytes]:
        message, header = record.message(), _header(record.cdr)
        try:
            rgb = image_rgb(message)
        except PerceptionError as error:
            log.warning("skipping the frame stamped %d: %s", stamp_ns(message), error)
            return {}
        info = self._camera.info(message, record.time_ns, (rgb.shape[1], rgb.shape[0]))
        inputs = info and camera_info_message(header, info), image_message(header, rgb)
        self._stamp_ns = stamp_ns(message)
        now = Time(nanoseconds=self._playback.tick(self._stamp_ns, record.time_ns))
        self._now = Clock(clock=now.to_msg())
        for _ in range(ATTEMPTS):  # a frame may be dropped as it overtook the first camera_info
            status = self._exchange(*inputs)
            if (published := status_values(status).get("outputs")) is not None:
                return self._answers(self._wanted.intersection(published.split()))
            self.wait(lambda: False, SETTLE_S)
        raise PerceptionError(
            f"the node did not serve the frame stamped {self._stamp_ns}: {status.message}"
        )

    def _exchange(self, info: CameraInfo | None, image: Image) -> DiagnosticStatus:
        """Sends the frame, and waits for its status.

        It is sent again only if the node left meanwhile. A copy sent to a slow node would be
        answered too, and where stamps repeat that answer would pass for the next frame's.
        """
        self._heard = {}
        while "status" not in self._heard:
            if not self._image.get_subscription_count():
                self.wait_until_ready()
            self._clock.publish(self._now)
            if info:  # without one, the node may have a calibration file
                self._info.publish(info)
            if self._odometry:
                self._odometry.publish(self._speed_message(image.header))
            self._image.publish(image)
            self._await(lambda: "status" in self._heard or not self._image.get_subscription_count())
        return deserialize_message(self._heard["status"], DiagnosticArray).status[0]

    def _speed_message(self, header: Header) -> Odometry:
        """Gives a frame a speed of its own stamp, so that the node has no other to choose from."""
        message, speed_m_s = Odometry(header=header), self._camera.speeds.at(self._stamp_ns)
        message.twist.twist.linear.x = math.nan if speed_m_s is None else speed_m_s
        return message

    def _answers(self, names: set[str]) -> dict[str, bytes]:
        self._await(lambda: names <= self._heard.keys())
        return self._heard

    def _await(self, done: Callable[[], object]) -> None:
        for _ in range(round(PATIENCE_S / CLOCK_PERIOD_S)):
            if self.wait(done, CLOCK_PERIOD_S):
                return
            self._clock.publish(self._now)  # again, as /clock is best effort
        raise PerceptionError(f"the node has not answered for {PATIENCE_S:.0f} s")

    def _show(self, record: Record) -> None:
        if record.topic not in self._scenery:
            package, _, name = record.kind.split("/")
            qos = QoSProfile(depth=100 if package == "tf2_msgs" else 2)
            if record.topic == "/tf_static":
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            try:
                kind = getattr(import_module(f"{package}.msg"), name)
            except ImportError:  # the ROS wheels have no tf2_msgs, and no RViz to want it
                self._scenery[record.topic] = None
            else:
                self._scenery[record.topic] = self._node.create_publisher(kind, record.topic, qos)
                self.wait(lambda: False, SETTLE_S)
        if self._scenery[record.topic]:
            self._scenery[record.topic].publish(record.cdr)


def _header(cdr: bytes) -> Header:
    """Reads the header of any serialised message."""
    return deserialize_message(cdr, Header)


def player_main() -> int:
    """The entry point of the `bag_player` executable."""
    return run_executable(_play_from_parameters, sys.argv)


def _play_from_parameters() -> int:
    """Plays a bag no faster than it was recorded, once or for ever."""
    node = Node("bag_player")
    defaults = {
        "bag": "",
        "image_topic": "",
        "lidar_topic": "",
        "odometry_topic": "",
        "loop": False,
    }
    values = (node.declare_parameter(*item).value for item in defaults.items())
    path, image, scans, odometry, loop = values
    if not path:
        raise PerceptionError("give the bag to play, as bag:=PATH")
    with Bag(Path(path).expanduser()) as bag:
        camera = BagCamera(bag, CameraFlags(), Topics(image, odometry=odometry))
        player, lidar = Player(node, camera), LidarRelay(node, bag, camera.topic, scans)
        player.wait_until_ready()
        while True:
            offset_s, frames = None, 0
            for record, answers in player.play(bag, lidar):
                offset_s = offset_s or time.monotonic() - record.time_ns / NS_PER_S
                player.wait(lambda: False, offset_s + record.time_ns / NS_PER_S - time.monotonic())
                frames += bool(answers)
            log.info("played %d frames of %s", frames, camera.topic)
            if not loop:
                return 0
