"""The real node, with a camera and listeners on real DDS around it."""

import array
import itertools
import threading
import time

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from support.frames import CAMERA, image_fields, scene, stamped
from uq_perception.io.messages.camera_info import camera_info_of
from uq_perception.io.messages.header import stamp_ns
from uq_perception.io.messages.image import image_array
from uq_perception.ros.conversions import camera_info_message
from uq_perception.ros.node import PerceptionNode
from uq_perception.ros.outputs import OUTPUTS

PATIENT_S = 10.0  # or a busy machine makes frames stale
_NUMBERS = itertools.count()


def until(condition, limit_s=15):
    """The condition's first true value."""
    deadline_s = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"not within {limit_s} s"
        time.sleep(0.001)
    return value


def image(rgb, *form, **changes):
    fields = image_fields(rgb, *form) | changes
    return Image(**fields | {"data": array.array("B", fields["data"])})


def compressed(data, format="jpeg"):
    return CompressedImage(format=format, data=array.array("B", bytes(data)))


def info(camera=CAMERA, size=(320, 96), **changes):
    message = camera_info_message(Header(), camera_info_of(camera, size))
    for name, value in changes.items():
        setattr(message, name, value)
    return message


def values(status):
    return {pair.key: pair.value for pair in status.values}


def xyz(cloud):
    return np.frombuffer(cloud.data, "<f4").reshape(-1, cloud.point_step // 4)[:, :3]


class Rig:
    """With `parameters` of None, the node is expected to run elsewhere, in `namespace`."""

    def __init__(
        self, parameters, outputs=("depth",), image_qos=5, info_qos=5, namespace=None, camera=""
    ):
        """`camera` is the name of one camera of a node with several."""
        self.prefix = f"{camera}/" if camera else ""
        self.namespace = namespace or f"/rig_{next(_NUMBERS)}"
        self.probe = Node(f"probe{camera}", namespace=self.namespace)
        self.outputs = list(outputs)
        self.heard = {}
        self.reports = []
        self.node = None
        if (parameters or {}).get("image_transport") == "compressed":
            self.images = self.probe.create_publisher(
                CompressedImage, "image/compressed", image_qos
            )
        else:
            self.images = self.probe.create_publisher(Image, f"{self.prefix}image", image_qos)
        self.infos = self.probe.create_publisher(CameraInfo, f"{self.prefix}camera_info", info_qos)
        self.probe.create_subscription(DiagnosticArray, "/diagnostics", self._on_report, 50)
        self._listen("status", DiagnosticArray)
        for name in outputs:
            self._listen(name, OUTPUTS[name].kind)
        self._stop = threading.Event()
        self._threads = []
        self._spin(self.probe)
        if parameters is not None:
            self.start_node(parameters)

    def start_node(self, parameters):
        parameters = {"max_frame_age": PATIENT_S} | parameters
        overrides = [Parameter(name, value=value) for name, value in parameters.items()]
        self.node = PerceptionNode(namespace=self.namespace, parameter_overrides=overrides)
        if self.node.settings.autostart:
            self.node.trigger_configure()
            self.node.trigger_activate()
        self._spin(self.node)

    def _spin(self, node):
        def spin():
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            while not self._stop.is_set():
                executor.spin_once(0.02)

        self._threads.append(threading.Thread(target=spin, daemon=True))
        self._threads[-1].start()

    def _listen(self, name, kind):
        def keep(message):
            self.heard.setdefault(stamp_ns(stamped(message)), {})[name] = message

        self.probe.create_subscription(kind, f"uq_perception/{self.prefix}{name}", keep, 20)

    def _on_report(self, message):
        name = f"{self.namespace}/uq_perception/{self.prefix}".rstrip("/")
        self.reports += [status for status in message.status if status.name == name]

    def connect(self, limit_s=15):
        until(self.images.get_subscription_count, limit_s)
        time.sleep(0.15)
        if not self.node:  # across processes, only an answer shows that discovery is complete
            until(self._answered, limit_s)
        return self

    def _answered(self):
        frame = image(scene(next(_NUMBERS)))
        if self.images.msg_type is CompressedImage:
            frame = compressed(cv2.imencode(".png", scene(next(_NUMBERS)))[1])
        self.send(frame, info())
        time.sleep(0.3)
        answered = any(len(answers) > len(self.outputs) for answers in list(self.heard.values()))
        self.heard.clear()
        return answered

    def send(self, frame, camera_info=None, stamp=None, frame_id="eye"):
        """Publish both with one stamp, by default the present, and give it in nanoseconds."""
        frame.header = Header(
            stamp=stamp or self.probe.get_clock().now().to_msg(), frame_id=frame_id
        )
        self.heard.pop(stamp_ns(frame), None)
        if camera_info is not None:
            camera_info.header = frame.header
            self.infos.publish(camera_info)
        self.images.publish(frame)
        return stamp_ns(frame)

    def status(self, *message, **options):
        sent_ns = self.send(*message, **options)
        return until(lambda: self.heard.get(sent_ns, {}).get("status")).status[0]

    def serve(self, *message, **options):
        """Every output of one frame, by name."""
        sent_ns = self.send(*message, **options)
        status = until(lambda: self.heard.get(sent_ns, {}).get("status")).status[0]
        assert "outputs" in values(status), status.message
        until(lambda: len(self.heard[sent_ns]) > len(self.outputs))
        return self.heard.pop(sent_ns) | {"status": status}

    def depth(self, *message, **options):
        return image_array(self.serve(*message, **options)["depth"])

    def diagnosis(self, text, meanwhile=lambda: None, limit_s=3):
        """The first new report that holds `text`. Faults must show within three seconds."""
        start = len(self.reports)

        def seen():
            meanwhile()
            time.sleep(0.04)
            return next((s for s in self.reports[start:] if text in s.message), None)

        return until(seen, limit_s)

    def close(self):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        for node in filter(None, (self.node, self.probe)):
            node.destroy_node()
