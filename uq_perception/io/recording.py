"""Recordings: inputs with timed frames, any of which can be read without decoding the rest."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from uq_perception.core.faults import DroppedFrameError
from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.io.sample import Sample, Source, evenly

FRAME_NS = NS_PER_S // 10  # between frames that have no stamps
JITTER_NS = NS_PER_S // 100
MAX_WARNINGS = 10
MAX_DROPPED_AT_START = 50  # frames with no usable calibration, after which reading stops

Loaded = Iterator[tuple[int, Sample | PerceptionError]]  # a bad frame is an error, or is left out
Load = Callable[[Sequence[int]], Loaded]  # takes ascending frame numbers
Item = TypeVar("Item")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Span:
    """The part of an input to read, in seconds from its first frame."""

    start_s: float = 0.0
    duration_s: float | None = None
    every_s: float | None = None  # the first frame in each stretch of this length

    @property
    def stop_ns(self) -> float:
        return math.inf if self.duration_s is None else self._ns(self.start_s + self.duration_s)

    def numbers(self, times_ns: np.ndarray) -> np.ndarray:
        start_ns = self._ns(self.start_s)
        inside = np.flatnonzero((times_ns >= start_ns) & (times_ns < self.stop_ns))
        if not (every_ns := self._ns(self.every_s or 0)):
            return inside
        stretches = (times_ns[inside] - start_ns + min(JITTER_NS, every_ns // 4)) // every_ns
        return inside[np.sort(np.unique(stretches, return_index=True)[1])]

    @staticmethod
    def _ns(seconds: float) -> int:
        return round(min(seconds, 2**32) * NS_PER_S)


WHOLE = Span()


class Skips:
    """Counts and names the frames that one pass over an input had to leave out."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.restart(0)

    def restart(self, frames: int, lost: int = 0) -> None:
        """`lost` frames, beyond those, are known to be missing."""
        self.frames = frames + lost
        self.skipped = lost
        self._errors = 0
        self.any_passed = False
        self._held: list[PerceptionError] = []

    def skip(self, error: PerceptionError) -> None:
        self.skipped += 1
        self._errors += 1
        if self._errors <= MAX_WARNINGS:
            self._held.append(error)
        if self.any_passed:
            self.passed()
        elif self._errors >= MAX_DROPPED_AT_START and isinstance(error, DroppedFrameError):
            raise error

    def passed(self) -> None:
        """Notes a good frame. Warnings wait for one, as without it the first is the error."""
        self.any_passed = True
        while self._held:
            log.warning("skipping a frame: %s", self._held.pop(0))

    def finish(self, unseen: int) -> None:
        """Raises the first cause if no frame was good. `unseen` ones gave not even an error."""
        self.skipped += unseen
        if not self.any_passed:
            nothing = PerceptionError(f"no frame of {self.name} could be decoded")
            raise next(iter(self._held), nothing)


class Recording(Source):
    """A source with random access: of all frames at `times_ns`, it reads those in `numbers`."""

    def __init__(
        self,
        name: str,
        times_ns: np.ndarray,
        load: Load,
        numbers: np.ndarray | None = None,
        lost: int = 0,
    ) -> None:
        self.times_ns = times_ns  # from the first frame
        self.load = load
        self.lost = lost
        self.numbers = np.arange(len(times_ns)) if numbers is None else numbers
        self.skips = Skips(name)
        super().__init__(name, len(self.numbers), self._samples)

    def _samples(self) -> Iterator[Sample]:
        self.skips.restart(len(self), self.lost)
        unseen = len(self)
        for _, found in self.load(self.numbers.tolist()):
            unseen -= 1
            if isinstance(found, Sample):
                self.skips.passed()
                yield found
            else:
                self.skips.skip(found)
        self.skips.finish(unseen)

    def only(self, numbers: np.ndarray) -> "Recording":
        lost = self.lost if len(numbers) == len(self) else 0
        return Recording(self.name, self.times_ns, self.load, numbers, lost)

    def within(self, span: Span) -> "Recording":
        return self.only(self.numbers[span.numbers(self.times_ns[self.numbers])])

    def thinned(self, most: int) -> "Recording":
        return self.only(self.numbers[evenly(len(self), most)])

    def changed(self, change: Callable[[Sample], Sample]) -> "Recording":
        """Applies a step to every frame. One that it raises an error for is a bad frame."""

        def load(numbers: Sequence[int]) -> Loaded:
            for number, found in self.load(numbers):
                yield number, attempt(change, found) if isinstance(found, Sample) else found

        return Recording(self.name, self.times_ns, load, self.numbers, self.lost)


def attempt(make: Callable[..., Sample], *arguments: object) -> Sample | PerceptionError:
    try:
        return make(*arguments)
    except PerceptionError as error:
        return error


def of_items(
    name: str,
    items: Sequence[Item],
    read: Callable[[Item], Sample],
    stamps_ns: Sequence[int | None] = (),
    drives: Sequence[object] = (),
) -> Recording:
    """Makes a recording of frames that are each read alone, such as files.

    Where there are no stamps, where they go back, and between drives, one frame's time passes.
    """
    steps_ns = [FRAME_NS] * (len(items) - 1)
    for number, (before, after) in enumerate(pairwise(stamps_ns)):
        one_drive = not drives or drives[number] == drives[number + 1]
        if before is not None and after is not None and after >= before and one_drive:
            steps_ns[number] = after - before
    times_ns = np.cumsum([0, *steps_ns], dtype=np.int64)[: len(items)]
    return Recording(
        name, times_ns, lambda numbers: ((n, attempt(read, items[n])) for n in numbers)
    )


def joined(name: str, parts: Sequence[Recording]) -> Recording:
    """Puts recordings end to end."""
    firsts = np.cumsum([0, *map(len, parts)]).tolist()
    starts_ns = np.cumsum([0, *(part.times_ns.max(initial=0) + FRAME_NS for part in parts)])

    def load(numbers: Sequence[int]) -> Loaded:
        for part, first in zip(parts, firsts, strict=False):
            if own := [n - first for n in numbers if first <= n < first + len(part)]:
                yield from ((first + number, found) for number, found in part.load(own))

    times_ns = [part.times_ns + start for part, start in zip(parts, starts_ns, strict=False)]
    return Recording(name, np.concatenate(times_ns), load)
