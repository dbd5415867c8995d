"""The interface that every backend has, and what the GPU backends share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from uq_perception.geometry.camera import Size
from uq_perception.inference.maps import SOME_CONSTANTS, Request
from uq_perception.inference.self_test import EngineError
from uq_perception.model.graph import Tensors
from uq_perception.system.stopwatch import Stopwatch

KEPT_SESSIONS = 4  # beyond one for each camera

Session = TypeVar("Session")

compiling: dict[int | None, str] = {}
"""What each thread is waiting to have compiled, by its `ident`."""


@contextmanager
def compiling_now(what: str) -> Iterator[None]:
    compiling[threading.get_ident()] = what
    try:
        yield
    finally:
        del compiling[threading.get_ident()]


class Job(NamedTuple):
    """One frame for the network."""

    inputs: Tensors
    outputs: frozenset[str]  # the names of those that are read
    watch: Stopwatch

    @property
    def request(self) -> Request:
        return Request(self.outputs, (8, 8), SOME_CONSTANTS)


class Runner(ABC):
    """Runs one model folder's graph. Any thread may call it, but only one at a time."""

    name: str
    gpu: str | None = None
    """The name of the GPU that it runs on."""
    precision = "fp32"
    max_batch = 1
    fallback = ""
    """Why this runs in the place of a faster way, if one has failed."""

    def prepare(self, size: Size, output_size: Size) -> None:  # noqa: B027
        """Compiles what frames of these sizes need. Unlike a call, this may run beside another."""

    @abstractmethod
    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        """Runs up to `max_batch` frames of one input size.

        For each, it returns at least the outputs that the job names, as the graph gave them.
        The caller owns the arrays.
        """


class Sessions(Generic[Session]):
    """Keeps the last few sessions, as each holds device memory, and remembers failed ones."""

    def __init__(self, cameras: int) -> None:
        self._most = KEPT_SESSIONS + cameras - 1
        self._kept: dict[Hashable, Session] = {}
        self._refusals: dict[Hashable, str] = {}

    def get(self, key: Hashable, make: Callable[[], Session]) -> Session:
        if key in self._refusals:
            raise EngineError(self._refusals[key])
        if key not in self._kept and len(self._kept) == self._most:
            del self._kept[next(iter(self._kept))]
        try:
            self._kept[key] = self._kept.pop(key) if key in self._kept else make()
        except EngineError as error:
            self._refusals[key] = str(error)
            raise
        return self._kept[key]
