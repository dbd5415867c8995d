"""Makes a stream's `Frame` of an image message, its camera_info, TF, the speed and the clock."""

import time

from rclpy.clock import Clock, ROSClock

from uq_perception.core.faults import NO_FAULTS, DroppedFrameError, Fault
from uq_perception.core.frame import NS_PER_S, Frame
from uq_perception.errors import PerceptionError
from uq_perception.geometry.images import image_size
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.io.messages.header import frame_id, stamp_ns
from uq_perception.io.messages.image import image_rgb
from uq_perception.io.messages.video import frame_rgb
from uq_perception.ros.inbox import Arrival, Inbox
from uq_perception.ros.odometry import Speeds
from uq_perception.ros.parameters import Parameters
from uq_perception.ros.transforms import Transforms

CLOCK_WAIT_S = 0.5


class FrameReader:
    """Reads the frames of the camera on `topic`. `file_info` replaces its camera_info."""

    def __init__(
        self,
        topic: str,
        inbox: Inbox,
        file_info: CameraInfo | None,
        tf: Transforms,
        clock: Clock,
        speeds: Speeds,
    ) -> None:
        self._inbox = inbox
        self._file_info = file_info
        self._topic, self._tf = topic, tf
        self._clock = clock
        self._clock_follows = True
        self.speeds = speeds

    def read(self, arrival: Arrival, parameters: Parameters) -> Frame:
        """Also puts the camera's own frame in the message's header, which the outputs copy."""
        message, video_frame = arrival.message, arrival.video_frame
        try:
            rgb = image_rgb(message) if video_frame is None else frame_rgb(video_frame)
        except PerceptionError as error:
            raise DroppedFrameError(Fault.BAD_FRAME, error) from None
        try:
            info = self._file_info or self._inbox.info_for(arrival, image_size(rgb))
            if info is None:
                raise PerceptionError("no camera_info has arrived, and camera_info_url is not set")
            lens = info.lens(image_size(rgb), rectified=parameters.rectified)
        except PerceptionError as error:
            raise DroppedFrameError(Fault.NO_INTRINSICS, error) from None
        named, mount, place, faults = (
            frame_id(message),
            parameters.mount,
            parameters.place,
            NO_FAULTS,
        )
        try:
            if (own := self._tf.own_frame(message.header, self._topic, info.baseline_m)) != named:
                message.header.frame_id = own
            if parameters.asks_tf:
                mount, place = self._tf.mount(parameters.base_frame, own)
        except PerceptionError as error:
            faults = Fault.NO_TRANSFORM.because(str(error))
        return Frame(
            rgb=rgb,
            lens=lens,
            mount=mount,
            stamp_ns=stamp_ns(message),
            received_ns=self._received_ns(arrival, parameters.max_frame_age),
            frame_id=named,
            faults=faults,
            speed_m_s=self.speeds.at(stamp_ns(message), replayed=self._replayed),
            place=place,
        )

    @property
    def _replayed(self) -> bool:
        return isinstance(self._clock, ROSClock) and self._clock.ros_time_is_active

    def _received_ns(self, arrival: Arrival, max_age_s: float) -> int:
        """Returns when the frame came. A frame may overtake /clock, which gets a moment then."""
        if not self._replayed:
            return arrival.received_ns
        stamp = stamp_ns(arrival.message)
        now_ns = arrival.received_ns
        deadline_s = time.monotonic() + CLOCK_WAIT_S * self._clock_follows
        while abs(now_ns - stamp) > max_age_s * NS_PER_S:
            if time.monotonic() > deadline_s:
                self._clock_follows = False
                return arrival.received_ns
            time.sleep(0.002)
            now_ns = self._clock.now().nanoseconds
        self._clock_follows = True
        return max(now_ns, stamp)
