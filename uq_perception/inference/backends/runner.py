"""The interface that every backend has, and what the GPU backends share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from uq_perception.geometry.camera import Size
from uq_perception.inference.self_test import EngineError
from uq_perception.model.graph import Tensors
from uq_perception.system.stopwatch import Stopwatch

KEPT_SESSIONS = 4  # with one camera; each further camera adds one

Session = TypeVar("Session")

compiling: dict[int | None, str] = {}
"""What each thread is waiting to have compiled, by its `ident`."""


@contextmanager
def compiling_now(what: str) -> Iterator[None]:
    """Lists this thread in `compiling` for the length of a `with`."""
    compiling[threading.get_ident()] = what
    try:
        yield
    finally:
        del compiling[threading.get_ident()]


class Job(NamedTuple):
    """One frame for the network."""

    inputs: Tensors
    outputs: frozenset[str]  # the names of the graph's outputs that the caller will read
    watch: Stopwatch


class Runner(ABC):
    """Runs one model folder's graph. Any thread may call it, but only one at a time."""

    name: str
    gpu: str | None = None
    """The name of the GPU that it runs on."""
    precision = "fp32"
    max_batch = 1
    fallback = ""
    """Why this runs in the place of a faster way, if one has failed."""

    def prepare(self, size: Size) -> None:  # noqa: B027
        """Compiles what this input size needs. Unlike a call, this may run beside another."""

    @abstractmethod
    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        """Runs up to `max_batch` frames of one input size.

        For each, it returns at least the outputs that the job names: float32 arrays on the graph's
        own grids, which the caller owns. They are not checked for being finite.
        """


class SessionCache(Generic[Session]):
    """A least-recently-used cache of sessions by input size, as each holds device memory.

    A size whose session failed is not tried again.
    """

    def __init__(self, cameras: int) -> None:
        self._capacity = KEPT_SESSIONS + cameras - 1
        self._kept: dict[Size, Session] = {}
        self._failures: dict[Size, str] = {}

    def get(self, size: Size, make: Callable[[Size], Session]) -> Session:
        if size in self._failures:
            raise EngineError(self._failures[size])
        if size not in self._kept and len(self._kept) == self._capacity:
            del self._kept[next(iter(self._kept))]
        try:
            self._kept[size] = self._kept.pop(size) if size in self._kept else make(size)
        except EngineError as error:
            self._failures[size] = str(error)
            raise
        return self._kept[size]
