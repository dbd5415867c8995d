"""The interface that every backend has, and what the GPU backends share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from uq_perception.errors import PerceptionError
from uq_perception.inference.maps import Request
from uq_perception.inference.self_test import SelfTestError
from uq_perception.model.graph import Tensors
from uq_perception.system.stopwatch import Stopwatch

PRECISIONS = ("mixed", "fp32")
KEPT_SESSIONS = 4

Session = TypeVar("Session")


class Runner(ABC):
    """Runs one model folder's graph. Any thread may call it, but only one at a time."""

    name: str
    gpu: str | None = None
    """The name of the GPU that it runs on."""
    building = ""
    """What it is compiling, while it is. For other threads to read."""

    @abstractmethod
    def __call__(self, inputs: Tensors, request: Request, watch: Stopwatch) -> Tensors:
        """Returns the maps that `inference.maps` describes, as arrays that the caller owns."""


def gpu_precision() -> str:
    precision = os.environ.get("UQ_PRECISION", "").strip().lower() or PRECISIONS[0]
    if precision not in PRECISIONS:
        raise PerceptionError(f"UQ_PRECISION must be mixed or fp32, not {precision!r}")
    return precision


class Sessions(Generic[Session]):
    """Keeps the last few sessions, as each holds device memory, and remembers failed ones."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Session] = {}
        self._refusals: dict[Hashable, str] = {}

    def get(self, key: Hashable, make: Callable[[], Session]) -> Session:
        if key in self._refusals:
            raise SelfTestError(self._refusals[key])
        if key not in self._kept and len(self._kept) == KEPT_SESSIONS:
            del self._kept[next(iter(self._kept))]
        try:
            self._kept[key] = self._kept.pop(key) if key in self._kept else make()
        except SelfTestError as error:
            self._refusals[key] = str(error)
            raise
        return self._kept[key]
