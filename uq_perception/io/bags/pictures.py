"""Reads some of a camera's frames from a bag, with the other topics' records between them."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.io.bags.reader import Bag, Record
from uq_perception.io.bags.storage import LATEST_NS
from uq_perception.io.messages.header import stamp_ns
from uq_perception.io.messages.image import image_rgb
from uq_perception.io.messages.video import MAX_REORDERING, PacketDecoder, codec_of, frame_rgb

LEAD_PACKETS = 300  # the longest wait for a key frame that encoders have by default


class Picture(NamedTuple):
    """A decoded image message, or the error that decoding gave."""

    number: int  # among its topic's messages
    time_ns: int  # of recording
    message: Any  # None if that is damaged
    rgb: np.ndarray | PerceptionError  # uint8 H x W x 3


def walk(
    bag: Bag,
    topic: str,
    recorded_ns: np.ndarray,
    numbers: Sequence[int],
    others: Collection[str] = (),
    between_ns: tuple[int, int] = (LATEST_NS, 0),
) -> Iterator[Record | Picture]:
    """Yields the pictures of these numbers, each after the records that it is decoded from.

    `recorded_ns` has the time of each of the topic's messages. The other topics are read between
    the two times of `between_ns`.
    """
    if not numbers:
        return
    wanted = set(numbers)
    first = bag.first(topic)
    is_video = first is not None and codec_of(first) is not None
    since_ns, until_ns = between_ns
    lead = _lead(bag, topic, recorded_ns, numbers[0]) if is_video else numbers[0]
    last = numbers[-1] + (MAX_REORDERING if is_video else 0)
    start_ns = 0
    stop_ns = LATEST_NS
    if (np.diff(recorded_ns) >= 0).all():  # or the frames can only be counted from the start
        start_ns = max(0, min(since_ns, int(recorded_ns[lead])))
        stop_ns = max(until_ns, int(recorded_ns[: last + 1][-1])) + 1
    number = int((recorded_ns < start_ns).sum()) - 1
    video = _VideoDecoder(bag)
    for record in bag.records([topic, *others], start_ns, stop_ns):
        if record.topic != topic:
            if since_ns <= record.time_ns <= until_ns:
                yield record
            continue
        number += 1
        if is_video and lead <= number <= last:
            if number in wanted:
                video.last_wanted = number, record
            yield record
            yield from _chosen(video.put(number, record), wanted)
        elif number in wanted:
            yield record
            yield _still(bag, number, record)
    yield from _chosen(video.finish(), wanted)


def around(recorded_ns: np.ndarray, numbers: Sequence[int], margin_ns: int) -> tuple[int, int]:
    """Returns the times from a margin before these frames to one after them."""
    times_ns = recorded_ns[list(numbers) or [0]]
    return int(times_ns.min()) - margin_ns, int(times_ns.max()) + margin_ns


def _failed(bag: Bag, number: int, record: Record, error: PerceptionError) -> Picture:
    named = PerceptionError(f"{bag.path}: frame {number} of {record.topic}: {error}")
    return Picture(number, record.time_ns, None, named)


def _still(bag: Bag, number: int, record: Record) -> Picture:
    try:
        message = record.message()
        return Picture(number, record.time_ns, message, image_rgb(message))
    except PerceptionError as error:
        return _failed(bag, number, record, error)


def _chosen(found: list[tuple[Picture, Any]], wanted: Collection[int]) -> Iterator[Picture]:
    for picture, frame in found:
        if picture.number in wanted:
            try:
                yield picture if frame is None else picture._replace(rgb=frame_rgb(frame))
            except PerceptionError as error:
                yield picture._replace(rgb=error)


class _VideoDecoder:
    """A decoder of a bag's video packets. It gives each picture with its frame, or with None."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._decoder = PacketDecoder[Picture]()
        self.last_wanted: tuple[int, Record] | None = None
        self._has_answered = False

    def put(self, number: int, record: Record) -> list[tuple[Picture, Any]]:
        found = self._decoded(number, record)
        self._has_answered |= bool(found)
        return found

    def finish(self) -> list[tuple[Picture, Any]]:
        """Returns the frames that were held back, or says why there was none at all."""
        found = self._decoder.finish()
        if found or self._has_answered or self.last_wanted is None:
            return found
        cause = "its video has no key frame up to here; start the recorder before the encoder"
        return [(_failed(self._bag, *self.last_wanted, PerceptionError(cause)), None)]

    def _decoded(self, number: int, record: Record) -> list[tuple[Picture, Any]]:
        try:
            message = record.message()
            if (codec := codec_of(message)) is None:
                raise PerceptionError(f"its format is {message.format!r:.40}, and the rest video")
            picture = Picture(number, record.time_ns, message, np.zeros(0))
            return self._decoder.put(codec, bytes(message.data), stamp_ns(message), picture)
        except PerceptionError as error:
            self._decoder.interrupt()
            return [(_failed(self._bag, number, record, error), None)]


def _lead(bag: Bag, topic: str, recorded_ns: np.ndarray, first: int) -> int:
    """Returns the number of a packet from which decoding reaches frame `first`."""
    if first <= LEAD_PACKETS or (np.diff(recorded_ns) < 0).any():
        return 0
    start_ns = int(recorded_ns[first - LEAD_PACKETS])
    stop_ns = int(recorded_ns[first]) + 1
    lead = int((recorded_ns < start_ns).sum())
    video = _VideoDecoder(bag)
    for number, record in enumerate(bag.records([topic], start_ns, stop_ns), lead):
        if any(frame is not None for _, frame in video.put(number, record)):
            return lead
    return 0
