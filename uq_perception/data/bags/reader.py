"""ROS 1 and ROS 2 bags, read without ROS as ROS 2 messages."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from uq_perception.errors import PerceptionError

TYPES = get_typestore(Stores.ROS2_HUMBLE)
STORAGE_SUFFIXES = {".bag", ".db3", ".mcap"}


class Record(NamedTuple):
    topic: str
    kind: str  # such as sensor_msgs/msg/Image
    time_ns: int
    cdr: bytes

    def message(self) -> Any:
        with _naming(f"a message on {self.topic}"):
            return TYPES.deserialize_cdr(self.cdr, self.kind)


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file()
    return path.suffix in STORAGE_SUFFIXES or path.name == "metadata.yaml"


@contextmanager
def _naming(subject: object) -> Iterator[None]:
    """Names `subject` in whatever rosbags, SQLite, zstd, lz4 or struct raise for a bad bag."""
    try:
        yield
    except PerceptionError:
        raise
    except Exception as error:
        raise PerceptionError(f"cannot read {subject}: {error}") from error


def _absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


class Bag:
    """A context manager. Topics whose type is not one of ROS's standard ones are left out."""

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == "metadata.yaml" else path
        self._ros1 = path.suffix == ".bag" and path.is_file()
        with _naming(path):
            self._reader: Any = (rosbag1 if self._ros1 else rosbag2).Reader(self.path)
            self._reader.open()
        self.kinds: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        for connection in self._reader.connections:
            if connection.msgtype in TYPES.types and connection.msgcount:
                self.kinds[_absolute(connection.topic)] = connection.msgtype
                self.counts[_absolute(connection.topic)] += connection.msgcount

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yields the topics' records in time order. Fewer than the bag declares is an error."""
        # rosbags silently skips a topic whose QoS in metadata.yaml is not the storage file's,
        # so ask for the storage files' own connections.
        parts = self._reader.storage.storages if self.path.is_dir() else [self._reader]
        chosen = [c for part in parts for c in part.connections if _absolute(c.topic) in topics]
        read: Counter[str] = Counter()
        with _naming(self.path):
            for connection, time_ns, data in self._reader.messages(chosen) if chosen else ():
                topic, kind = _absolute(connection.topic), connection.msgtype
                read[topic] += 1
                cdr = TYPES.ros1_to_cdr(data, kind) if self._ros1 else data
                yield Record(topic, kind, time_ns, bytes(cdr))
        for topic in topics:
            if read[topic] < self.counts[topic]:
                raise PerceptionError(
                    f"{self.path} is incomplete: {topic} has {read[topic]} of its "
                    f"{self.counts[topic]} messages"
                )
