"""Where the subscriptions leave images and camera_infos for the worker."""

import threading
import time
from typing import Any, NamedTuple

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.io.messages.camera_info import CameraInfo
from uq_perception.io.messages.header import frame_id, stamp_ns
from uq_perception.ros.inputs.stamped_log import StampedLog

KEPT_INFOS = 64
FIRST_INFO_WAIT_S = 0.3
OWN_INFO_WAIT_S = 0.075  # for the frame's own, while an earlier one would serve


class Arrival(NamedTuple):
    """An image message that has not been decoded yet."""

    message: Any  # Image or CompressedImage
    arrived_s: float  # time.monotonic()
    received_ns: int  # by the node's clock
    video_frame: Any = None  # PyAV's, where the message is only the header of a video's packet


class Inbox:
    """Holds the newest image alone, so there is no backlog, and the recent camera_infos."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: Arrival | None = None
        self._closed = False
        self._infos = StampedLog[tuple[str, CameraInfo]](KEPT_INFOS)

    def put(self, arrival: Arrival) -> bool:
        """Files an image, and says whether it displaced one that was still waiting."""
        with self._changed:
            displaced = self._waiting is not None
            self._waiting = arrival
            self._changed.notify_all()
        return displaced

    def put_info(self, message: Any) -> None:
        self._infos.put(stamp_ns(message), (frame_id(message), CameraInfo.from_message(message)))

    def newest_info(self) -> tuple[str, CameraInfo] | None:
        """Returns the last camera_info and its frame, if one has come."""
        with self._infos.changed:
            return self._infos.entries[0][1] if self._infos.entries else None

    def stays_empty(self, seconds: float) -> bool:
        """Waits for an image, or to be closed, and says whether neither happened in this time."""
        with self._changed:
            return not self._changed.wait_for(lambda: self._waiting or self._closed, seconds)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def take(self) -> Arrival | None:
        """Waits for an image. Returns None once the inbox is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            arrival = self._waiting
            self._waiting = None
            return None if self._closed else arrival

    def info_for(self, arrival: Arrival, size: Size) -> CameraInfo:
        """Finds the camera_info of the same stamp, the newest of this size, or the newest.

        The two topics race, so a camera_info that is to be expected gets a moment to arrive.
        """
        stamp = stamp_ns(arrival.message)
        frame = frame_id(arrival.message)
        log = self._infos

        def fitting() -> list[tuple[int, CameraInfo]]:
            # Many drivers put another frame_id on the camera_info, so that is only a preference.
            named = [entry for entry in log.entries if entry[1][0] == frame] or log.entries
            return [(then, info) for then, (_, info) in named if info.image_size == size]

        def own() -> list[tuple[int, CameraInfo]]:
            return [(then, info) for then, info in fitting() if then == stamp]

        with log.changed:
            log.changed.wait_for(fitting, arrival.arrived_s + FIRST_INFO_WAIT_S - time.monotonic())
            log.wait_for_own(own, arrival.arrived_s + OWN_INFO_WAIT_S - time.monotonic())
            if not log.entries:
                raise PerceptionError("no camera_info has arrived, and camera_info_url is not set")
            _, newest = log.entries[0]
            _, info = next(iter(own() or fitting()), newest)
            return info
