"""What is wrong with the node right now. Safe to use from any thread."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from uq_perception.core import faults as trust

OK, WARN, ERROR = 0, 1, 2
INTERNAL_ERROR = "internal error"
NOT_SAVED = "calibration not saved"
LEVELS = {  # the likeliest root cause first
    "backend failure": ERROR,
    INTERNAL_ERROR: ERROR,
    "building": WARN,
    "incompatible QoS": ERROR,
    "no image": ERROR,
    trust.NO_CALIBRATION: ERROR,
    trust.FROZEN: ERROR,
    trust.BLINDED: ERROR,
    trust.MIXED_CAMERAS: ERROR,
    trust.WRONG_CLOCK: ERROR,
    trust.BAD_FRAME: WARN,
    trust.STALE: WARN,
    trust.NO_TRANSFORM: WARN,
    trust.SPEED_MISMATCH: WARN,
    trust.MOUNT_MISMATCH: WARN,
    trust.UNFAMILIAR: WARN,
    trust.NO_SCALE: WARN,
    trust.MOUNT_CHANGED: WARN,
    trust.SPEED_UNUSABLE: WARN,
    NOT_SAVED: WARN,
    "low coverage": WARN,
    "lidar unusable": WARN,
    "detections unusable": WARN,
    "fallback": WARN,
    "overload": WARN,
}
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


def summarise(faults: dict[str, str], values: dict[str, object]) -> Report:
    """Makes a report whose message is 'kind: detail' for each fault."""
    kinds = [kind for kind in LEVELS if kind in faults]
    message = "; ".join(f"{kind}: {faults[kind]}" for kind in kinds)
    return Report(max((LEVELS[kind] for kind in kinds), default=OK), message or "ok", values)


class Health:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._faults: dict[str, tuple[float, str]] = {}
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

    def fault(self, kind: str, detail: str) -> bool:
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
                return Report(WARN, f"not active: {self._state}", values)
            if now_s - self._heard_s > SILENCE_S and "incompatible QoS" not in faults:
                faults["no image"] = f"nothing on {self._topic} for {now_s - self._heard_s:.0f} s"
            if engine.fallback:
                faults["fallback"] = engine.fallback
            if engine.building:
                faults["building"] = f"{engine.building}; no frame is served until it is ready"
                self._built_s = now_s
            elif (
                busy_since_s is not None
                and now_s - max(busy_since_s, self._built_s, engine.last_run_s) > HANG_S
            ):
                faults["backend failure"] = (
                    f"inference has not returned for {now_s - busy_since_s:.0f} s"
                )
            return summarise(faults, values)

    def _current(self) -> dict[str, str]:
        now_s = self._clock()
        return {
            kind: text for kind, (at_s, text) in self._faults.items() if now_s - at_s < MEMORY_S
        }
