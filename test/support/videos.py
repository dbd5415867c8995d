"""The project's frames as video. Frame n is `scene(n)`."""

import math
from fractions import Fraction

import av
import numpy as np

from support.frames import scene

PARAMETERS = {"libx264": "x264-params", "libx265": "x265-params"}


def _options(codec, key_every, b_frames):
    fixed = f"keyint={key_every}:min-keyint={key_every}:scenecut=0:bframes={b_frames}:b-adapt=0"
    if codec not in PARAMETERS:
        return {"g": str(key_every), "b": "2M", "deadline": "realtime", "lag-in-frames": "0"}
    quiet = ":log-level=none:open-gop=0:repeat-headers=1" * (codec == "libx265")
    return {"crf": "14", "preset": "veryfast", PARAMETERS[codec]: fixed + quiet}


def _encoded(encoder, context, times_ms):
    context.width, context.height, context.pix_fmt = 320, 96, "yuv420p"
    tick_ms = math.gcd(100, *times_ms)
    context.time_base = Fraction(tick_ms, 1000)
    for number, ms in enumerate(times_ms):
        frame = av.VideoFrame.from_ndarray(scene(number), "rgb24")
        frame.pts, frame.time_base = ms // tick_ms, Fraction(tick_ms, 1000)
        yield from encoder.encode(frame)
    yield from encoder.encode(None)


def packets(count, codec="libx264", key_every=4, b_frames=0):
    """Each packet with its frame's time in ms, in the order that they are sent."""
    context = av.CodecContext.create(codec, "w")
    context.options, context.framerate = _options(codec, key_every, b_frames), 10
    return [(100 * p.pts, bytes(p)) for p in _encoded(context, context, range(0, 100 * count, 100))]


def write_video(path, times_ms, codec="libx264", key_every=4, b_frames=0, turn_deg=0):
    with path.open("wb") as file, av.open(file, "w") as container:
        stream = container.add_stream(codec, 10, _options(codec, key_every, b_frames))
        if turn_deg:
            stream.set_display_rotation(turn_deg)
        container.mux(list(_encoded(stream, stream.codec_context, times_ms)))
    return path


def shows(rgb, number):
    return np.abs(rgb - scene(number).astype(int)).mean() < 4
