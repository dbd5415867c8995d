"""Video sent a packet to a message: in a CompressedImage, an FFMPEGPacket or a CompressedVideo."""

import re
from typing import Any, Generic, TypeVar

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import MAX_LONG_SIDE_PX, MAX_SHORT_SIDE_PX, check_frame_size

# A message may name the codec, or an encoder for it such as libx264 or hevc_nvenc.
CODECS = {
    "h264": r"[hx]\.?264|\bavc",
    "hevc": r"[hx]\.?265|hevc",
    "vp9": "vp9",
    "vp8": "vp8",
    "libdav1d": "av1|rav1e",
}
# FFmpeg would otherwise paint over damage, and give a picture that looks intact.
DECODER_OPTIONS = {
    "err_detect": "explode",
    "max_pixels": str(MAX_LONG_SIDE_PX * (MAX_SHORT_SIDE_PX + 64)),
}
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
FOXGLOVE_VIDEO = "foxglove_msgs/msg/CompressedVideo"
MAX_REORDERING = 17  # packets by which H.264 and H.265 may hold a frame back

Tag = TypeVar("Tag")


def codec_of(message: Any) -> str | None:
    """Names the decoder of a message that holds a video packet."""
    text = message.format if hasattr(message, "format") else getattr(message, "encoding", "")
    return next((name for name, form in CODECS.items() if re.search(form, text.lower())), None)


def packet_header(message: Any) -> tuple[Any, str]:
    """Returns the stamp and the frame, which Foxglove's message has without a header."""
    if hasattr(message, "header"):
        return message.header.stamp, message.header.frame_id
    return message.timestamp, message.frame_id


def frame_rgb(frame: Any) -> np.ndarray:
    """Returns one of PyAV's frames as uint8 H x W x 3."""
    check_frame_size(frame.width, frame.height)
    return np.ascontiguousarray(frame.to_ndarray(format="rgb24"))


class PacketDecoder(Generic[Tag]):
    """Decodes one topic's packets, from a key frame on. Damage costs the frames up to the next.

    Each packet comes with a stamp and a tag. A frame may leave later than its packet came, and
    takes the tag of the earliest stamp that is waiting, as senders stamp either frames or packets.
    """

    def __init__(self) -> None:
        self._codec = ""
        self._context: Any = None
        self._waiting: dict[int, tuple[int, Tag]] = {}  # by the packet's number
        self._sent = self._damaged = 0
        self._since: int | None = None  # the number of the key frame that ended the last damage

    def put(self, codec: str, data: bytes, stamp_ns: int, tag: Tag) -> list[tuple[Tag, Any]]:
        """Returns the frames that are now ready, for `frame_rgb`."""
        import av

        if codec != self._codec:
            self._codec = codec
            self._context = av.CodecContext.create(codec, "r")
            self._context.options = dict(DECODER_OPTIONS)
            self._context.thread_count = 1  # more would delay each frame, and report errors late
        if not data:
            self.interrupt()
            raise PerceptionError("the video packet is empty")
        packet = av.Packet(len(data))  # padded, as FFmpeg's readers need
        packet.update(data)
        packet.pts = self._sent = self._sent + 1
        self._waiting[self._sent] = stamp_ns, tag
        self._waiting.pop(self._sent - 2 * MAX_REORDERING, None)
        try:
            return self._tagged(self._context.decode(packet))
        except av.FFmpegError as error:
            was_running = self._since is not None
            self.interrupt()
            if not was_running:
                return []
            raise PerceptionError(f"the {codec} packet is undecodable: {error.strerror}") from None

    def interrupt(self) -> None:
        """Says that a packet was lost, so that nothing which builds on it is given out."""
        self._since = None
        self._damaged = self._sent

    def finish(self) -> list[tuple[Tag, Any]]:
        """Returns the frames that were still held back."""
        import av

        try:
            return self._tagged(self._context.decode(None)) if self._context else []
        except av.FFmpegError:
            return []

    def _tagged(self, frames: list[Any]) -> list[tuple[Tag, Any]]:
        ready = []
        for frame in frames:
            if frame.is_corrupt:
                self._since = None
                self._damaged = max(self._damaged, frame.pts)
            elif self._since is None and frame.key_frame and frame.pts > self._damaged:
                self._since = frame.pts
            if self._since is None or frame.pts not in self._waiting:
                self._waiting.pop(frame.pts, None)
                continue
            oldest = self._since if self._context.has_b_frames else frame.pts
            since = min(oldest, frame.pts)
            waiting = {n: entry for n, entry in self._waiting.items() if n >= since}
            first = min(waiting, key=lambda n: waiting[n][0]) if oldest != frame.pts else frame.pts
            ready.append((waiting[first][1], frame))
            waiting[first] = waiting[frame.pts]
            del waiting[frame.pts]
            self._waiting = waiting
        return ready
