"""Reads every whole message of a storage file that a killed recorder left without its index."""

import bz2
import io
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from rosbags.rosbag1.reader import Header, RecordType
from rosbags.typesys.msg import normalize_msgtype

from uq_perception.io.messages.zstd_image import zstd

MAX_RECORD_BYTES = 2**30
MCAP_MAGIC = b"\x89MCAP0\r\n"
ROS1_MAGIC = b"#ROSBAG V2.0\n"
MCAP_RECORD = struct.Struct("<BQ")  # the opcode and the length
MAX_LOST_ROWS = 1000  # in a row, after which the rest of a database is taken to be gone
DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


class Channel(NamedTuple):
    topic: str
    kind: str  # such as sensor_msgs/msg/Image
    definition: str  # of the kind, where the file holds it


Row = tuple[Channel, int, bytes]  # with the time of recording in nanoseconds


def salvaged(path: Path) -> Iterator[Row]:
    """Yields the messages in the order that they were written, and passes over what is damaged."""
    with path.open("rb") as file:
        start = file.read(len(ROS1_MAGIC))
        if start == ROS1_MAGIC:
            yield from _ros1_rows(file, {})
        elif start.startswith(MCAP_MAGIC):
            file.seek(len(MCAP_MAGIC))
            yield from _mcap_rows(file, {}, {})
        elif start.startswith(b"SQLite"):
            yield from _sqlite_rows(path)
        else:
            raise ValueError("it is empty, or is not a bag")


def _unpacked(data: bytes, compression: str) -> BinaryIO:
    """Gives as much of a chunk as there is."""
    if compression not in ("", "none"):
        data = DECOMPRESSORS[compression]().decompress(data, MAX_RECORD_BYTES)
    return io.BytesIO(data)


def _mcap_rows(
    file: BinaryIO, schemas: dict[int, Any], channels: dict[int, Channel], *, nested: bool = False
) -> Iterator[Row]:
    """Walks the records itself, as mcap's StreamReader gives nothing of a chunk that was cut."""
    while len(head := file.read(MCAP_RECORD.size)) == MCAP_RECORD.size:
        opcode, length = MCAP_RECORD.unpack(head)
        if not opcode or length > MAX_RECORD_BYTES:  # a power cut may leave zeros
            return
        body = file.read(length)
        stream = ReadDataStream(io.BytesIO(body))
        with suppress(Exception):
            if opcode == Opcode.CHUNK and not nested:
                chunk = records.Chunk.read(stream)
                inside = _unpacked(chunk.data, chunk.compression)
                yield from _mcap_rows(inside, schemas, channels, nested=True)
            elif opcode == Opcode.SCHEMA:
                schema = records.Schema.read(stream)
                schemas[schema.id] = schema
            elif opcode == Opcode.CHANNEL:
                channel = records.Channel.read(stream)
                schema = schemas[channel.schema_id]
                if channel.message_encoding == "cdr":
                    channels[channel.id] = Channel(channel.topic, schema.name, schema.data.decode())
            elif opcode == Opcode.MESSAGE and len(body) == length:
                message = records.Message.read(stream, length)
                yield channels[message.channel_id], message.log_time, message.data


def _ros1_rows(
    file: BinaryIO, channels: dict[int, Channel], *, nested: bool = False
) -> Iterator[Row]:
    """Walks a ROS 1 bag. A chunk that was still open has a length of 0, and its records follow."""
    while True:
        try:
            header = Header.read(file)
            opcode = header.get_uint8("op")
            (length,) = struct.unpack("<I", file.read(4))
        except Exception:
            return
        body = file.read(min(length, MAX_RECORD_BYTES))
        with suppress(Exception):
            if opcode == RecordType.CHUNK and not nested:
                inside = _unpacked(body, header.get_string("compression"))
                yield from _ros1_rows(inside, channels, nested=True)
            elif opcode == RecordType.CONNECTION:
                about = Header.read(io.BytesIO(struct.pack("<I", length) + body))
                channels[header.get_uint32("conn")] = Channel(
                    header.get_string("topic"),
                    normalize_msgtype(about.get_string("type")),
                    about.get_string("message_definition"),
                )
            elif opcode == RecordType.MSGDATA and len(body) == length:
                yield channels[header.get_uint32("conn")], header.get_time("time"), body


def _sqlite_rows(path: Path) -> Iterator[Row]:
    """Asks for one row at a time, as a query ends at its first damaged page."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # or a short file is refused as a whole
        topics = database.execute("SELECT id, name, type FROM topics").fetchall()
        channels = {number: Channel(name, kind, "") for number, name, kind in topics}
        query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id >= ? LIMIT 1"
        number = lost = 0
        while lost < MAX_LOST_ROWS:
            try:
                if (row := database.execute(query, (number,)).fetchone()) is None:
                    return
                number = max(number, row[0])
                lost = 0
                yield channels[row[1]], int(row[2]), row[3]
            except (sqlite3.DatabaseError, KeyError, TypeError):
                lost += 1
            number += 1
