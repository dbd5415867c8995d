"""One storage file of a bag: ROS 1, sqlite3 or MCAP, perhaps compressed, perhaps cut short."""

import logging
import shutil
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mcap.reader import make_reader
from rosbags import rosbag1
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from uq_perception.errors import PerceptionError
from uq_perception.io.bags.salvage import Channel, Row, salvaged
from uq_perception.io.messages.zstd_image import zstd
from uq_perception.system.file_cache import cache_folder, writable
from uq_perception.system.scratch import Scratch

ROS1_ENDINGS = (".bag", ".bag.active")
ROS2_ENDINGS = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
JOURNALS = ("-wal", "-journal")
LATEST_NS = 2**63 - 1

log = logging.getLogger(__name__)


@lru_cache(maxsize=256)
def warn_once(text: str) -> None:
    """Warns of damage, which each pass over a bag meets again."""
    log.warning("%s", text)


class Storage:
    """A reader of one storage file, by its index or else by salvage. `counts` is by channel."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ros1 = path.name.lower().endswith(ROS1_ENDINGS)
        version = path.stat().st_mtime_ns, path.stat().st_size
        needs_copy = path.suffix == ".zstd" or _journals(path)
        self._copy = _plain_copy(path.resolve(), version) if needs_copy else None
        self._file = self._copy.path / path.name.removesuffix(".zstd") if self._copy else path
        self._reader: Any = None
        try:
            self._open_index()
        except Exception:  # whatever rosbags, SQLite or struct raise
            self.close()
            self.counts = _salvaged_counts(self._file, version, path)
            if not self.counts:
                _refuse_if_foreign(self._file, path)
            warn_once(
                f"{path} was not closed, or is damaged: "
                f"reading its {self.counts.total()} whole messages"
            )

    def _open_index(self) -> None:
        if self.ros1:
            reader: Any = rosbag1.Reader(self._file)
        elif self._file.suffix.lower() == ".mcap":
            reader = McapReader(self._file)
        else:  # which puts the path in a URI as it is
            reader = Sqlite3Reader(Path(quote(bytes(self._file.resolve()))))
        reader.open()
        self._reader = reader
        self.counts = Counter[Channel]()
        for connection in reader.connections:
            if getattr(connection.ext, "serialization_format", "cdr") == "cdr":
                self.counts[_channel(connection)] += connection.msgcount
        if reader.connections and not self.counts:
            raise ValueError("no topic is in ROS 2's encoding")

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def rows(self, channels: Collection[Channel], start_ns: int, stop_ns: int) -> Iterator[Row]:
        """Yields the messages recorded from `start_ns` to before `stop_ns`."""
        given: Counter[Channel] = Counter()
        if self._reader:
            by_id = {c.id: _channel(c) for c in self._reader.connections}
            chosen = [c for c in self._reader.connections if by_id[c.id] in channels]
            try:
                found = self._reader.messages(chosen, start_ns, stop_ns) if chosen else ()
                for connection, time_ns, data in found:
                    given[by_id[connection.id]] += 1
                    yield by_id[connection.id], time_ns, data
                return
            except Exception:
                warn_once(f"{self.path} is damaged in the middle: reading its whole messages")
        # A damaged database may name the same topic without its definition.
        wanted = {channel[:2]: channel for channel in channels if channel in self.counts}
        for found_channel, time_ns, data in _salvaged_rows(self._file, self.path) if wanted else ():
            if (channel := wanted.get(found_channel[:2])) and start_ns <= time_ns < stop_ns:
                given[channel] -= 1
                if given[channel] < 0:
                    yield channel, time_ns, data


def _channel(connection: Any) -> Channel:
    return Channel(connection.topic, connection.msgtype, connection.msgdef.data)


def _refuse_if_foreign(file: Path, shown: Path) -> None:
    """An MCAP file may hold messages in any encoding, and only ROS 2's are read."""
    encodings: set[str] = set()
    with suppress(Exception), file.open("rb") as stream:  # if it cannot be read, it is damaged
        summary = make_reader(stream).get_summary()
        encodings = (
            {one.message_encoding for one in summary.channels.values()} if summary else set()
        )
    if encodings and "cdr" not in encodings:
        raise PerceptionError(
            f"{shown} holds messages in {' and '.join(sorted(encodings)):.60}, not ROS 2's cdr; "
            "convert it to a ROS 2 bag"
        )


def _salvaged_rows(file: Path, shown: Path) -> Iterator[Row]:
    try:
        yield from salvaged(file)
    except (OSError, ValueError, sqlite3.Error) as error:
        raise PerceptionError(f"cannot read {shown}: {error}") from None


@lru_cache(maxsize=4)
def _salvaged_counts(file: Path, _version: object, shown: Path) -> Counter[Channel]:
    return Counter(channel for channel, _, _ in _salvaged_rows(file, shown))


def _journals(path: Path) -> list[Path]:
    found = (path.with_name(path.name + ending) for ending in JOURNALS)
    return [journal for journal in found if journal.is_file() and journal.stat().st_size]


@lru_cache(maxsize=1)  # a command opens one file several times in a row
def _plain_copy(path: Path, _version: object) -> Scratch:
    """Decompresses a file, or folds in its journal. The user's own files are never written."""
    scratch = Scratch(writable(cache_folder()))
    copy = scratch.path / path.name.removesuffix(".zstd")
    try:
        if path.suffix == ".zstd":
            cut_short = suppress(EOFError, zstd.ZstdError)
            with zstd.open(path) as packed, copy.open("wb") as plain, cut_short:
                plain.writelines(iter(lambda: packed.read1(2**20), b""))
        else:
            for file in (path, *_journals(path)):
                shutil.copyfile(file, scratch.path / file.name)
            with suppress(sqlite3.Error), closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA journal_mode = DELETE")
    except OSError as error:
        raise PerceptionError(
            f"cannot unpack {path} in {cache_folder()}: {error.strerror}; UQ_CACHE moves that"
        ) from None
    return scratch
