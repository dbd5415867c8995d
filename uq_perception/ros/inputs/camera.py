"""Makes a `Frame` of an image message, its camera_info, TF, the speed and the clock."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rclpy.node import Node
from sensor_msgs import msg
from std_msgs.msg import Header

from uq_perception.core.faults import NO_FAULTS, DroppedFrameError, Fault
from uq_perception.core.frame import NS_PER_S, Frame
from uq_perception.core.view import Bonnet, rectified_camera
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera, Size
from uq_perception.geometry.images import image_size
from uq_perception.io.image_files import read_rgb
from uq_perception.io.messages.calibration_file import read_calibration
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.io.messages.header import frame_id, stamp_ns
from uq_perception.io.messages.image import image_rgb
from uq_perception.io.messages.video import frame_rgb
from uq_perception.ros.diagnostics import Health
from uq_perception.ros.inputs.inbox import Arrival, Inbox
from uq_perception.ros.inputs.speeds import Speeds
from uq_perception.ros.inputs.subscription import MatchingSubscription
from uq_perception.ros.inputs.transforms import NO_TF, Transforms
from uq_perception.ros.inputs.video import VideoInput, packed_kinds
from uq_perception.ros.parameters import Parameters
from uq_perception.ros.rig import topic_of

CLOCK_WAIT_S = 0.5
OVERLOADED = Fault.OVERLOAD.because("frames come faster than they are served; the newest wins")


class CameraFiles(NamedTuple):
    """What `camera_info_url` and `bonnet_mask` hold."""

    info: CameraInfo | None
    bonnet: Bonnet | None


def read_files(node: Node, camera: str, parameters: Parameters, tf: Transforms) -> CameraFiles:
    """Reads a camera's files, and starts listening to TF if that is to give its mount."""
    if parameters.asks_tf and not tf.listen():
        remedy = "set camera_height, camera_pitch and camera_yaw for base_frame"
        raise PerceptionError(f"{NO_TF}; {remedy}")
    topic = node.resolve_topic_name(topic_of(camera, "image"))
    url = parameters.camera_info_url
    mask = parameters.bonnet_mask
    return CameraFiles(
        read_calibration(url, topic) if url else None,
        Bonnet(read_rgb(Path(mask).expanduser()).max(axis=2)) if mask else None,
    )


class CameraInputs:
    """One camera's subscriptions while the node is active. `info` replaces its camera_info."""

    def __init__(
        self,
        node: Node,
        parameters: Parameters,
        info: CameraInfo | None,
        tf: Transforms,
        health: Health,
    ) -> None:
        self.inbox = Inbox()
        self.speeds = Speeds(node)
        self.subscriptions: list[MatchingSubscription] = []
        self._node = node
        self._parameters = parameters
        self._info = info
        self._tf = tf
        self._health = health
        self._video = VideoInput()
        self._topic = self._image_topic()
        self._clock_follows = True

    def subscribe(self, kind: type, name: str, callback: Callable[[Any], None]) -> None:
        topic = self._node.resolve_topic_name(topic_of(self._health.camera, name))
        self.subscriptions.append(MatchingSubscription(self._node, [kind], topic, callback))

    def start(self) -> str:
        """Subscribes to the image last, so that it is filed last, and returns its topic."""
        if self._info is None:
            self.subscribe(msg.CameraInfo, "camera_info", self.inbox.put_info)
        raw = self._parameters.image_transport == "raw"
        kinds = [msg.Image, *packed_kinds()] if raw else [msg.CompressedImage]
        images = MatchingSubscription(self._node, kinds, self._topic, self._on_image)
        self.subscriptions.append(images)
        return self._topic

    def close(self) -> None:
        while self.subscriptions:
            self.subscriptions.pop().close()
        self.inbox.close()

    def now_ns(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    def read(self, arrival: Arrival, parameters: Parameters) -> Frame:
        """Decodes an image. Its header gets the camera's optical frame, which the outputs copy."""
        message = arrival.message
        max_age_s = parameters.max_frame_age
        try:
            video = arrival.video_frame
            rgb = image_rgb(message) if video is None else frame_rgb(video)
        except PerceptionError as error:
            raise DroppedFrameError(Fault.BAD_FRAME, error) from None
        try:
            info = self._info or self.inbox.info_for(arrival, image_size(rgb))
            lens = info.lens(image_size(rgb), rectified=parameters.rectified)
        except PerceptionError as error:
            raise DroppedFrameError(Fault.NO_INTRINSICS, error) from None
        named = frame_id(message)
        mount = parameters.mount
        place = parameters.place
        faults = NO_FAULTS
        try:
            if (own := self._tf.own_frame(message.header, self._topic, info.baseline_m)) != named:
                message.header.frame_id = own
            if parameters.asks_tf:
                mount, place = self._tf.mount(parameters.base_frame, own)
        except PerceptionError as error:
            faults += Fault.NO_TRANSFORM.because(str(error))
        stamp = stamp_ns(message)
        replayed = bool(self._node.get_parameter("use_sim_time").value)
        received_ns = self._await_clock(arrival, max_age_s) if replayed else arrival.received_ns
        if (speed_m_s := self.speeds.at(stamp, replayed=replayed)) is None:
            faults += self.speeds.why_none(stamp)
        return Frame(rgb, lens, mount, stamp, received_ns, named, faults, speed_m_s, place)

    def announced(self, parameters: Parameters) -> tuple[Camera, Size] | None:
        """Returns the rectified camera and its size, once they are known without any image."""
        frame, info = self.inbox.newest_info() or ("", self._info)
        if info is None:
            return None
        try:
            mount = parameters.mount
            if parameters.asks_tf:
                own = self._tf.own_frame(Header(frame_id=frame), self._topic, baseline_m=0)
                mount, _ = self._tf.mount(parameters.base_frame, own)
            lens = info.lens(info.image_size, rectified=parameters.rectified)
            return rectified_camera(lens, mount), info.image_size
        except PerceptionError:  # the first frame will say why
            return None

    def _image_topic(self) -> str:
        """As in image_transport, remapping `image` moves `image/compressed` with it."""
        resolve = self._node.resolve_topic_name
        name = topic_of(self._health.camera, "image")
        if self._parameters.image_transport == "raw":
            return str(resolve(name))
        compressed = f"{name}/compressed"
        if resolve(compressed) != resolve(compressed, only_expand=True):
            return str(resolve(compressed))
        return str(resolve(name)).removesuffix("/compressed") + "/compressed"

    def _on_image(self, message: Any) -> None:
        self._health.count("received")
        try:
            arrivals = self._video.frames(Arrival(message, time.monotonic(), self.now_ns()))
        except PerceptionError as error:
            self._health.count("dropped")
            self._health.note(Fault.BAD_FRAME.because(str(error)))
            return
        for arrival in arrivals:
            self._tf.notice(self._health.camera, arrival.message)
            if self.inbox.put(arrival):
                self._health.count("skipped")
                self._health.note(OVERLOADED)

    def _await_clock(self, arrival: Arrival, max_age_s: float) -> int:
        """Returns when a replayed frame came. It may overtake /clock, which gets a moment then."""
        stamp = stamp_ns(arrival.message)
        now_ns = arrival.received_ns
        deadline_s = time.monotonic() + (CLOCK_WAIT_S if self._clock_follows else 0)
        while abs(now_ns - stamp) > max_age_s * NS_PER_S:
            if time.monotonic() > deadline_s:
                self._clock_follows = False
                return arrival.received_ns
            time.sleep(0.002)
            now_ns = self.now_ns()
        self._clock_follows = True
        return max(now_ns, stamp)
