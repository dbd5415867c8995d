"""The recent values of a topic that races the images."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class StampedLog(Generic[Value]):
    """Stamps in nanoseconds and values, newest first. Hold `changed` to read them."""

    def __init__(self, length: int) -> None:
        self.changed = threading.Condition()
        self.entries: deque[tuple[int, Value]] = deque(maxlen=length)
        self._stamps_match = True

    def put(self, stamp_ns: int, value: Value) -> None:
        with self.changed:
            self.entries.appendleft((stamp_ns, value))
            self.changed.notify_all()

    def wait_for_own(self, own: Callable[[], object], limit_s: float) -> None:
        """Waits until `own` finds a frame's own value, unless the last frame had none."""
        found = self.changed.wait_for(own, limit_s if self._stamps_match else 0)
        self._stamps_match = bool(found)
