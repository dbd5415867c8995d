"""Load tests of the node, which runs in another process."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from uq_perception.core.frame import NS_PER_S
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Camera
from uq_perception.geometry.images import image_size
from uq_perception.io.messages.camera_info import camera_info_of
from uq_perception.io.messages.header import cdr_stamp_ns, stamp_ns
from uq_perception.model.folder import ModelFolder
from uq_perception.model.inputs import network_size
from uq_perception.ros.conversions import camera_info_message, image_message, status_values
from uq_perception.ros.launching import NAME
from uq_perception.ros.process import ros_context
from uq_perception.ros.worker import STAGES
from uq_perception.system.heap import keep_freed_memory
from uq_perception.tools.benchmark.run import (
    KITTI_SIZE,
    RIG_CAMERAS,
    Picture,
    Rows,
    can_export,
    street_picture,
)
from uq_perception.tools.replay.node_process import check_alive, isolate, node_process
from uq_perception.tools.replay.player import PATIENCE_S

TOPICS = ("depth", "depth_lower", "depth_upper")
RATES_HZ = (2, 10, 30, 60)  # the first is one that a CPU keeps up with
LARGE_FRAMES = (((1920, 1080), 10), ((3840, 2160), 2))  # with a rate that leaves the node idle
CPU_RIG_HZ = 4  # of each camera: more than a CPU serves
GPU_RIG_HZ = 30
RESEND_S = 0.25
DRAIN_S = 10.0

log = logging.getLogger(__name__)


def load_tests(
    model: ModelFolder, backend: str, seconds: float, *, on_gpu: bool
) -> dict[str, Rows]:
    """Returns the report's rows for one camera at each rate, and for a rig."""
    picture = street_picture(KITTI_SIZE)
    frames = [(picture, rate_hz) for rate_hz in RATES_HZ]
    rows = _one_camera("real", model.path, backend, frames, seconds)
    if can_export():
        from uq_perception.tools.benchmark.nets import StandIn, variant_folder

        frames += [(street_picture(size), rate_hz) for size, rate_hz in LARGE_FRAMES]
        sizes = {
            network_size(model.manifest, camera, image_size(rgb)) for (rgb, camera), _ in frames
        }
        graph_backend = "cpu" if backend == "torch" else backend  # the stand-in is a graph alone
        with TemporaryDirectory() as scratch:
            stand_in = variant_folder(model, StandIn, sorted(sizes), Path(scratch, "model"))
            rows += _one_camera("stand-in", stand_in.path, graph_backend, frames, seconds)
    rate_hz = GPU_RIG_HZ if on_gpu else CPU_RIG_HZ
    return {"node": rows, "rig": _rig(model.path, backend, picture, rate_hz, 3 * seconds)}


class _Probe:
    """A camera, and a listener that notes when each frame's last output came."""

    def __init__(
        self, node: Node, check: Callable[[], None], inputs: str = "", outputs: str = NAME
    ) -> None:
        """`inputs` and `outputs` are the namespaces of those topics, within the node's."""
        self._check = check
        self._images = node.create_publisher(Image, os.path.join(inputs, "image"), 2)
        self._infos = node.create_publisher(CameraInfo, os.path.join(inputs, "camera_info"), 10)
        self._arrivals_ns: dict[int, list[int]] = defaultdict(list)
        self._statuses: dict[int, dict[str, str]] = {}
        for topic in TOPICS:
            node.create_subscription(Image, f"{outputs}/{topic}", self._on_output, 10, raw=True)
        node.create_subscription(DiagnosticArray, f"{outputs}/status", self._on_status, 100)

    def _on_output(self, cdr: bytes) -> None:
        self._arrivals_ns[cdr_stamp_ns(cdr)].append(time.time_ns())

    def _on_status(self, message: DiagnosticArray) -> None:
        self._statuses[stamp_ns(message)] = status_values(message.status[0])

    def camera(self, rgb: np.ndarray, camera: Camera) -> Callable[[], int]:
        """Returns a function that sends the frame and gives its stamp."""
        image = image_message(Header(), rgb)
        info = camera_info_message(Header(), camera_info_of(camera, image_size(rgb)))

        def send() -> int:
            self._check()
            image.data[0] = (image.data[0] + 1) % 256  # or it would count as frozen
            now_ns = time.time_ns()
            image.header.stamp = info.header.stamp = Time(nanoseconds=now_ns).to_msg()
            self._infos.publish(info)
            self._images.publish(image)
            return now_ns

        return send

    def _answered(self, sent_ns: int) -> bool:
        return len(self._arrivals_ns[sent_ns]) == len(TOPICS) and sent_ns in self._statuses

    def first_answer_ns(self, send: Callable[[], int]) -> int:
        sent_ns: list[int] = []
        while not (answered := list(filter(self._answered, sent_ns))):
            if len(sent_ns) * RESEND_S > PATIENCE_S:
                raise PerceptionError(f"the node has not answered for {PATIENCE_S:.0f} s")
            sent_ns.append(send())
            time.sleep(RESEND_S)
        self._drain(sent_ns[-1])
        return self._arrivals_ns[answered[0]][-1]

    def _drain(self, last_ns: int) -> None:
        """Waits for the newest frame's answer, after which the node is idle."""
        deadline_s = time.monotonic() + DRAIN_S
        while not self._answered(last_ns) and time.monotonic() < deadline_s:
            time.sleep(0.01)

    def measure(self, send: Callable[[], int], rate_hz: int, seconds: float) -> dict[str, Any]:
        start_s = time.monotonic()
        sent_ns = []
        for number in range(max(2, round(rate_hz * seconds))):
            time.sleep(max(0, start_s + number / rate_hz - time.monotonic()))
            sent_ns.append(send())
        self._drain(sent_ns[-1])
        if not (served := list(filter(self._answered, sent_ns))):
            raise PerceptionError(f"the node served no frame at {rate_hz} Hz")
        latencies_ms = [(self._arrivals_ns[then][-1] - then) / 1e6 for then in served]
        stages = {
            f"{stage}_ms": float(
                np.median([float(self._statuses[s][f"{stage}_ms"]) for s in served])
            )
            for stage in STAGES
        }
        stages["outside_engine_ms"] = sum(stages.values()) - stages["engine_ms"]
        p50_ms, p99_ms = np.percentile(latencies_ms, (50, 99)).tolist()
        counts = {"sent": len(sent_ns), "lost": len(sent_ns) - len(served)}
        return {"hz": rate_hz, **counts, "p50_ms": p50_ms, "p99_ms": p99_ms, **stages}

    def answers_between(self, start_ns: int, end_ns: int) -> int:
        whole = [times for times in list(self._arrivals_ns.values()) if len(times) == len(TOPICS)]
        return sum(start_ns <= times[-1] < end_ns for times in whole)


def _memory_mb(pid: int, file: str, key: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(round(int(line.split()[1]) * 1024 / 1e6) for line in lines if line.startswith(key))


@contextmanager
def _listener() -> Iterator[Node]:
    """Gives a node that is being spun, in a namespace of its own."""
    isolate()
    keep_freed_memory()  # the listener shares the node's cores
    with ros_context([]):
        node = Node("load", namespace=f"/load_{os.getpid()}")
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        finished = threading.Event()

        def spin() -> None:
            while not finished.is_set():
                executor.spin_once(0.05)

        spinner = threading.Thread(target=spin)
        spinner.start()
        try:
            yield node
        finally:
            finished.set()
            spinner.join()
            executor.shutdown()
            node.destroy_node()


def _one_camera(
    label: str, model: Path, backend: str, frames: list[tuple[Picture, int]], seconds: float
) -> Rows:
    """Measures the node for each frame and rate. `start_s` runs from launch to first answer."""
    log.info("loading the node with the %s model", label)
    rows = []
    with _listener() as node:
        launched_ns = time.time_ns()
        with node_process(
            node.get_namespace(), {"model": str(model), "backend": backend}
        ) as process:
            probe = _Probe(node, partial(check_alive, process))
            start_s = None
            for (rgb, camera), rate_hz in frames:
                send = probe.camera(rgb, camera)
                answered_ns = probe.first_answer_ns(send)
                start_s = start_s or (answered_ns - launched_ns) / NS_PER_S
                row = {"model": label, "frame": f"{rgb.shape[1]}x{rgb.shape[0]}"}
                row |= probe.measure(send, rate_hz, seconds)
                peak_mb = _memory_mb(process.pid, "status", "VmHWM")
                rows.append(row | {"peak_mb": peak_mb, "start_s": start_s})
    return rows


def _rig(model: Path, backend: str, picture: Picture, rate_hz: int, seconds: float) -> Rows:
    """Measures the cameras on one node, and on one node each.

    Memory is the proportional set size, in which what the nodes share counts once.
    """
    log.info("loading %d cameras, on one node and on one each", RIG_CAMERAS)
    names = [f"camera_{number}" for number in range(RIG_CAMERAS)]
    rows = []
    for together in (True, False):
        with _listener() as node, ExitStack() as running:
            own: dict[str, object] = {"model": str(model), "backend": backend}
            if together:
                starts = [(node.get_namespace(), own | {"cameras": names})]
            else:
                starts = [(f"{node.get_namespace()}/{name}", own) for name in names]
            processes = [running.enter_context(node_process(*start)) for start in starts]
            probes = [
                _Probe(
                    node,
                    partial(check_alive, process),
                    name,
                    f"{NAME}/{name}" if together else f"{name}/{NAME}",
                )
                for name, process in zip(names, cycle(processes))
            ]
            served = _served(probes, picture, rate_hz, seconds)
            row = {"cameras": RIG_CAMERAS, "nodes": len(processes), "hz": rate_hz}
            figures = {
                "frames_per_s": sum(served) / seconds,
                "least_share": min(served) * RIG_CAMERAS / max(1, sum(served)),
                "memory_mb": sum(_memory_mb(one.pid, "smaps_rollup", "Pss:") for one in processes),
            }
            rows.append(row | figures)
    return rows


def _served(probes: list[_Probe], picture: Picture, rate_hz: int, seconds: float) -> list[int]:
    """Runs synchronised cameras, and counts each one's answers."""
    sends = [probe.camera(*picture) for probe in probes]
    for probe, send in zip(probes, sends, strict=True):
        probe.first_answer_ns(send)
    start_ns = time.time_ns()
    for number in range(1, round(rate_hz * seconds) + 1):
        for send in sends:
            send()
        time.sleep(max(0, number / rate_hz - (time.time_ns() - start_ns) / NS_PER_S))
    end_ns = start_ns + round(seconds * NS_PER_S)
    return [probe.answers_between(start_ns, end_ns) for probe in probes]
