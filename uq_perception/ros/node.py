"""The lifecycle node. Callbacks only file messages; a `Worker` serves frames."""

import threading
import time
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header

from uq_perception.data.image_files import read_rgb
from uq_perception.errors import PerceptionError
from uq_perception.inference.model import Model
from uq_perception.messages import camera_info
from uq_perception.messages.calibration_file import read_calibration
from uq_perception.model.folder import ModelFolder
from uq_perception.motion.keeper import Keeper
from uq_perception.motion.saved import SavedCalibration, read_saved
from uq_perception.perception.frame import NS_PER_S
from uq_perception.perception.stream import CameraStream
from uq_perception.perception.view import Bonnet
from uq_perception.ros import parameters
from uq_perception.ros.conversions import report_message
from uq_perception.ros.frames import FrameReader
from uq_perception.ros.health import INTERNAL_ERROR, NOT_SAVED, Health, Report
from uq_perception.ros.inbox import Arrival, Inbox
from uq_perception.ros.lidar_check import LidarCheck
from uq_perception.ros.odometry import KINDS, Speeds
from uq_perception.ros.outputs import OUTPUTS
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
        self._model: Model | None = None
        self._file_info: camera_info.CameraInfo | None = None
        self._bonnet: Bonnet | None = None
        self._keeper: Keeper | None = None
        self._tf = Transforms(self)
        self._lidar = self._new_lidar_check()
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
            self._load()
        except Exception as error:  # rclpy would swallow it without a word
            self._release()
            return self._failed("configure", error)
        self._health.enter("inactive")
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._inbox = Inbox()
        self._lidar = self._new_lidar_check()
        odometry_topic = self.resolve_topic_name("odometry")
        speeds = Speeds(lambda: self.count_publishers(odometry_topic) > 0)
        try:
            saved = self._open_saved()
            self._subscribe(speeds)
        except PerceptionError as error:
            self._stop()
            return self._failed("activate", error)
        topic = self._inputs[-1].topic
        self._health.enter("active", topic)
        assert self._model is not None  # only a configured node can be activated
        ports = Ports(
            outputs=self._outputs,
            status_listeners=self._status.get_subscription_count,
            diagnostics_listeners=self._diagnostics.get_subscription_count,
            publish_status=self._publish_status,
            fault=self._fault,
            parameters=lambda: self.settings,
            now_ns=self._now_ns,
            lidar=self._lidar,
            keeper=self._keeper,
        )
        reader = FrameReader(self._inbox, self._file_info, self._tf.mount, self.get_clock(), speeds)
        stream = CameraStream(self._model, self.settings, self._bonnet, saved)
        self._worker = Worker(self._inbox, reader, stream, self._health, ports)
        self.get_logger().info(f"ready: serving {topic} on {self._backend}")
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
        model = self._model
        return model.runner.name if model else "none"

    def _now_ns(self) -> int:
        return int(self.get_clock().now().nanoseconds)

    def _new_lidar_check(self) -> LidarCheck:
        return LidarCheck(self._tf.lookup, lambda: self._now_ns() / NS_PER_S)

    def _load(self) -> None:
        settings = self.settings
        if settings.base_frame and not self._tf.listen():
            raise PerceptionError(f"{NO_TF}; set camera_height and camera_pitch for base_frame")
        url = settings.camera_info_url
        self._file_info = read_calibration(url) if url else None
        mask = settings.bonnet_mask
        self._bonnet = Bonnet(read_rgb(Path(mask).expanduser()).max(axis=2)) if mask else None
        self._model = Model(ModelFolder(settings.model), settings.backend)

    def _open_saved(self) -> SavedCalibration | None:
        if not self.settings.self_calibration_file:
            return None
        path = Path(self.settings.self_calibration_file).expanduser()
        self._keeper = Keeper(path, partial(self._fault, NOT_SAVED))
        return read_saved(path)

    def _failed(self, transition: str, error: Exception) -> TransitionCallbackReturn:
        self.get_logger().error(f"cannot {transition}: {error}")
        self._health.enter(f"cannot {transition}: {error}")
        return TransitionCallbackReturn.FAILURE

    def _refuse_invalid_transitions(self) -> None:
        """Answers an invalid lifecycle request, which rclpy would let raise out of spin."""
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
        values = {c.name: c.value for c in changes if c.name in parameters.FIELDS}
        try:
            settings = self.settings.changed(values)
            if self._model and (fixed := values.keys() - parameters.LIVE):
                raise PerceptionError(f"{min(fixed)} can change only while unconfigured")
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = settings
        return SetParametersResult(successful=True)

    def _subscribe(self, speeds: Speeds) -> None:
        """Subscribes to the image last, so that what was sent before it is filed before it."""

        def subscribe(kind: type, topic: str, callback: Any, **options: Any) -> None:
            self._inputs.append(MatchingSubscription(self, kind, topic, callback, **options))

        if not self.settings.camera_info_url:
            topic = self.resolve_topic_name("camera_info")
            subscribe(CameraInfo, topic, self._inbox.put_info, latched=True)
        subscribe(PointCloud2, self.resolve_topic_name("lidar"), self._on_scan)
        subscribe(Odometry, self.resolve_topic_name("odometry"), speeds.put, other_kinds=KINDS)
        topic = self.resolve_topic_name("image")
        if self.settings.image_transport == "raw":
            subscribe(Image, topic, self._on_image)
            return
        # As in image_transport, remapping `image` moves `image/compressed` with it.
        own = self.resolve_topic_name("image/compressed")
        remapped = own != self.resolve_topic_name("image/compressed", only_expand=True)
        topic = own if remapped else topic.removesuffix("/compressed") + "/compressed"
        subscribe(CompressedImage, topic, self._on_image)

    def _stop(self) -> None:
        while self._inputs:
            self._inputs.pop().close()
        self._inbox.close()
        if self._worker:
            self._worker.join(JOIN_S)
            self._worker = None
        if self._keeper:
            self._keeper.close()
            self._keeper = None

    def _release(self) -> None:
        self._stop()
        self._tf.close()
        self._model = None

    def _match(self) -> None:
        for subscription in self._inputs:
            if cause := subscription.match():
                self._fault("incompatible QoS", cause)

    def _on_image(self, message: Any) -> None:
        self._health.count("received")
        self._tf.notice(message)
        if self._inbox.put_frame(Arrival(message, time.monotonic(), self._now_ns())):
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
            try:
                header = Header(stamp=self.get_clock().now().to_msg())
                model = self._model
                report = self._health.report(model.runner.building if model else "")
                self._diagnostics.publish(self._message(header, report))
            except Exception as error:  # one bad report must not end them all
                self._fault(INTERNAL_ERROR, repr(error))

    def _message(self, header: Header, report: Report) -> DiagnosticArray:
        return report_message(header, self.get_fully_qualified_name(), self._backend, report)
