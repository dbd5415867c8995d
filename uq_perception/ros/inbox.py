"""Where the subscriptions leave messages for the worker. The newest frame wins."""

import threading
import time
from collections import deque
from typing import Any, NamedTuple

from uq_perception.geometry.camera import Size
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.io.messages.header import frame_id, stamp_ns

FIRST_INFO_WAIT_S = 0.3
OWN_INFO_WAIT_S = 0.075  # for the frame's own, while an earlier one would serve


class Arrival(NamedTuple):
    """An image message that has not been decoded yet."""

    message: Any  # Image or CompressedImage
    arrived_s: float  # time.monotonic()
    received_ns: int  # by the node's clock
    video_frame: Any = None  # PyAV's, where the message is only the header of a video's packet


class Inbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._frame: Arrival | None = None
        self._infos: deque[tuple[str, int, CameraInfo]] = deque(maxlen=64)
        self._stamps_match = True
        self.closed = False

    def put_frame(self, frame: Arrival) -> bool:
        """Files a frame, and says whether it displaced one that was still waiting."""
        with self._changed:
            displaced, self._frame = self._frame is not None, frame
            self._changed.notify_all()
        return displaced

    def put_info(self, message: Any) -> None:
        with self._changed:
            self._infos.appendleft(
                (frame_id(message), stamp_ns(message), CameraInfo.from_message(message))
            )
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def take_frame(self) -> Arrival | None:
        """Waits for a frame. Returns None once the inbox is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._frame or self.closed)
            frame, self._frame = self._frame, None
            return None if self.closed else frame

    def info_for(self, frame: Arrival, size: Size) -> CameraInfo | None:
        """Finds the camera_info of the same stamp, the newest of this size, or the newest.

        The two topics race, so a camera_info that is to be expected gets a moment to arrive.
        """
        stamp = stamp_ns(frame.message)
        name = frame_id(frame.message)

        def fitting() -> list[tuple[int, CameraInfo]]:
            # Many drivers put another frame_id on the camera_info, so that is only a preference.
            own = [entry for entry in self._infos if entry[0] == name] or self._infos
            return [(then, info) for _, then, info in own if info.image_size == size]

        def exact() -> CameraInfo | None:
            return next((info for then, info in fitting() if then == stamp), None)

        def left_s(limit_s: float) -> float:
            return max(0.0, frame.arrived_s + limit_s - time.monotonic())

        with self._changed:
            self._changed.wait_for(fitting, left_s(FIRST_INFO_WAIT_S))
            if self._stamps_match:
                self._changed.wait_for(exact, left_s(OWN_INFO_WAIT_S))
            self._stamps_match = exact() is not None
            infos = [info for *_, info in fitting() or self._infos]
            return exact() or next(iter(infos), None)
