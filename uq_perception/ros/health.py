"""What is wrong with the node right now. Safe to use from any thread."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from uq_perception.core.faults import Fault, Faults, Level

MEMORY_S = 2.0  # how long a fault is reported after it was last seen
SILENCE_S = HANG_S = 2.0


class Report(NamedTuple):
    level: int
    message: str
    values: dict[str, object]


class Engine(NamedTuple):
    """What the model is doing, as far as it bears on one camera."""

    building: str = ""  # what this camera's frame is waiting for
    fallback: str = ""
    last_run_s: float = -math.inf  # for any camera: a frame that waits its turn has not hung


def summarise(faults: Faults, values: dict[str, object]) -> Report:
    """Makes a report whose message is 'label: cause' for each fault."""
    message = "; ".join(f"{label}: {cause}" for label, cause in faults.by_label().items())
    return Report(faults.level, message or "ok", values)


class Health:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._faults: dict[Fault, tuple[float, str]] = {}
        self._counts = Counter(dict.fromkeys(("received", "served", "skipped", "dropped"), 0))
        self._values: dict[str, object] = {}
        self._state = "unconfigured"
        self._topic = ""
        self._heard_s = self._built_s = clock()
        self._busy_since_s: float | None = None

    def enter(self, state: str, topic: str = "") -> None:
        with self._lock:
            self._state = state
            self._topic = topic
            self._heard_s = self._clock()
            self._faults.clear()

    def fault(self, kind: Fault, detail: str) -> bool:
        """Notes a fault, and says whether it is a new one."""
        with self._lock:
            new = kind not in self._current()
            self._faults[kind] = self._clock(), detail
        return new

    def count(self, outcome: str, **values: object) -> None:
        with self._lock:
            self._counts[outcome] += 1
            self._values = values or self._values
            if outcome == "received":
                self._heard_s = self._clock()

    def busy(self, *, working: bool) -> None:
        self._busy_since_s = self._clock() if working else None

    def report(self, engine: Engine = Engine()) -> Report:  # noqa: B008
        with self._lock:
            now_s = self._clock()
            faults = self._current()
            busy_since_s = self._busy_since_s
            counts = {f"frames_{outcome}": count for outcome, count in self._counts.items()}
            values: dict[str, object] = {"state": self._state, **counts, **self._values}
            if self._state != "active":
                return Report(Level.WARN, f"not active: {self._state}", values)
            if now_s - self._heard_s > SILENCE_S and Fault.INCOMPATIBLE_QOS not in faults:
                faults[Fault.NO_IMAGE] = (
                    f"nothing on {self._topic} for {now_s - self._heard_s:.0f} s"
                )
            if engine.fallback:
                faults[Fault.FALLBACK] = engine.fallback
            if engine.building:
                faults[Fault.BUILDING] = f"{engine.building}; no frame is served until it is ready"
                self._built_s = now_s
            elif (
                busy_since_s is not None
                and now_s - max(busy_since_s, self._built_s, engine.last_run_s) > HANG_S
            ):
                faults[Fault.BACKEND_FAILURE] = (
                    f"inference has not returned for {now_s - busy_since_s:.0f} s"
                )
            return summarise(Faults(tuple(faults.items())), values)

    def _current(self) -> dict[Fault, str]:
        now_s = self._clock()
        return {
            kind: text for kind, (at_s, text) in self._faults.items() if now_s - at_s < MEMORY_S
        }
