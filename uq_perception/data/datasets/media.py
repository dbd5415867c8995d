"""Videos, folders of images and single images."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import cv2

from uq_perception.data.image_files import read_rgb
from uq_perception.data.sample import Sample, Source
from uq_perception.errors import PerceptionError

VIDEO_SUFFIXES = {".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v"}

log = logging.getLogger(__name__)


def open_images(name: str, paths: list[Path]) -> Source:
    """Opens images in the order that a person would number them: 2 before 10."""
    paths = sorted(paths, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(24), p.name))
    return Source(
        name, len(paths), lambda: (Sample(p.stem, read_rgb(p), drive=name) for p in paths)
    )


def open_video(path: Path) -> Source:
    probe = cv2.VideoCapture(str(path))
    count, rate_hz = int(probe.get(cv2.CAP_PROP_FRAME_COUNT)), probe.get(cv2.CAP_PROP_FPS)
    if not probe.read()[0]:
        raise PerceptionError(f"{path} is damaged or is not a video")

    def read() -> Iterator[Sample]:
        video, number = cv2.VideoCapture(str(path)), 0
        while (frame := video.read())[0]:
            rgb = cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB)
            stamp_ns = round((1 + number / (rate_hz or 10)) * 1e9)
            yield Sample(f"{path.stem}_{number:06d}", rgb, drive=path.stem, stamp_ns=stamp_ns)
            number += 1
        if number < count:  # some containers only estimate their count, so this is no error
            log.warning(
                "%s ended after %d of its %d frames; it may be damaged", path, number, count
            )

    return Source(path.stem, max(count, 1), read)
