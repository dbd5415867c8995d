"""The `odometry` input: the vehicle's recent speeds, from whichever kind of message has them."""

import math
from typing import Any

from geometry_msgs.msg import TwistStamped, TwistWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.speeds import SpeedLog
from uq_perception.io.messages.odometry import VELOCITY_REPORTS, SpeedReader
from uq_perception.ros.inputs.stamped_log import StampedLog
from uq_perception.ros.optional import installed

_AUTOWARE = filter(None, (installed(kind.split("/")[0] + ".msg") for kind in VELOCITY_REPORTS))
SPEED_KINDS = (
    *(Odometry, TwistWithCovarianceStamped, TwistStamped),
    *(messages.VelocityReport for messages in _AUTOWARE),
)
KEPT = 400
OWN_SPEED_WAIT_S = 2.0
FAR_OFF_S = 1.0


class Speeds:
    """Finds the vehicle's speed at the stamps of one camera's frames."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._topic = node.resolve_topic_name("odometry")
        self._reader = SpeedReader()
        self._log = StampedLog[float](KEPT)

    def put(self, message: Any) -> None:
        self._log.put(*self._reader.read(message))

    def at(self, frame_ns: int, *, replayed: bool) -> float | None:
        """Returns the speed at a frame's stamp. A live frame never waits for it.

        A replay sends each frame its own speed, which the frame may overtake. So one that is
        `replayed` waits for that, for as long as frames have had their own.
        """
        log = self._log

        def own() -> list[float]:
            return [speed for then_ns, speed in log.entries if then_ns == frame_ns]

        with log.changed:
            if replayed and (log.entries or self._node.count_publishers(self._topic)):
                log.wait_for_own(own, OWN_SPEED_WAIT_S)
            if speeds := own():
                return speeds[0] if math.isfinite(speeds[0]) else None
            return SpeedLog(log.entries).at(frame_ns)

    def why_none(self, frame_ns: int) -> Faults:
        """Says why a frame got no speed, if speeds come but by another clock."""
        entries = self._log.entries
        offset_s = (entries[0][0] - frame_ns) / NS_PER_S if entries else 0
        cause = f"the last speed is stamped {offset_s:+.1f} s from the frame"
        return Fault.SPEED_UNUSABLE.because(cause) if abs(offset_s) >= FAR_OFF_S else NO_FAULTS
