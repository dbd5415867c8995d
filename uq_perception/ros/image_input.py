"""The `image` input, of whichever kind is published, as arrivals for the inbox."""

import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header

from uq_perception.errors import PerceptionError
from uq_perception.io.messages.header import stamp_ns
from uq_perception.io.messages.video import (
    FFMPEG_PACKET,
    FOXGLOVE_VIDEO,
    PacketDecoder,
    codec_of,
    packet_header,
)
from uq_perception.ros.inbox import Arrival
from uq_perception.ros.optional import messages_of

PATIENT_PACKETS = 300  # that may pass without a key frame


def packed_kinds() -> dict[str, type]:
    """Returns the kinds of message that are read beside Image, as far as they are installed."""
    kinds: dict[str, type] = {"sensor_msgs/msg/CompressedImage": CompressedImage}
    for name in (FFMPEG_PACKET, FOXGLOVE_VIDEO):
        package, _, kind = name.split("/")
        if hasattr(messages_of(package), kind):
            kinds[name] = getattr(messages_of(package), kind)
    return kinds


class ImageInput:
    """Decodes video at once, as that needs every packet. A picture waits until it is served."""

    def __init__(self, now_ns: Callable[[], int]) -> None:
        self._now_ns = now_ns
        self._decoder = PacketDecoder[Arrival]()
        self._fruitless = 0

    def arrivals(self, message: Any) -> list[Arrival]:
        if (codec := codec_of(message)) is None and hasattr(message, "header"):
            return [Arrival(message, time.monotonic(), self._now_ns())]
        if codec is None:
            raise PerceptionError(f"the video format {message.format!r:.40} is not supported")
        stamp, frame_id = packet_header(message)
        headed = SimpleNamespace(header=Header(stamp=stamp, frame_id=frame_id))
        arrival = Arrival(headed, time.monotonic(), self._now_ns())
        self._fruitless += 1
        ready = self._decoder.put(codec, bytes(message.data), stamp_ns(headed), arrival)
        if ready:
            self._fruitless = 0
        elif self._fruitless > PATIENT_PACKETS:
            raise PerceptionError(f"{self._fruitless} video packets have come with no key frame")
        return [tag._replace(video_frame=frame) for tag, frame in ready]
