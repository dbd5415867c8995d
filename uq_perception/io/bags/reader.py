"""ROS 1 and ROS 2 bags, read without ROS as ROS 2 messages."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from uq_perception.errors import PerceptionError
from uq_perception.io.bags.kinds import TYPES, standard_cdr, standard_kind
from uq_perception.io.bags.layout import METADATA, layout_of
from uq_perception.io.bags.salvage import MAX_RECORD_BYTES, Channel
from uq_perception.io.bags.storage import LATEST_NS, Storage, warn_once
from uq_perception.io.messages.zstd_image import ZSTD_MAGIC, zstd


class Record(NamedTuple):
    """A serialised message, with its topic and its time of recording."""

    topic: str
    kind: str  # such as sensor_msgs/msg/Image
    time_ns: int
    cdr: bytes  # empty if the message is damaged

    @property
    def has_stamp(self) -> bool:
        """Whether enough is left of a message with a header for `cdr_stamp_ns`."""
        return len(self.cdr) >= 12

    def message(self) -> Any:
        try:
            return TYPES.deserialize_cdr(self.cdr, self.kind)
        except Exception:  # rosbags has several for it
            raise PerceptionError(f"a message on {self.topic} is truncated or damaged") from None


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


class Bag:
    """An open bag, as a context manager. It leaves out topics that map to no standard type."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == METADATA else path
        files, self.declared = layout_of(self.path)
        self._parts = _opened(files)
        self.kinds: dict[str, str] = {}
        self.unread: dict[str, str] = {}  # the kinds of the other topics
        self.counts: Counter[str] = Counter()
        self._channels: list[Channel] = []
        for channel, count in (entry for part in self._parts for entry in part.counts.items()):
            topic = _absolute(channel.topic)
            kind = standard_kind(channel.kind)
            if count and kind and self.kinds.setdefault(topic, kind) == kind:
                self.counts[topic] += count
                self._channels.append(channel)
            elif count:
                self.unread[topic] = channel.kind
        if short := [topic for topic in self.kinds if self.counts[topic] < self.declared[topic]]:
            warn_once(
                f"{self.path} is incomplete: {short[0]} has {self.counts[short[0]]} of its "
                f"{self.declared[short[0]]} messages"
            )

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        for part in self._parts:
            part.close()

    def records(
        self, topics: Collection[str], start_ns: int = 0, stop_ns: int = LATEST_NS
    ) -> Iterator[Record]:
        """Yields the topics' records in time order, from `start_ns` to before `stop_ns`."""
        channels = {channel for channel in self._channels if _absolute(channel.topic) in topics}
        for part in self._parts:
            for channel, time_ns, data in part.rows(channels, start_ns, stop_ns):
                topic = _absolute(channel.topic)
                cdr = b""
                with suppress(Exception):
                    if not part.ros1 and data[:4] == ZSTD_MAGIC:
                        data = zstd.ZstdDecompressor().decompress(data, MAX_RECORD_BYTES)
                    cdr = standard_cdr(channel, data, ros1=part.ros1)
                yield Record(topic, self.kinds[topic], time_ns, cdr)

    def decoded(self, record: Record) -> Any:
        """Returns a record's message, or warns and returns None."""
        try:
            return record.message()
        except PerceptionError as error:
            warn_once(f"{self.path}: {error}, and is passed over")
            return None

    def first(self, topic: str) -> Any:
        """Returns the topic's first message that can be decoded, or None."""
        for record in self.records([topic]):
            with suppress(PerceptionError):
                return record.message()
        return None


def _opened(files: list[Path]) -> list[Storage]:
    """Opens the files that can be read. A recorder killed at a split leaves an empty last one."""
    parts = []
    errors = []
    for file in files:
        try:
            parts.append(Storage(file))
        except PerceptionError as error:
            errors.append(error)
    if not parts:
        raise errors[0]
    for cause in errors:
        warn_once(f"{cause}; reading the other files")
    return parts
