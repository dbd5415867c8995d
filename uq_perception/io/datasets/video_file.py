"""A video file, with each frame at its own time and rotated as a player would show it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.geometry.limits import check_frame_size
from uq_perception.io.messages.video import DECODER_OPTIONS, frame_rgb
from uq_perception.io.recording import FRAME_NS, Loaded, Recording, attempt
from uq_perception.io.sample import Sample
from uq_perception.system.validation import errors_in

VIDEO_SUFFIXES = {
    *(".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".3gp", ".flv", ".wmv", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
MAX_RATE_HZ = 500  # a bare stream may state its clock in place of its rate
# Not playlists, which FFmpeg would follow to other files and to the network.
FORMATS = "mov,avi,matroska,flv,asf,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,jpeg_pipe"
NO_VIDEO = "is damaged or is not a video, or is over the size limit"


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """Gives the container and its main video stream, as a file may hold a thumbnail too."""
    import av

    limits = {"format_whitelist": FORMATS, "protocol_whitelist": "file"}
    options = {"max_pixels": DECODER_OPTIONS["max_pixels"]}
    try:
        container = av.open(
            f"file:{path}", options=options, container_options=limits, metadata_errors="replace"
        )
    except av.FFmpegError:
        raise PerceptionError(f"{path} {NO_VIDEO}") from None
    with container:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise PerceptionError(f"{path} {NO_VIDEO}")
        yield container, stream


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """Ends quietly where the file was cut."""
    import av

    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _frames(container: Any, stream: Any) -> Iterator[tuple[Any, bool]]:
    """Yields each frame, and whether it is intact. After damage, none is until a key frame."""
    import av

    intact = True
    context = stream.codec_context
    context.options = dict(DECODER_OPTIONS)
    context.thread_count = 1  # more would report damage late
    for packet in chain(_packets(container, stream), [None]):
        try:
            for frame in context.decode(packet):
                intact = (intact or frame.key_frame) and not frame.is_corrupt
                yield frame, intact
        except av.FFmpegError:
            intact = False
            yield None, False


def open_video(path: Path) -> Recording:
    with _opened(path) as (container, stream):
        ticks = [p.pts for p in _packets(container, stream) if not p.is_discard]
        if not ticks or not stream.width:
            raise PerceptionError(f"{path} {NO_VIDEO}")
        with errors_in(path):
            check_frame_size(stream.width, stream.height)
        # A bare stream has no times, and a file that was joined from several may repeat them.
        timed = None not in ticks and len(set(ticks)) == len(ticks)
        if timed:
            ticks.sort()
            times_ns = [round((tick - ticks[0]) * stream.time_base * NS_PER_S) for tick in ticks]
        else:
            rates_hz = (stream.codec_context.framerate, stream.guessed_rate, NS_PER_S / FRAME_NS)
            rate_hz = next(rate for rate in rates_hz if rate and rate <= MAX_RATE_HZ)
            times_ns = [round(number * NS_PER_S / rate_hz) for number in range(len(ticks))]
        by_tick = timed and container.format.name != "avi"  # which stamps packets, not frames
    stamps_ns = np.array(times_ns, np.int64)
    known = np.array(ticks, np.int64) if by_tick else None

    def sample(number: int, frame: Any, intact: bool) -> Sample:
        if not intact:
            raise PerceptionError(f"{path}: frame {number} is damaged, or builds on one that is")
        rgb = np.ascontiguousarray(np.rot90(frame_rgb(frame), round(frame.rotation / 90)))
        stamp_ns = NS_PER_S + int(stamps_ns[number])
        return Sample(f"{path.stem}_{number:06d}", rgb, drive=path.stem, stamp_ns=stamp_ns)

    def load(numbers: Sequence[int]) -> Loaded:
        wanted = set(numbers)
        for number, frame, intact in _numbered(path, known, numbers[0]) if numbers else ():
            if number in wanted:
                wanted.remove(number)
                yield number, attempt(sample, number, frame, intact)
            if number >= numbers[-1]:
                return

    return Recording(path.stem, stamps_ns, load)


def _numbered(path: Path, ticks: np.ndarray | None, first: int) -> Iterator[tuple[int, Any, bool]]:
    """Yields frames from `first`, or from before it. Without `ticks`, they are counted."""
    import av

    if ticks is None:
        with _opened(path) as opened:
            yield from ((number, *found) for number, found in enumerate(_frames(*opened)))
        return
    # Some containers seek to after the key frame, so go further back until it is in time.
    for back in (0, 30, 300, first):
        with _opened(path) as (container, stream):
            if first > back:
                with suppress(av.FFmpegError):
                    container.seek(int(ticks[first - back]), stream=stream)
            in_time = first <= back
            for frame, intact in _frames(container, stream):
                if frame is not None and frame.pts is not None:
                    number = int(np.searchsorted(ticks, frame.pts))
                    if not in_time and number > first:
                        break
                    if in_time := in_time or (intact and frame.key_frame):
                        yield number, frame, intact
            if in_time:
                return
