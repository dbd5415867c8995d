"""One camera of the node: its topics, its health, and the worker that serves it."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.lifecycle import LifecycleNode
from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from uq_perception.calibration.saved import SavedCalibration, read_saved
from uq_perception.calibration.writer import CalibrationWriter
from uq_perception.core.faults import Fault
from uq_perception.core.frame import NS_PER_S
from uq_perception.core.view import Bonnet
from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.image_files import read_rgb
from uq_perception.io.messages import camera_info
from uq_perception.io.messages.calibration_file import read_calibration
from uq_perception.pipeline.stream import CameraStream
from uq_perception.ros.conversions import status_message
from uq_perception.ros.detections import DetectionRanger
from uq_perception.ros.frames import FrameReader
from uq_perception.ros.health import Engine, Health, Report
from uq_perception.ros.image_input import ImageInput, packed_kinds
from uq_perception.ros.inbox import Inbox
from uq_perception.ros.lidar_check import LidarCheck
from uq_perception.ros.odometry import Speeds
from uq_perception.ros.optional import messages_of
from uq_perception.ros.outputs import OUTPUTS
from uq_perception.ros.parameters import Parameters
from uq_perception.ros.subscription import MatchingSubscription
from uq_perception.ros.transforms import NO_TF, Transforms
from uq_perception.ros.worker import Ports, Worker

QUEUE = 2


class CameraTopics:
    """The only camera of a node has an empty `name`. In a rig, its topics lie under its name."""

    def __init__(
        self, node: LifecycleNode, name: str, settings: Callable[[], Parameters], tf: Transforms
    ) -> None:
        self.name = name
        self.health = Health()
        self._node = node
        self._prefix = f"{name}/" if name else ""
        self._settings = settings
        self._tf = tf
        self._model: LoadedModel | None = None
        self._file_info: camera_info.CameraInfo | None = None
        self._bonnet: Bonnet | None = None
        self._keeper: CalibrationWriter | None = None
        self._worker: Worker | None = None
        self._inputs: list[MatchingSubscription] = []
        self._start_afresh()

        def publisher(kind: type, topic: str, depth: int) -> Any:
            return node.create_lifecycle_publisher(
                kind,
                f"~/{self._prefix}{topic}",
                depth,
                qos_overriding_options=QoSOverridingOptions.with_default_policies(),
                # The executor would go through every publisher's handlers for each message that
                # comes in, holding the GIL. A subscriber is warned of a QoS mismatch by its own.
                event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
            )

        self._outputs = {name: publisher(out.kind, name, QUEUE) for name, out in OUTPUTS.items()}
        self._status = publisher(DiagnosticArray, "status", 10)
        self._vision = messages_of("vision_msgs")
        self._ranged = self._vision and publisher(
            self._vision.Detection3DArray, "ranged_detections", 10
        )

    def _start_afresh(self) -> None:
        node = self._node
        self._inbox, self._images = Inbox(), ImageInput(self._now_ns)
        self.lidar = LidarCheck(self._tf.lookup, lambda: self._now_ns() / NS_PER_S)
        self.speeds = Speeds(lambda: node.count_publishers(node.resolve_topic_name("odometry")) > 0)

    def read_files(self) -> None:
        settings = self._settings()
        if settings.asks_tf and not self._tf.listen():
            raise PerceptionError(
                f"{NO_TF}; set camera_height, camera_pitch and camera_yaw for base_frame"
            )
        url = settings.camera_info_url
        topic = self._node.resolve_topic_name(f"{self._prefix}image")
        self._file_info = read_calibration(url, topic) if url else None
        mask = settings.bonnet_mask
        self._bonnet = Bonnet(read_rgb(Path(mask).expanduser()).max(axis=2)) if mask else None

    def start(self, model: LoadedModel, diagnostics_listeners: Callable[[], int]) -> str:
        """Subscribes and begins to serve. Returns the image's topic."""
        self._start_afresh()
        self._model = model
        saved = self._open_saved()
        ranger = self._ranged and DetectionRanger(self._ranged, self.fault)
        self._subscribe(ranger)
        topic = self._inputs[-1].topic
        self.health.enter("active", topic)
        ports = Ports(
            outputs=self._outputs,
            status_listeners=self._status.get_subscription_count,
            diagnostics_listeners=diagnostics_listeners,
            publish_status=self._publish_status,
            fault=self.fault,
            parameters=self._settings,
            now_ns=self._now_ns,
            lidar=self.lidar,
            keeper=self._keeper,
            ranger=ranger,
            announce=self._tf.announce,
        )
        clock = self._node.get_clock()
        reader = FrameReader(topic, self._inbox, self._file_info, self._tf, clock, self.speeds)
        stream = CameraStream(model, self._settings(), self._bonnet, saved)
        self._worker = Worker(self._inbox, reader, stream, self.health, ports)
        return topic

    def stop(self) -> None:
        """Tells the worker to end. `join` waits for that."""
        while self._inputs:
            self._inputs.pop().close()
        self._inbox.close()

    def join(self, deadline_s: float) -> None:
        if self._worker:
            self._worker.join(deadline_s - time.monotonic())
            self._worker = None
        if self._keeper:
            self._keeper.close()
            self._keeper = None
        self._model = None

    def match(self) -> None:
        for subscription in self._inputs:
            if cause := subscription.match():
                self.fault(Fault.INCOMPATIBLE_QOS, cause)

    def fault(self, kind: Fault, detail: str) -> None:
        if self.health.fault(kind, detail):
            self._node.get_logger().warning(self.labelled(f"{kind.label}: {detail}"))

    def labelled(self, text: str) -> str:
        return f"{self.name}: {text}" if self.name else text

    def diagnosis(self, model: LoadedModel | None) -> DiagnosticStatus:
        engine, worker = Engine(), self._worker
        if model and worker:
            engine = Engine(worker.compiling, model.runner.fallback, model.scheduler.last_run_s)
        report = self.health.report(engine)
        if self.name and model and model.scheduler.runs:
            report.values["mean_batch"] = round(model.scheduler.frames / model.scheduler.runs, 2)
        return self._message(report, model)

    def _message(self, report: Report, model: LoadedModel | None) -> DiagnosticStatus:
        name = f"{self._node.get_fully_qualified_name()}/{self.name}".removesuffix("/")
        return status_message(name, model.runner.name if model else "none", report)

    def _publish_status(self, header: Header, report: Report) -> None:
        status = self._message(report, self._model)
        self._status.publish(DiagnosticArray(header=header, status=[status]))

    def _now_ns(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    def _open_saved(self) -> SavedCalibration | None:
        if not (file := self._settings().self_calibration_file):
            return None
        path = Path(file).expanduser()
        self._keeper = CalibrationWriter(path, partial(self.fault, Fault.NOT_SAVED))
        return read_saved(path)

    def _subscribe(self, ranger: DetectionRanger | None) -> None:
        """Subscribes to the image last, so that what was sent before it is filed before it."""
        node, settings = self._node, self._settings()

        def resolved(topic: str) -> str:
            return str(node.resolve_topic_name(self._prefix + topic))

        def subscribe(kind: type, topic: str, callback: Any, **options: Any) -> None:
            self._inputs.append(MatchingSubscription(node, kind, topic, callback, **options))

        if ranger:
            subscribe(self._vision.Detection2DArray, resolved("detections"), ranger.put_boxes)
        if not settings.camera_info_url:
            subscribe(CameraInfo, resolved("camera_info"), self._inbox.put_info, latched=True)
        if settings.image_transport == "raw":
            subscribe(Image, resolved("image"), self._on_image, other_kinds=packed_kinds())
        else:
            subscribe(CompressedImage, self._compressed_topic(), self._on_image)

    def _compressed_topic(self) -> str:
        """As in image_transport, remapping `image` moves `image/compressed` with it."""
        resolve, name = self._node.resolve_topic_name, f"{self._prefix}image/compressed"
        if resolve(name) != resolve(name, only_expand=True):
            return str(resolve(name))
        return str(resolve(f"{self._prefix}image")).removesuffix("/compressed") + "/compressed"

    def _on_image(self, message: Any) -> None:
        self.health.count("received")
        try:
            arrivals = self._images.arrivals(message)
        except PerceptionError as error:
            self.health.count("dropped")
            self.fault(Fault.BAD_FRAME, str(error))
            return
        for arrival in arrivals:
            self._tf.notice(self.name, arrival.message)
            if self._inbox.put_frame(arrival):
                self.health.count("skipped")
                text = "frames come faster than they are served; the newest wins"
                self.health.fault(Fault.OVERLOAD, text)
