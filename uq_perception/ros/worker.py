"""Two threads that serve frames: one estimates, while the other publishes the frame before."""

import math
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uq_perception.calibration.writer import CalibrationWriter
from uq_perception.core.faults import NO_FAULTS, DroppedFrameError, Fault, Faults
from uq_perception.core.frame import NS_PER_S
from uq_perception.inference.backends.runner import compiling
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.stream import CameraStream
from uq_perception.ros import lidar_check
from uq_perception.ros.detections import DetectionRanger
from uq_perception.ros.frames import FrameReader
from uq_perception.ros.health import HANG_S, Health, Report, summarise
from uq_perception.ros.inbox import Arrival, Inbox
from uq_perception.ros.outputs import FROM_ABOVE, OUTPUTS, Answer, output_messages
from uq_perception.ros.parameters import Parameters
from uq_perception.system.stopwatch import Stopwatch

WATCH_PERIOD_S = 1.0
STAGES = ("prepare", "engine", "maps", "publish")
THREAD_NAME = "uq_perception worker"


@dataclass(frozen=True)
class Ports:
    """What the worker needs of the node."""

    outputs: Mapping[str, Any]  # publishers
    status_listeners: Callable[[], int]
    diagnostics_listeners: Callable[[], int]
    publish_status: Callable[[Any, Report], None]
    fault: Callable[[Fault, str], None]
    parameters: Callable[[], Parameters]
    now_ns: Callable[[], int]
    lidar: lidar_check.LidarCheck
    keeper: CalibrationWriter | None  # of the self-calibration
    ranger: DetectionRanger | None
    announce: Callable[[Any, str, np.ndarray], None]  # a transform, by its parent's header


@dataclass
class _Job:
    arrival: Arrival
    topics: list[str]
    watch: Stopwatch = field(default_factory=Stopwatch)
    received_ns: int = 0
    result: Result | None = None  # stays so for a dropped frame
    failure: Faults = NO_FAULTS  # why it was dropped
    warnings: Faults = NO_FAULTS


def any_worker_running() -> bool:
    return any(thread.name == THREAD_NAME for thread in threading.enumerate())


class Worker:
    """Runs from its creation until the inbox is closed. No frame's exception ends it."""

    def __init__(
        self, inbox: Inbox, reader: FrameReader, stream: CameraStream, health: Health, ports: Ports
    ) -> None:
        self._inbox = inbox
        self._reader = reader
        self._stream = stream
        self._health = health
        self._ports = ports
        self._looked_s = -WATCH_PERIOD_S
        self._done: queue.Queue[_Job | None] = queue.Queue()
        self._threads = [
            threading.Thread(target=loop, name=THREAD_NAME, daemon=True)
            for loop in (self._estimate_all, self._publish_all)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def compiling(self) -> str:
        """What the present frame is waiting to have compiled, if anything."""
        return compiling.get(self._threads[0].ident, "")

    def join(self, limit_s: float) -> None:
        deadline_s = time.monotonic() + limit_s
        for thread in self._threads:
            thread.join(max(0.0, deadline_s - time.monotonic()))

    def _estimate_all(self) -> None:
        while arrival := self._inbox.take_frame():
            job = _Job(arrival, [])
            try:
                if not self._estimate(job):
                    continue
            except DroppedFrameError as error:
                job.failure = error.kind.because(str(error))
            except Exception as error:
                job.failure = Fault.BACKEND_FAILURE.because(str(error) or repr(error))
            finally:
                self._health.busy(working=False)
            self._done.join()  # so that a slow publisher skips frames and builds no backlog
            self._done.put(job)
        self._done.put(None)

    def _estimate(self, job: _Job) -> bool:
        """Runs the stream on the job's frame, unless nobody would hear of it."""
        ports = self._ports
        job.topics = [name for name, out in ports.outputs.items() if out.get_subscription_count()]
        names = {name for topic in job.topics for name in OUTPUTS[topic].needs}
        names.update(lidar_check.NEEDS if ports.lidar.listening else ())
        names.update(ports.ranger.needs if ports.ranger else ())
        # With no other listener, look at a frame now and then for the diagnostics' sake.
        due = job.arrival.arrived_s - self._looked_s > WATCH_PERIOD_S
        if not (
            job.topics
            or names
            or ports.status_listeners()
            or (due and ports.diagnostics_listeners())
        ):
            return False
        self._looked_s = job.arrival.arrived_s
        self._health.busy(working=True)
        self._stream.settings = parameters = ports.parameters()
        frame = self._reader.read(job.arrival, parameters)
        job.received_ns = frame.received_ns or 0
        if frame.speed_m_s is None:
            job.warnings = self._reader.speeds.warnings(frame.stamp_ns or 0)
        job.result = self._stream.process(frame, names, watch=job.watch)
        return True

    def _publish_all(self) -> None:
        while job := self._done.get():
            try:
                if job.result is None:
                    self._report_dropped(job, job.failure)
                else:
                    self._publish(job, job.result)
            except Exception as error:
                with suppress(Exception):  # the fault is noted first, for /diagnostics
                    self._report_dropped(job, Fault.INTERNAL_ERROR.because(repr(error)))
            self._done.task_done()

    def _publish(self, job: _Job, result: Result) -> None:
        ports = self._ports
        message = job.arrival.message
        job.watch.lap("queued")
        waited_s = (ports.now_ns() - job.received_ns) / NS_PER_S
        if waited_s > ports.parameters().max_frame_age + HANG_S:  # as for an engine's build
            cause = f"the frame was answered after {waited_s:.0f} s"
            result = result.with_faults(Fault.STALE.because(cause))
        answer, published = Answer(message.header, result, ports.parameters()), []
        if not result.view.frame.place and any(name in job.topics for name in FROM_ABOVE):
            ports.announce(
                message.header, answer.ground_header.frame_id, answer.ground.camera_from_road
            )
        for name, output in output_messages(job.topics, answer):
            if self._inbox.closed:
                return
            ports.outputs[name].publish(output)
            published.append(name)
        if ports.ranger:
            ports.ranger.put_frame(message.header, result)
        job.watch.lap("publish")

        figures, lidar_faults = ports.lidar.update(message, result)
        result = replace(result, lidar_agrees=ports.lidar.intervals_hold)
        figures |= result.calibration.values
        if ports.keeper and result.to_save:
            ports.keeper.offer(result.to_save)
        latency_ms = round(1000 * (time.monotonic() - job.arrival.arrived_s), 1)
        self._health.count("served", latency_ms=latency_ms, **figures)
        values = {
            "trusted": result.trusted,
            "calibrated": result.calibrated,
            "novelty": round(result.prediction.novelty, 4),
            "unfamiliar": result.prediction.unfamiliar,
            "depth_scale": round(math.exp(result.scale.log_scale), 3),
            "latency_ms": latency_ms,
            **{f"{stage}_ms": round(job.watch.stages_ms[stage], 1) for stage in STAGES},
            "outputs": " ".join(published),
            **figures,
        }
        self._report(job, result.faults + job.warnings + lidar_faults, values)

    def _report_dropped(self, job: _Job, faults: Faults) -> None:
        self._health.count("dropped")
        self._report(job, faults, {"trusted": False, "calibrated": False})

    def _report(self, job: _Job, faults: Faults, values: dict[str, object]) -> None:
        if self._inbox.closed:
            return
        for kind, detail in faults:
            self._ports.fault(kind, detail)
        self._ports.publish_status(job.arrival.message.header, summarise(faults, values))
