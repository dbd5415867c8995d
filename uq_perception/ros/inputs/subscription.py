"""A subscription whose QoS follows the publishers'."""

from collections.abc import Callable, Sequence
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy import qos
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import SubscriptionEventCallbacks

from uq_perception.core.faults import NO_FAULTS, Fault, Faults
from uq_perception.errors import PerceptionError

DEPTH = 2
# The last three may hold video, where a lost packet costs every frame up to the next key frame.
DEPTHS = {"CameraInfo": 10, "CompressedImage": 30, "FFMPEGPacket": 30, "CompressedVideo": 30}


def name_of(kind: type) -> str:
    """Returns a message class's name in ROS, such as sensor_msgs/msg/Image."""
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


class MatchingSubscription:
    """A subscription to whichever of `kinds` is published, and at first to the first.

    It is reliable where every publisher is, since best effort loses many large frames. For a
    CameraInfo, it also asks for the stored message where every publisher keeps one.
    """

    def __init__(
        self, node: Node, kinds: Sequence[type], topic: str, callback: Callable[[Any], None]
    ) -> None:
        self._node = node
        self._kinds = {name_of(kind): kind for kind in kinds}
        self._kind = kinds[0]
        self._topic = topic
        self._callback = callback
        self._reliability = self._override("reliability", ReliabilityPolicy)
        self._durability = self._override("durability", DurabilityPolicy)
        self._subscription: Any = None
        self.match()

    def _override(self, policy: str, values: Any) -> Any:
        """Reads a QoS override of our own, as rclpy's would fix the policy for good."""
        name = f"qos_overrides.{self._topic}.subscription.{policy}"
        if not self._node.has_parameter(name):
            description = f"The {policy} to ask for; auto follows the publishers"
            descriptor = ParameterDescriptor(description=description, read_only=True)
            self._node.declare_parameter(name, "auto", descriptor)
        value = self._node.get_parameter(name).value
        if value != "auto" and value not in values.short_keys():
            raise PerceptionError(f"{name} must be auto or one of {values.short_keys()}")
        return None if value == "auto" else values.get_from_short_key(value)

    def match(self) -> Faults:
        """Subscribes anew if the publishers call for it. Returns a fault if none can be heard."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        offers = [p.qos_profile for p in publishers]
        kinds = [self._kinds[p.topic_type] for p in publishers if p.topic_type in self._kinds]
        if publishers and not kinds:
            known = ", ".join(self._kinds)
            cause = f"{self._topic} is a {publishers[0].topic_type}, and not one of {known}"
            return Fault.WRONG_TYPE.because(cause)
        if kinds and self._kind not in kinds:
            self._kind = kinds[0]
            self.close()
        if self._subscription is not None and not offers:
            return NO_FAULTS
        wanted = self._profile_for(offers)
        held = self._subscription and self._subscription.qos_profile
        same = held and held.reliability == wanted.reliability
        if not same or held.durability != wanted.durability:
            self.close()
            options = QoSOverridingOptions((qos.QoSPolicyKind.HISTORY, qos.QoSPolicyKind.DEPTH))
            self._subscription = self._node.create_subscription(
                self._kind,
                self._topic,
                self._callback,
                wanted,
                qos_overriding_options=options,
                # The executor would poll a handler at every message, for what is checked below.
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )
        verdicts = [qos.qos_check_compatible(offer, wanted) for offer in offers]
        if verdicts and all(verdict == qos.QoSCompatibility.ERROR for verdict, _ in verdicts):
            reason = verdicts[0][1].removeprefix("ERROR: ").rstrip(";")
            return Fault.INCOMPATIBLE_QOS.because(f"{self._topic}: {reason}")
        return NO_FAULTS

    def _profile_for(self, offers: Sequence[qos.QoSProfile]) -> qos.QoSProfile:
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        stored = {offer.durability for offer in offers} == {DurabilityPolicy.TRANSIENT_LOCAL}
        latched = stored and self._kind.__name__ == "CameraInfo"
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        return qos.QoSProfile(
            depth=DEPTHS.get(self._kind.__name__, DEPTH),
            reliability=reliability if self._reliability is None else self._reliability,
            durability=durability if self._durability is None else self._durability,
        )

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
