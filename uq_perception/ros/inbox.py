"""Where the subscriptions leave messages for the worker. The newest frame wins."""

import threading
import time
from collections import deque
from typing import Any, NamedTuple

from uq_perception.messages.camera_info import CameraInfo
from uq_perception.messages.header import stamp_ns
from uq_perception.runtime.graph import Size

INFO_GRACE_S = 0.3


class Frame(NamedTuple):
    message: Any  # Image or CompressedImage
    arrived_s: float  # time.monotonic()
    age_s: float  # on arrival, by the node's clock


class Inbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._frame: Frame | None = None
        self._infos: deque[tuple[int, CameraInfo]] = deque(maxlen=64)
        self._stamps_match = True
        self.closed = False

    def put_frame(self, frame: Frame) -> bool:
        """Whether it displaced one that was still waiting."""
        with self._changed:
            displaced, self._frame = self._frame is not None, frame
            self._changed.notify_all()
        return displaced

    def put_info(self, message: Any) -> None:
        with self._changed:
            self._infos.appendleft((stamp_ns(message), CameraInfo.from_message(message)))
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def take_frame(self) -> Frame | None:
        """Wait for a frame; None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._frame or self.closed)
            frame, self._frame = self._frame, None
            return None if self.closed else frame

    def info_for(self, frame: Frame, size: Size) -> CameraInfo | None:
        """That of the same stamp, or else the newest of this size, or else the newest.

        The two topics race, so a camera_info that is to be expected gets a moment to arrive.
        """
        stamp = stamp_ns(frame.message)

        def exact() -> CameraInfo | None:
            return next(
                (i for then, i in self._infos if then == stamp and i.image_size == size), None
            )

        def fitting() -> CameraInfo | None:
            return next((info for _, info in self._infos if info.image_size == size), None)

        with self._changed:
            grace_s = frame.arrived_s + INFO_GRACE_S - time.monotonic()
            self._changed.wait_for(exact if self._stamps_match else fitting, max(grace_s, 0))
            self._stamps_match = exact() is not None
            return exact() or fitting() or (self._infos[0][1] if self._infos else None)
