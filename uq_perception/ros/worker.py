"""Two threads that serve frames: one estimates, while the other publishes the frame before."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from uq_perception.ros import lidar_check
from uq_perception.ros.health import HANG_S, Health, Report, summarise
from uq_perception.ros.inbox import Frame, Inbox
from uq_perception.ros.outputs import OUTPUTS, Result, output_message
from uq_perception.ros.parameters import Settings
from uq_perception.ros.processor import DroppedFrameError, Processor
from uq_perception.runtime.stopwatch import Stopwatch

WATCH_PERIOD_S = 1.0
STAGES = ("prepare", "engine", "maps", "publish")


@dataclass(frozen=True)
class Ports:
    """What the worker needs of the node."""

    outputs: Mapping[str, Any]  # publishers
    status_listeners: Callable[[], int]
    diagnostics_listeners: Callable[[], int]
    publish_status: Callable[[Any, Report], None]
    fault: Callable[[str, str], None]
    settings: Callable[[], Settings]
    lidar: lidar_check.LidarCheck


@dataclass
class _Job:
    frame: Frame
    topics: list[str]
    watch: Stopwatch = field(default_factory=Stopwatch)
    result: Result | None = None  # stays so for a dropped frame
    faults: dict[str, str] = field(default_factory=dict)

    def fail(self, error: Exception) -> None:
        kind = error.kind if isinstance(error, DroppedFrameError) else "backend failure"
        self.result, self.faults = None, {kind: str(error)}


class Worker:
    """Runs from its creation until the inbox is closed."""

    def __init__(self, inbox: Inbox, processor: Processor, health: Health, ports: Ports) -> None:
        self._inbox, self._processor, self._health, self._ports = inbox, processor, health, ports
        self._done: queue.Queue[_Job | None] = queue.Queue()
        self._publisher = threading.Thread(target=self._publish_all, daemon=True)
        self._publisher.start()
        threading.Thread(target=self._estimate_all, daemon=True).start()

    def join(self, limit_s: float) -> None:
        self._publisher.join(limit_s)  # which ends last

    def _estimate_all(self) -> None:
        ports, last_s = self._ports, -WATCH_PERIOD_S
        while frame := self._inbox.take_frame():
            topics = [name for name, out in ports.outputs.items() if out.get_subscription_count()]
            # With no other listener, look at a frame now and then for the diagnostics' sake.
            due = frame.arrived_s - last_s > WATCH_PERIOD_S and ports.diagnostics_listeners()
            names = {name for topic in topics for name in OUTPUTS[topic].needs}
            names.update(lidar_check.NEEDS if ports.lidar.listening else ())
            if topics or names or due or ports.status_listeners():
                last_s, job = frame.arrived_s, _Job(frame, topics)
                self._health.busy(working=True)
                try:
                    job.result, job.faults = self._processor(
                        frame, self._inbox, ports.settings(), names, job.watch
                    )
                except Exception as error:  # the worker must outlive any one frame
                    job.fail(error)
                self._done.join()  # so that a slow publisher skips frames and builds no backlog
                self._health.busy(working=False)
                self._done.put(job)
        self._done.put(None)

    def _publish_all(self) -> None:
        while job := self._done.get():
            job.watch.lap("queued")
            try:
                for name in job.topics:
                    if job.result and not self._inbox.closed:
                        message = output_message(name, job.frame.message.header, job.result)
                        self._ports.outputs[name].publish(message)
            except Exception as error:
                job.fail(error)
            job.watch.lap("publish")
            if not self._inbox.closed:
                self._report(job)
            self._done.task_done()

    def _report(self, job: _Job) -> None:
        values: dict[str, object] = {"trusted": False, "calibrated": self._processor.calibrated}
        if job.result is None:
            self._health.count("dropped")
        else:
            latency_ms = round(1000 * (time.monotonic() - job.frame.arrived_s), 1)
            limit_s = self._ports.settings().max_frame_age + HANG_S
            if latency_ms / 1000 > limit_s:  # as when it waited for an engine's build
                job.faults["stale"] = f"the frame was answered after {latency_ms / 1000:.0f} s"
            figures, faults = self._ports.lidar.update(job.frame.message, job.result)
            job.faults |= faults
            self._health.count("served", latency_ms=latency_ms, **figures)
            values |= {
                "trusted": job.result.trusted and "stale" not in job.faults,
                "novelty": round(job.result.prediction.novelty, 4),
                "unfamiliar": job.result.prediction.unfamiliar,
                "latency_ms": latency_ms,
                **{f"{stage}_ms": round(job.watch.stages_ms[stage], 1) for stage in STAGES},
                "outputs": " ".join(job.topics),
                **figures,
            }
        for kind, detail in job.faults.items():
            self._ports.fault(kind, detail)
        self._ports.publish_status(job.frame.message.header, summarise(job.faults, values))
