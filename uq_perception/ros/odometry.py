"""The `odometry` input: the vehicle's recent speeds, from whichever kind of message has them."""

import math
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import TwistStamped, TwistWithCovarianceStamped
from nav_msgs.msg import Odometry

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.speeds import SpeedLog
from uq_perception.io.messages.header import stamp_ns
from uq_perception.io.messages.odometry import ODOMETRY, TWISTS, speed_m_s

KINDS = dict(
    zip((ODOMETRY, *TWISTS), (Odometry, TwistWithCovarianceStamped, TwistStamped), strict=True)
)
KEPT = 400
OWN_SPEED_WAIT_S = 2.0
FAR_OFF_S = 1.0


class Speeds:
    """`put` is for the executor, and the rest for one other thread."""

    def __init__(self, offered: Callable[[], bool]) -> None:
        self._offered = offered  # whether the topic has a publisher
        self._changed = threading.Condition()
        self._entries: deque[tuple[int, float]] = deque(maxlen=KEPT)
        self._stamps_match = True

    def put(self, message: Any) -> None:
        with self._changed:
            self._entries.appendleft((stamp_ns(message), speed_m_s(message)))
            self._changed.notify_all()

    def at(self, frame_ns: int, *, replayed: bool) -> float | None:
        """Returns the speed at a frame's stamp. A live frame never waits for it.

        A replay sends each frame its own speed, which the frame may overtake. So one that is
        `replayed` waits for that, for as long as frames have had their own.
        """

        def own() -> list[float]:
            return [speed for then_ns, speed in self._entries if then_ns == frame_ns]

        with self._changed:
            if replayed and (self._entries or self._offered()):
                self._changed.wait_for(own, OWN_SPEED_WAIT_S * self._stamps_match)
                self._stamps_match = bool(own())
            if speeds := own():
                return speeds[0] if math.isfinite(speeds[0]) else None
            return SpeedLog(self._entries).at(frame_ns)

    def warnings(self, frame_ns: int) -> Faults:
        """Says why a frame got no speed, if speeds come but by another clock."""
        with self._changed:
            offset_s = (self._entries[0][0] - frame_ns) / NS_PER_S if self._entries else 0
        if abs(offset_s) < FAR_OFF_S:
            return NO_FAULTS
        cause = f"the last speed is stamped {offset_s:+.1f} s from the frame"
        return Fault.SPEED_UNUSABLE.because(cause)
