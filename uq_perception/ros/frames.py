"""Makes a stream's `Frame` of an image message, its camera_info, TF, the speed and the clock."""

import time
from collections.abc import Callable

from rclpy.clock import Clock, ROSClock

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import Mount
from uq_perception.geometry.place import Place
from uq_perception.geometry.rectify import Lens
from uq_perception.messages.camera_info import CameraInfo
from uq_perception.messages.header import frame_id, stamp_ns
from uq_perception.messages.image import image_rgb
from uq_perception.perception.frame import NS_PER_S, Frame
from uq_perception.perception.trust import NO_TRANSFORM, DroppedFrameError
from uq_perception.ros.inbox import Arrival, Inbox
from uq_perception.ros.odometry import Speeds
from uq_perception.ros.parameters import Parameters

CLOCK_WAIT_S = 0.5


class FrameReader:
    """Reads one camera's frames. `file_info` replaces the topic, and `find_mount` asks TF."""

    def __init__(
        self,
        inbox: Inbox,
        file_info: CameraInfo | None,
        find_mount: Callable[[str, str], tuple[Mount, Place]],
        clock: Clock,
        speeds: Speeds,
    ) -> None:
        self._inbox = inbox
        self._file_info = file_info
        self._find_mount = find_mount
        self._clock = clock
        self._clock_follows = True
        self.speeds = speeds

    def read(self, arrival: Arrival, parameters: Parameters) -> Frame:
        message = arrival.message
        try:
            rgb = image_rgb(message)
        except PerceptionError as error:
            raise DroppedFrameError("bad frame", error) from None
        mount, place = parameters.mount, parameters.place
        faults = {}
        if parameters.asks_tf:
            try:
                mount, place = self._find_mount(parameters.base_frame, frame_id(message))
            except PerceptionError as error:
                faults[NO_TRANSFORM] = str(error)
        return Frame(
            rgb=rgb,
            lens=self._lens(arrival, image_size(rgb), rectified=parameters.rectified),
            mount=mount,
            stamp_ns=stamp_ns(message),
            received_ns=self._received_ns(arrival, parameters.max_frame_age),
            frame_id=frame_id(message),
            faults=faults,
            speed_m_s=self.speeds.at(stamp_ns(message), replayed=self._replayed),
            place=place,
        )

    @property
    def _replayed(self) -> bool:
        return isinstance(self._clock, ROSClock) and self._clock.ros_time_is_active

    def _lens(self, arrival: Arrival, size: Size, *, rectified: bool) -> Lens:
        info = self._file_info or self._inbox.info_for(arrival, size)
        try:
            if info is None:
                raise PerceptionError("no camera_info has arrived, and camera_info_url is not set")
            return info.lens(size, rectified=rectified)
        except PerceptionError as error:
            raise DroppedFrameError("no calibration", error) from None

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
