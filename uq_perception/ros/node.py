"""The lifecycle node. Callbacks only file messages; a `Worker` serves frames."""

import threading
import time
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header

from uq_perception.errors import PerceptionError
from uq_perception.messages.header import NS_PER_S, stamp_ns
from uq_perception.ros import parameters
from uq_perception.ros.conversions import report_message
from uq_perception.ros.health import Health, Report
from uq_perception.ros.inbox import Frame, Inbox
from uq_perception.ros.lidar_check import LidarCheck
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.processor import Processor
from uq_perception.ros.subscription import MatchingSubscription
from uq_perception.ros.transforms import NO_TF, Transforms
from uq_perception.ros.worker import Ports, Worker

NAME = "uq_perception"
QUEUE = 2
MATCH_PERIOD_S, DIAGNOSTICS_PERIOD_S, JOIN_S = 0.1, 0.5, 3.0


class PerceptionNode(LifecycleNode):
    def __init__(self, **options: Any) -> None:
        super().__init__(NAME, **options)
        self.settings = parameters.declare(self)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._health = Health()
        self._processor: Processor | None = None
        self._tf = Transforms(self)
        self._lidar = LidarCheck(self._tf.lookup)
        self._worker: Worker | None = None
        self._inbox = Inbox()
        self._inputs: list[MatchingSubscription] = []

        overrides = {"qos_overriding_options": QoSOverridingOptions.with_default_policies()}
        self._outputs = {
            name: self.create_lifecycle_publisher(output.kind, f"~/{name}", QUEUE, **overrides)
            for name, output in OUTPUTS.items()
        }
        self._status = self.create_lifecycle_publisher(DiagnosticArray, "~/status", 10, **overrides)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(
            MATCH_PERIOD_S, self._match, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        self._refuse_invalid_transitions()
        # A thread, not a timer: it must tick while the executor is busy loading the model.
        self._closing = threading.Event()
        self._reporter = threading.Thread(target=self._report_health, daemon=True)
        self._reporter.start()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._health.enter("loading the model")
        try:
            base_frame = self.settings.base_frame
            if base_frame and not self._tf.listen():
                raise PerceptionError(f"{NO_TF}; set camera_height in place of base_frame")
            find_ground = partial(self._tf.ground, base_frame) if base_frame else None
            self._processor = Processor(self.settings, find_ground)
        except Exception as error:  # rclpy would swallow it without a word
            self._release()
            return self._failed("configure", error)
        self._health.enter("inactive")
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._inbox, self._lidar = Inbox(), LidarCheck(self._tf.lookup)
        try:
            self._subscribe()
        except PerceptionError as error:
            self._stop()
            return self._failed("activate", error)
        self._health.enter("active", self._inputs[0].topic)
        assert self._processor is not None  # only a configured node can be activated
        ports = Ports(
            self._outputs,
            self._status.get_subscription_count,
            self._diagnostics.get_subscription_count,
            self._publish_status,
            self._fault,
            lambda: self.settings,
            self._lidar,
        )
        self._worker = Worker(self._inbox, self._processor, self._health, ports)
        self.get_logger().info(f"ready: serving {self._inputs[0].topic} on {self._backend}")
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop()
        self._health.enter("inactive")
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        self._health.enter("unconfigured")
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        self._health.enter("finalized")
        return super().on_shutdown(state)

    def destroy_node(self) -> None:
        self._closing.set()
        self._reporter.join()
        self._release()
        super().destroy_node()

    @property
    def _backend(self) -> str:
        processor = self._processor
        return processor.pipeline.backend if processor else "none"

    def _failed(self, transition: str, error: Exception) -> TransitionCallbackReturn:
        self.get_logger().error(f"cannot {transition}: {error}")
        self._health.enter(f"cannot {transition}: {error}")
        return TransitionCallbackReturn.FAILURE

    def _refuse_invalid_transitions(self) -> None:
        """rclpy lets such a request raise out of spin, and never answers it."""
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def guarded(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                self.get_logger().warning(f"refused a lifecycle request: {error}")
                response.success = False
                return response

        service.callback = guarded

    def _on_parameters(self, changes: list[Any]) -> SetParametersResult:
        settings = self.settings
        try:
            for change in (change for change in changes if change.name in parameters.SPECS):
                settings = parameters.changed(settings, change.name, change.value)
                if self._processor and not parameters.SPECS[change.name].metadata.get("live"):
                    raise PerceptionError(f"{change.name} can change only while unconfigured")
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _subscribe(self) -> None:
        kind, topic = Image, self.resolve_topic_name("image")
        if self.settings.image_transport == "compressed":
            # As in image_transport, remapping `image` moves `image/compressed` with it.
            kind, own = CompressedImage, self.resolve_topic_name("image/compressed")
            remapped = own != self.resolve_topic_name("image/compressed", only_expand=True)
            topic = own if remapped else topic.removesuffix("/compressed") + "/compressed"
        self._inputs.append(MatchingSubscription(self, kind, topic, self._on_image, latched=False))
        if not self.settings.camera_info_url:
            topic, file = self.resolve_topic_name("camera_info"), self._inbox.put_info
            self._inputs.append(MatchingSubscription(self, CameraInfo, topic, file, latched=True))
        topic = self.resolve_topic_name("lidar")
        self._inputs.append(
            MatchingSubscription(self, PointCloud2, topic, self._on_scan, latched=False)
        )

    def _stop(self) -> None:
        while self._inputs:
            self._inputs.pop().close()
        self._inbox.close()
        if self._worker:
            self._worker.join(JOIN_S)
            self._worker = None

    def _release(self) -> None:
        self._stop()
        self._tf.close()
        self._processor = None

    def _match(self) -> None:
        for subscription in self._inputs:
            if cause := subscription.match():
                self._fault("incompatible QoS", cause)

    def _on_image(self, message: Any) -> None:
        self._health.count("received")
        self._tf.notice(message)
        age_s = (self.get_clock().now().nanoseconds - stamp_ns(message)) / NS_PER_S
        if self._inbox.put_frame(Frame(message, time.monotonic(), age_s)):
            self._health.count("skipped")
            self._health.fault(
                "overload", "frames come faster than they are served; the newest wins"
            )

    def _on_scan(self, message: PointCloud2) -> None:
        if not self._lidar.listening:
            self._tf.listen()
        self._lidar.put(message)

    def _fault(self, kind: str, detail: str) -> None:
        if self._health.fault(kind, detail):
            self.get_logger().warning(f"{kind}: {detail}")

    def _publish_status(self, header: Header, report: Report) -> None:
        self._status.publish(self._message(header, report))

    def _report_health(self) -> None:
        while not self._closing.wait(DIAGNOSTICS_PERIOD_S):
            header = Header(stamp=self.get_clock().now().to_msg())
            processor = self._processor
            report = self._health.report(processor.pipeline.runner.building if processor else "")
            self._diagnostics.publish(self._message(header, report))

    def _message(self, header: Header, report: Report) -> DiagnosticArray:
        return report_message(header, self.get_fully_qualified_name(), self._backend, report)
