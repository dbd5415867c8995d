"""Publishes one camera's results, and the status of each of its frames."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.lifecycle import LifecycleNode
from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos_overriding_options import QoSOverridingOptions
from std_msgs.msg import Header

from uq_perception.core.faults import Faults
from uq_perception.pipeline.result import Result
from uq_perception.planning.blind_zone import BlindZone
from uq_perception.ros.diagnostics import Health
from uq_perception.ros.inputs.transforms import Transforms
from uq_perception.ros.optional import vision
from uq_perception.ros.outputs.detections import DetectionRanger
from uq_perception.ros.outputs.lidar_check import LidarCheck
from uq_perception.ros.outputs.topics import FROM_ABOVE, OUTPUTS, Answer
from uq_perception.ros.parameters import Parameters
from uq_perception.ros.rig import topic_of


def create_publishers(node: LifecycleNode, camera: str) -> dict[str, Any]:
    """Returns one camera's publishers by name, which last as long as the node."""
    kinds = {name: output.kind for name, output in OUTPUTS.items()} | {"status": DiagnosticArray}
    if vision:
        kinds["ranged_detections"] = vision.Detection3DArray
    return {
        name: node.create_lifecycle_publisher(
            kind,
            f"~/{topic_of(camera, name)}",
            2 if name in OUTPUTS else 10,
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
            # The executor would go through every publisher's handlers for each message that
            # comes in, holding the GIL. A subscriber is warned of a QoS mismatch by its own.
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
        )
        for name, kind in kinds.items()
    }


class CameraOutputs:
    """All that takes one camera's results while the node is active. It is silent once `closed`."""

    def __init__(
        self,
        node: LifecycleNode,
        parameters: Parameters,
        publishers: Mapping[str, Any],
        tf: Transforms,
        health: Health,
    ) -> None:
        self.closed = False
        self.lidar = LidarCheck(tf, node.get_clock())
        self.ranger = DetectionRanger(publishers.get("ranged_detections"), health)
        self._parameters = parameters
        self._blind_zone = BlindZone()
        self._publishers = publishers
        self._tf = tf
        self._health = health

    @property
    def status_is_read(self) -> bool:
        return (
            bool(self._publishers["status"].get_subscription_count()) or self._health.stop.is_read
        )

    def subscribed(self) -> list[str]:
        """Returns those of `OUTPUTS` that have a subscriber."""
        return [name for name in OUTPUTS if self._publishers[name].get_subscription_count()]

    def needs(self, topics: Collection[str]) -> set[str]:
        """Returns the maps that the stream must draw for these topics, the LiDAR and the boxes."""
        names = {name for topic in topics for name in OUTPUTS[topic].needs}
        return names.union(self.lidar.needs, self.ranger.needs)

    def publish(self, header: Header, result: Result, topics: Collection[str]) -> list[str]:
        """Publishes a frame, and returns the topics that had a message for it."""
        answer = Answer(header, result, self._parameters, self._blind_zone)
        if not result.view.frame.place and any(name in topics for name in FROM_ABOVE):
            road_frame = answer.top_down_header.frame_id
            self._tf.announce(header, road_frame, answer.top_down.camera_from_road)
        published = []
        for name in topics:
            if OUTPUTS[name].needs_sight and not result.faults.image_is_live:
                continue
            if (message := OUTPUTS[name].message(answer)) is not None and not self.closed:
                self._publishers[name].publish(message)
                published.append(name)
        self.ranger.put_frame(header, result)
        return published

    def report(self, header: Header, result: Result, delivery: dict[str, object]) -> None:
        """Lets the LiDAR judge a published frame, and sends its status."""
        if self.closed:
            return
        result, figures = self.lidar.judge(header, result)
        figures |= result.calibration.values
        self._health.count("served", latency_ms=delivery["latency_ms"], **figures)
        values = {
            "trusted": result.trusted,
            "calibrated": result.calibrated,
            "novelty": round(result.output.novelty, 4),
            "unfamiliar": result.prediction.unfamiliar,
            "depth_scale": round(math.exp(result.scale.log_scale), 3),
            **result.scale_values,
        }
        self._send_status(header, result.faults, values | delivery | figures)

    def report_dropped(self, header: Header, faults: Faults) -> None:
        if not self.closed:
            self._health.stop.forbid()
            self._health.count("dropped")
            self._send_status(header, faults, {"trusted": False, "calibrated": False})

    def _send_status(self, header: Header, faults: Faults, values: Mapping[str, object]) -> None:
        self._health.note(faults)
        status = self._health.status(faults, values)
        self._publishers["status"].publish(DiagnosticArray(header=header, status=[status]))
