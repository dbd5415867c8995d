"""Compressed video on the `image` input."""

from types import SimpleNamespace
from typing import Any

from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header

from uq_perception.errors import PerceptionError
from uq_perception.io.messages import video
from uq_perception.io.messages.header import stamp_ns
from uq_perception.ros.inputs.inbox import Arrival
from uq_perception.ros.optional import installed

MAX_PACKETS_WITHOUT_FRAME = 300


def packed_kinds() -> list[Any]:
    """Returns the kinds of message that are read beside Image, as far as they are installed."""
    names = (name.split("/") for name in (video.FFMPEG_PACKET, video.FOXGLOVE_VIDEO))
    kinds = (getattr(installed(f"{package}.msg"), kind, None) for package, _, kind in names)
    return [CompressedImage, *filter(None, kinds)]


class VideoInput:
    """Decodes video at once, as that needs every packet. A picture waits until it is served."""

    def __init__(self) -> None:
        self._decoder = video.PacketDecoder[Arrival]()
        self._without_frame = 0

    def frames(self, arrival: Arrival) -> list[Arrival]:
        """Returns the frames that a packet completes. A picture is returned as it is."""
        message = arrival.message
        if (codec := video.codec_of(message)) is None:
            if hasattr(message, "header"):
                return [arrival]
            raise PerceptionError(f"the video format {message.format!r:.40} is not supported")
        stamp, frame_id = video.packet_header(message)
        headed = SimpleNamespace(header=Header(stamp=stamp, frame_id=frame_id))
        arrival = arrival._replace(message=headed)
        self._without_frame += 1
        ready = self._decoder.put(codec, bytes(message.data), stamp_ns(headed), arrival)
        if ready:
            self._without_frame = 0
        elif (count := self._without_frame) > MAX_PACKETS_WITHOUT_FRAME:
            raise PerceptionError(f"{count} video packets have come with no key frame")
        return [tag._replace(video_frame=frame) for tag, frame in ready]
