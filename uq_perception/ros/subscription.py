"""A subscription whose QoS follows the publishers'."""

from collections.abc import Callable, Mapping
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import (
    DurabilityPolicy,
    QoSCompatibility,
    QoSPolicyKind,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)
from rclpy.qos_overriding_options import QoSOverridingOptions

from uq_perception.errors import PerceptionError

# These may hold video, of which a lost packet costs every frame up to the next key frame.
PACKED, PACKET_DEPTH = ("CompressedImage", "FFMPEGPacket", "CompressedVideo"), 30


def name_of(kind: type) -> str:
    """Returns a message class's name in ROS, such as sensor_msgs/msg/Image."""
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


class MatchingSubscription:
    """Reliable where every publisher is, since best effort loses many large frames.

    With `latched`, it also asks for the stored message where every publisher keeps one. It changes
    to one of the `other_kinds`, which are by name, if that is what is published.
    """

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        *,
        latched: bool = False,
        other_kinds: Mapping[str, type] = {},
    ) -> None:
        self._node, self._kind, self._callback, self._latched = node, kind, callback, latched
        self._kinds = {name_of(kind): kind, **other_kinds}
        self.topic = topic
        self._reliability = self._override("reliability", ReliabilityPolicy)
        self._durability = self._override("durability", DurabilityPolicy)
        self._subscription: Any = None
        self.match()

    def _override(self, policy: str, values: Any) -> Any:
        """Reads a QoS override of our own, as rclpy's would fix the policy for good."""
        name = f"qos_overrides.{self.topic}.subscription.{policy}"
        if not self._node.has_parameter(name):
            description = f"The {policy} to ask for; auto follows the publishers"
            descriptor = ParameterDescriptor(description=description, read_only=True)
            self._node.declare_parameter(name, "auto", descriptor)
        value = self._node.get_parameter(name).value
        if value != "auto" and value not in values.short_keys():
            raise PerceptionError(f"{name} must be auto or one of {values.short_keys()}")
        return None if value == "auto" else values.get_from_short_key(value)

    def match(self) -> str | None:
        """Subscribe anew if the publishers call for it. Gives the cause if none can be heard."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offers = [p.qos_profile for p in publishers]
        kinds = [self._kinds[p.topic_type] for p in publishers if p.topic_type in self._kinds]
        if publishers and not kinds:
            known = ", ".join(self._kinds)
            return f"{self.topic} is a {publishers[0].topic_type}, and not one of {known}"
        if kinds and self._kind not in kinds:
            self._kind = kinds[0]
            self.close()
        if self._subscription is not None and not offers:
            return None
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        stored = {offer.durability for offer in offers} == {DurabilityPolicy.TRANSIENT_LOCAL}
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        durability = (
            DurabilityPolicy.TRANSIENT_LOCAL
            if stored and self._latched
            else DurabilityPolicy.VOLATILE
        )
        wanted = QoSProfile(
            depth=10 if self._latched else PACKET_DEPTH if self._kind.__name__ in PACKED else 2,
            reliability=reliability if self._reliability is None else self._reliability,
            durability=durability if self._durability is None else self._durability,
        )
        held = self._subscription and self._subscription.qos_profile
        if not held or (held.reliability, held.durability) != (
            wanted.reliability,
            wanted.durability,
        ):
            self.close()
            options = QoSOverridingOptions((QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH))
            self._subscription = self._node.create_subscription(
                self._kind, self.topic, self._callback, wanted, qos_overriding_options=options
            )
        verdicts = [qos_check_compatible(offer, wanted) for offer in offers]
        if verdicts and all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
            return f"{self.topic}: {verdicts[0][1].removeprefix('ERROR: ').rstrip(';')}"
        return None

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
