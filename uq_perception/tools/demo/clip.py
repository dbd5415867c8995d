"""Cuts a dashcam's video down to what a CPU can show in a minute or two."""

import logging
from dataclasses import replace

from uq_perception.core.frame import NS_PER_S
from uq_perception.geometry.camera import resized
from uq_perception.geometry.images import image_size, resize_image, size_with
from uq_perception.io.recording import Recording, Span
from uq_perception.io.rectified import rectified
from uq_perception.io.sample import Sample

DURATION_S = 10.0
EVERY_S = 0.1
MAX_PIXELS = 300_000

log = logging.getLogger(__name__)


def shortened(video: Recording, asked: Span) -> Recording:
    """Limits the length and the rate of what was `asked` of a video, where that left them open."""
    span = Span(asked.start_s, asked.duration_s, asked.every_s or EVERY_S)
    if asked.duration_s is None and asked.every_s is None:
        span = replace(span, duration_s=DURATION_S)
    part = video.within(span)
    if len(part) < len(video):
        length_s = (part.times_ns[part.numbers[-1]] - part.times_ns[part.numbers[0]]) / NS_PER_S
        text = (
            "taking %d of the video's frames, over %.0f s; --start, --duration and --every choose"
        )
        log.info(text, len(part), length_s)
    return part


def shrunk(sample: Sample) -> Sample:
    """Returns a frame of at most MAX_PIXELS. A larger one is rectified on the way."""
    size = image_size(sample.rgb)
    if sample.camera is None or (small := size_with(MAX_PIXELS, size)) == size:
        return sample
    sample = rectified(sample)
    camera = resized(sample.required_camera, size, small)
    return replace(sample, rgb=resize_image(sample.rgb, small), camera=camera)
