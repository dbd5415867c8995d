"""Feeds a bag to the node in lock-step: the next frame goes once the last is answered."""

import logging
import math
import posixpath
import sys
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Bool, Header

from uq_perception.core.faults import DroppedFrameError, Fault
from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.geometry.images import image_size
from uq_perception.io.bags.camera import BagCamera, PlaybackClock
from uq_perception.io.bags.camera_frame import CameraFrame
from uq_perception.io.bags.kinds import CLOUD, TF
from uq_perception.io.bags.pictures import Picture, walk
from uq_perception.io.bags.reader import Bag, Record
from uq_perception.io.bags.storage import LATEST_NS
from uq_perception.io.bags.topics import OWN_TOPICS, Topics
from uq_perception.io.bags.writer import STATIC_TF, static_link
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.messages.header import cdr_stamp_ns, frame_id, stamp_ns
from uq_perception.io.recording import Skips
from uq_perception.ros.conversions import camera_info_message, image_message, status_values
from uq_perception.ros.launching import NAME
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.process import run_executable
from uq_perception.tools.replay.lidar_relay import LidarRelay

# Generous, since the first frame may have to wait for an export or an engine build.
PATIENCE_S = 900.0
SETTLE_S = 0.5
DISCOVERY_S = 5.0
ATTEMPTS = 6
CLOCK_PERIOD_S = 0.2
RELAYED = {TF, CLOUD}
STOP = "stop"

log = logging.getLogger(__name__)


class Player:
    """Publishes `image`, `camera_info`, `odometry` and /clock, and collects the node's `outputs`.

    `check` is called while it waits, and may raise to give up.
    """

    def __init__(
        self,
        node: Node,
        camera: BagCamera,
        frame: CameraFrame,
        outputs: Collection[str] = (),
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self._node = node
        self._wanted = set(outputs)
        self._check = check
        self._playback = PlaybackClock()
        self._now = Clock()
        self._camera = camera
        self._optical = frame
        self.skips = Skips(camera.name)
        self._odometry = camera.odometry_topic and node.create_publisher(Odometry, "odometry", 10)
        self._image = node.create_publisher(Image, "image", 2)
        self._info = node.create_publisher(CameraInfo, "camera_info", 10)
        self._clock = node.create_publisher(Clock, "/clock", 10)
        self._relays: dict[str, Any] = {}
        self._heard: dict[str, bytes] = {}
        self._stamp_ns = -1
        self._status = self._listen("status", DiagnosticArray)
        self._stops: list[Bool] = []  # the latest last
        if STOP in outputs:
            node.create_subscription(Bool, f"{NAME}/{STOP}", self._stops.append, 10)
        for name in outputs:
            if name != STOP:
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
        self.wait(self._info.get_subscription_count, DISCOVERY_S)  # a node may use a file instead
        if self._odometry:
            self.wait(self._odometry.get_subscription_count, DISCOVERY_S)

    def play(
        self, bag: Bag, lidar: LidarRelay, numbers: Sequence[int]
    ) -> Iterator[Record | tuple[int, dict[str, bytes]]]:
        """Yields the bag's records around these frames, and the node's serialised answers to each.

        The answers come with their frame's time, and are none for a frame that was skipped.
        """
        unseen = len(numbers)
        self._playback = PlaybackClock()
        self.skips.restart(len(numbers), self._camera.lost)
        for item in self._records(bag, numbers):
            if isinstance(item, Picture):
                unseen -= 1
                yield item.time_ns, self._attempt(item)
                continue
            if item.topic == lidar.topic:
                lidar.send(item)
            taken = item.topic.startswith(OWN_TOPICS) or item.topic == lidar.publisher.topic_name
            if item.kind in RELAYED and not taken and item.cdr:
                self._relay(item)
            yield item
        self.skips.finish(unseen)

    def _records(self, bag: Bag, numbers: Sequence[int]) -> Iterator[Record | Picture]:
        """Yields a part of a bag, after the static transforms and camera_info from before it."""
        camera = self._camera
        times_ns = camera.recorded_ns
        others = [t for t in bag.kinds if not t.startswith(f"/{NAME}/") and t != camera.topic]
        is_last = numbers[-1] == bag.counts[camera.topic] - 1
        since_ns = int(times_ns[numbers[0] - 1]) + 1 if numbers[0] else 0
        until_ns = LATEST_NS - 1 if is_last else int(times_ns[: numbers[-1] + 2][-1]) - 1
        if self._optical.link:
            yield static_link(int(times_ns[numbers[0]]), self._optical.name, *self._optical.link)
        if since_ns:
            infos = deque(bag.records([camera.info_topic or ""], 0, since_ns), maxlen=1)
            for record in (*bag.records([STATIC_TF], 0, since_ns), *infos):
                yield record._replace(time_ns=since_ns)
        between_ns = since_ns, max(until_ns, int(times_ns[numbers[-1]]))
        yield from walk(bag, camera.topic, times_ns, numbers, others, between_ns)

    def _attempt(self, picture: Picture) -> dict[str, bytes]:
        if isinstance(picture.rgb, PerceptionError):
            self.skips.skip(picture.rgb)
            return {}
        try:
            answers = self._frame(picture, picture.rgb)
        except DroppedFrameError as error:
            if not self.skips.any_passed:
                raise
            self.skips.skip(error)
            return {}
        self.skips.passed()
        return answers

    def _frame(self, picture: Picture, rgb: np.ndarray) -> dict[str, bytes]:
        self._stamp_ns = stamp_ns(picture.message)
        recorded = picture.message.header
        own = frame_id(picture.message) == self._optical.named != self._optical.name
        header = Header(frame_id=self._optical.name if own else recorded.frame_id)
        header.stamp.sec, header.stamp.nanosec = recorded.stamp.sec, recorded.stamp.nanosec
        if info := self._camera.info(picture, image_size(rgb)):
            info = replace(info, p=(*info.p[:3], 0.0, *info.p[4:]))  # the frame has any baseline
        inputs = info and camera_info_message(header, info), image_message(header, rgb)
        now = Time(nanoseconds=self._playback.tick(self._stamp_ns, picture.time_ns))
        self._now = Clock(clock=now.to_msg())
        for _ in range(ATTEMPTS):  # a frame may be dropped as it overtook the first camera_info
            status = self._exchange(*inputs)
            values = status_values(status)
            if (published := values.get("outputs")) is not None:
                answers = self._answers(self._wanted.intersection(published.split()))
                return answers | self._stop(trusted=values["trusted"] == "true")
            self.wait(lambda: False, SETTLE_S)
        cause = f"the node did not serve the frame stamped {self._stamp_ns}: {status.message}"
        if status.message.startswith(Fault.NO_INTRINSICS.label):
            raise DroppedFrameError(Fault.NO_INTRINSICS, f"{self._camera.path}: {cause}")
        raise PerceptionError(cause)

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
        message = Odometry(header=header)
        speed_m_s = self._camera.speeds.at(self._stamp_ns)
        message.twist.twist.linear.x = math.nan if speed_m_s is None else speed_m_s
        return message

    def _answers(self, names: set[str]) -> dict[str, bytes]:
        self._await(lambda: names <= self._heard.keys())
        return self._heard

    def _stop(self, *, trusted: bool) -> dict[str, bytes]:
        """Returns `~/stop` as it stands after a frame, if that is wanted.

        It has no stamp and a timer of its own, so the next message may still be from before the
        frame. The one after that is not, and is awaited unless the last agrees with the status.
        """
        if STOP not in self._wanted:
            return {}
        stops = self._stops
        heard = len(stops)
        self._await(lambda: len(stops) >= heard + 2 or (stops and stops[-1].data != trusted))
        del stops[:-1]
        return {STOP: serialize_message(stops[-1])}

    def _await(self, done: Callable[[], object]) -> None:
        for _ in range(round(PATIENCE_S / CLOCK_PERIOD_S)):
            if self.wait(done, CLOCK_PERIOD_S):
                return
            self._clock.publish(self._now)  # again, as /clock is best effort
        raise PerceptionError(f"the node has not answered for {PATIENCE_S:.0f} s")

    def _relay(self, record: Record) -> None:
        if record.topic not in self._relays:
            package, _, name = record.kind.split("/")
            qos = QoSProfile(depth=100 if package == "tf2_msgs" else 2)
            if record.topic == STATIC_TF:
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            try:
                kind = getattr(import_module(f"{package}.msg"), name)
            except ImportError:  # the ROS wheels have no tf2_msgs, and no RViz to want it
                self._relays[record.topic] = None
            else:
                self._relays[record.topic] = self._node.create_publisher(kind, record.topic, qos)
                self.wait(lambda: False, SETTLE_S)
        if self._relays[record.topic]:
            self._relays[record.topic].publish(record.cdr)


def player_main() -> int:
    """The entry point of the `bag_player` executable."""
    return run_executable(_play_from_parameters, sys.argv)


def _play_from_parameters() -> int:
    """Plays a bag no faster than it was recorded, once or for ever."""
    node = Node("bag_player")
    names = "bag", "image_topic", "lidar_topic", "odometry_topic"
    path, image, scans, odometry = (node.declare_parameter(name, "").value for name in names)
    loop = node.declare_parameter("loop", False).value
    if not path:
        raise PerceptionError("give the bag to play, as bag:=PATH")
    with Bag(Path(path).expanduser()) as bag:
        camera = BagCamera(bag, CameraFlags(), Topics(image, odometry=odometry))
        frame = camera.frame(bag)
        player = Player(node, camera, frame)
        lidar = LidarRelay(node, bag, camera, frame, scans)
        player.wait_until_ready()
        while True:
            offset_s = None
            for item in player.play(bag, lidar, range(len(camera.times_ns))):
                time_s = (item.time_ns if isinstance(item, Record) else item[0]) / NS_PER_S
                offset_s = offset_s or time.monotonic() - time_s
                player.wait(lambda: False, offset_s + time_s - time.monotonic())
            frames = player.skips.frames - player.skips.skipped
            log.info("played %d frames of %s", frames, camera.topic)
            if not loop:
                return 0
