"""`~/stop`: whether the vehicle must halt for want of a fresh, trusted frame from one camera."""

import time
from typing import NamedTuple

from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks
from std_msgs.msg import Bool

from uq_perception.core.frame import NS_PER_S
from uq_perception.ros.rig import topic_of


class _Permit(NamedTuple):
    stamp_ns: int
    arrived_s: float  # time.monotonic()
    max_age_s: float


class StopSignal:
    """True unless the last frame was trusted and is still fresh. Any thread may use it.

    It publishes in every lifecycle state, since a node that is not active protects nothing.
    """

    def __init__(self, node: Node, camera: str) -> None:
        self._clock = node.get_clock()
        self._publisher = node.create_publisher(
            Bool,
            f"~/{topic_of(camera, 'stop')}",
            1,
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),  # as the outputs
        )
        self._permit: _Permit | None = None

    @property
    def is_read(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def allow(self, stamp_ns: int, arrived_s: float, max_age_s: float) -> None:
        """Takes a trusted frame."""
        self._permit = _Permit(stamp_ns, arrived_s, max_age_s)

    def forbid(self) -> None:
        self._permit = None

    def publish(self) -> None:
        self._publisher.publish(Bool(data=not self._is_allowed()))

    def _is_allowed(self) -> bool:
        """A frame ages by the wall as well, or a /clock that stops would keep it fresh."""
        if (permit := self._permit) is None:
            return False
        age_s = (self._clock.now().nanoseconds - permit.stamp_ns) / NS_PER_S
        return bool(max(abs(age_s), time.monotonic() - permit.arrived_s) < permit.max_age_s)
