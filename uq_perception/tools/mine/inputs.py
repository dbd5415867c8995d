"""Finds the recordings under the paths that a user gave, and opens each."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from uq_perception.errors import PerceptionError
from uq_perception.io.bags.layout import METADATA, is_storage, parts_in
from uq_perception.io.bags.reader import Bag
from uq_perception.io.bags.topics import NO_ODOMETRY, UNNAMED, Topics, camera_topics
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.datasets.images import images_in
from uq_perception.io.datasets.video_file import VIDEO_SUFFIXES
from uq_perception.io.recording import WHOLE, Recording, Span
from uq_perception.io.sources import is_data_set, open_source, opens_as_bag
from uq_perception.tools.streams import servable

RANKING = "frames.csv"  # which marks a folder as an earlier result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """One recording, and how to read it."""

    shown: str  # as the user spelt it
    path: Path  # absolute, for another machine's sake
    flags: CameraFlags = CameraFlags()  # noqa: RUF009
    topics: Topics = UNNAMED
    span: Span = WHOLE

    def cameras(self) -> list[str]:
        """Returns the image topics to mine, or one empty name for what is no bag."""
        if not opens_as_bag(self.path):
            return [""]
        with Bag(self.path) as bag:
            return [self.topics.image] if self.topics.image else camera_topics(bag)

    def open(self, camera: str) -> Recording:
        """Opens one camera's frames, with depth truth where that can be had."""
        flags = self.flags
        topics = replace(self.topics, image=camera or None)
        if not camera:  # in a mix of inputs, the flags for bags are for the bags
            flags = replace(flags, base_frame=None)
            topics = Topics(odometry=NO_ODOMETRY if topics.odometry == NO_ODOMETRY else None)
        try:
            found = open_source(
                self.path, flags, topics, with_truth=True, every_frame=True, span=self.span
            )
        except PerceptionError as error:
            found = open_source(self.path, flags, topics, span=self.span)
            log.warning("mining %s without its depth sensor: %s", self.shown, error)
        return found.changed(servable)

    def version(self) -> list[tuple[str, int, int]]:
        """Returns the name, size and time of its file, or of what lies directly in its folder."""
        files = sorted(self.path.glob("[!.]*")) if self.path.is_dir() else [self.path]
        found = ((file.name, file.stat()) for file in files if file.is_file())
        return [(name, status.st_size, status.st_mtime_ns) for name, status in found]


def find_recordings(paths: Iterable[Path]) -> list[Path]:
    """Lists each recording once, looking through folders to any depth."""
    seen: set[Path] = set()
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise PerceptionError(f"{path} does not exist")
        for recording in _under(path, seen) if path.is_dir() else [path]:
            found.setdefault(recording.resolve(), recording)
    return list(found.values())


def _under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    forbidden = not os.access(folder, os.R_OK | os.X_OK)  # opening it will report that
    if forbidden or is_data_set(folder) or (folder / METADATA).is_file():
        yield folder
        return
    parts = parts_in(folder)
    images = images_in(folder)
    if len(parts) > 1 or (images and not parts):
        yield folder
    if parts:  # the folder would open as that bag
        yield from images
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            yield from () if (path / RANKING).is_file() else _under(path, seen)
        elif is_storage(path) or path.suffix.lower() in VIDEO_SUFFIXES:
            yield from () if len(parts) > 1 and path in parts else [path]
