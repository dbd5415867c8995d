"""A video file, with each frame at its own time and turned as a player would show it."""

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
from uq_perception.io.recording import FRAME_NS, Recording, attempt
from uq_perception.io.sample import Sample

VIDEO_SUFFIXES = {
    *(".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".3gp", ".flv", ".wmv", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
MAX_RATE_HZ = 500  # a bare stream may state its clock in place of its rate
# Not playlists, which FFmpeg would follow to other files and to the network.
FORMATS = "mov,avi,matroska,flv,asf,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,jpeg_pipe"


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
        raise _no_video(path) from None
    with container:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise _no_video(path)
        yield container, stream


def _no_video(path: Path) -> PerceptionError:
    return PerceptionError(f"{path} is damaged or is not a video, or is over the size limit")


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """Ends quietly where the file was cut."""
    import av

    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _frames(container: Any, stream: Any) -> Iterator[tuple[Any, bool]]:
    """Yields each frame, and whether it is sound. After damage, none is until a key frame."""
    import av

    context, sound = stream.codec_context, True
    context.options = dict(DECODER_OPTIONS)
    context.thread_count = 1  # more would report damage late
    for packet in chain(_packets(container, stream), [None]):
        try:
            for frame in context.decode(packet):
                sound = (sound or frame.key_frame) and not frame.is_corrupt
                yield frame, sound
        except av.FFmpegError:
            sound = False
            yield None, False


def open_video(path: Path) -> Recording:
    with _opened(path) as (container, stream):
        ticks = [p.pts for p in _packets(container, stream) if not p.is_discard]
        if not ticks or not stream.width:
            raise _no_video(path)
        try:
            check_frame_size(stream.width, stream.height)
        except PerceptionError as error:
            raise PerceptionError(f"{path}: {error}") from None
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

    def sample(found: tuple[int, Any, bool]) -> Sample:
        number, frame, sound = found
        if not sound:
            raise PerceptionError(f"{path}: frame {number} is damaged, or builds on one that is")
        rgb = np.ascontiguousarray(np.rot90(frame_rgb(frame), round(frame.rotation / 90)))
        stamp_ns = NS_PER_S + int(stamps_ns[number])
        return Sample(f"{path.stem}_{number:06d}", rgb, drive=path.stem, stamp_ns=stamp_ns)

    def load(numbers: Sequence[int]) -> Iterator[tuple[int, Sample | PerceptionError]]:
        wanted = set(numbers)
        for found in _numbered(path, known, numbers[0]) if numbers else ():
            if found[0] in wanted:
                wanted.remove(found[0])
                yield found[0], attempt(sample, found)
            if found[0] >= numbers[-1]:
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
            for frame, sound in _frames(container, stream):
                if frame is not None and frame.pts is not None:
                    number = int(np.searchsorted(ticks, frame.pts))
                    if not in_time and number > first:
                        break
                    if in_time := in_time or (sound and frame.key_frame):
                        yield number, frame, sound
            if in_time:
                return
