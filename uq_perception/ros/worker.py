"""Carries one camera's frames from its inputs, through its stream, to its outputs."""

import math
import queue
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from uq_perception.calibration.writer import CalibrationWriter
from uq_perception.core.faults import DroppedFrameError, Fault, Faults
from uq_perception.core.frame import NS_PER_S
from uq_perception.model.inputs import size_for_mounted
from uq_perception.pipeline.result import Result
from uq_perception.pipeline.stream import CameraStream
from uq_perception.ros.diagnostics import Health
from uq_perception.ros.inputs.camera import CameraInputs
from uq_perception.ros.inputs.inbox import Arrival
from uq_perception.ros.outputs.camera import CameraOutputs
from uq_perception.ros.parameters import Parameters
from uq_perception.system.stopwatch import Stopwatch

WATCH_PERIOD_S = 1.0  # between the frames that are estimated for /diagnostics alone
PREPARE_PERIOD_S = 0.2
STAGES = ("prepare", "engine", "maps", "publish")
THREAD_NAME = "uq_perception worker"


class _Estimate(NamedTuple):
    result: Result
    topics: list[str]  # for which its maps were drawn
    watch: Stopwatch
    epoch: int


def any_worker_running() -> bool:
    return any(thread.name == THREAD_NAME for thread in threading.enumerate())


class Worker:
    """Two threads: one estimates a frame, while the other publishes the frame before.

    They run until the inputs are closed. No frame's exception ends them.
    """

    def __init__(
        self,
        inputs: CameraInputs,
        stream: CameraStream,
        outputs: CameraOutputs,
        health: Health,
        parameters: Parameters,
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.health = health
        self.parameters = parameters  # for the next frame; any thread may replace them
        self._writer = CalibrationWriter(
            parameters.calibration_path, lambda cause: health.note(Fault.NOT_SAVED.because(cause))
        )
        self._epoch = self._writer.epoch  # that the stream's calibration belongs to
        self._stream = stream
        self._estimated_s = -math.inf
        self._done: queue.Queue[tuple[Arrival, _Estimate | Faults] | None] = queue.Queue()
        self._threads = [
            threading.Thread(target=loop, name=THREAD_NAME, daemon=True)
            for loop in (self._estimate_all, self._publish_all)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self.outputs.closed = True
        self.inputs.close()

    def join(self, deadline_s: float) -> None:
        for thread in self._threads:
            thread.join(max(0.0, deadline_s - time.monotonic()))
        self._writer.close()

    def forget_calibration(self) -> None:
        """Starts afresh with the next frame. Once this returns, nothing older is saved."""
        self._writer.forget()
        self.health.stop.forbid()

    def _prepare(self) -> None:
        """Has the engine built from the camera_info alone, if that comes before any image."""
        while self.inputs.inbox.stays_empty(PREPARE_PERIOD_S):
            if announced := self.inputs.announced(self.parameters):
                model = self._stream.model
                with self.health.busy():
                    model.runner.prepare(size_for_mounted(model.manifest, *announced))
                return

    def _estimate_all(self) -> None:
        try:
            self._prepare()
        except Exception as error:
            self.health.note(Fault.BACKEND_FAILURE.because(str(error) or repr(error)))
        while arrival := self.inputs.inbox.take():
            outcome: _Estimate | Faults | None
            try:
                outcome = self._estimate(arrival)
            except DroppedFrameError as error:
                outcome = error.kind.because(str(error))
            except Exception as error:
                outcome = Fault.BACKEND_FAILURE.because(str(error) or repr(error))
            if outcome is not None:
                self._done.join()  # so that a slow publisher skips frames and builds no backlog
                self._done.put((arrival, outcome))
        self._done.put(None)

    def _estimate(self, arrival: Arrival) -> _Estimate | None:
        """Runs the stream on a frame, unless nobody would hear of it."""
        watch = Stopwatch()
        topics = self.outputs.subscribed()
        maps = self.outputs.needs(topics)
        due = arrival.arrived_s - self._estimated_s > WATCH_PERIOD_S
        if not (topics or maps or self.outputs.status_is_read or (due and self.health.watched)):
            return None
        self._estimated_s = arrival.arrived_s
        self._stream.settings = parameters = self.parameters
        if self._epoch != self._writer.epoch:
            self._epoch = self._writer.epoch
            self._stream.forget_calibration()
        with self.health.busy():
            result = self._stream.process(self.inputs.read(arrival, parameters), maps, watch=watch)
        return _Estimate(result, topics, watch, self._epoch)

    def _publish_all(self) -> None:
        while done := self._done.get():
            arrival, outcome = done
            try:
                if isinstance(outcome, Faults):
                    self.outputs.report_dropped(arrival.message.header, outcome)
                else:
                    self._publish(arrival, outcome)
            except Exception as error:
                with suppress(Exception):  # the fault is noted first, for /diagnostics
                    faults = Fault.INTERNAL_ERROR.because(repr(error))
                    self.outputs.report_dropped(arrival.message.header, faults)
            self._done.task_done()

    def _publish(self, arrival: Arrival, estimate: _Estimate) -> None:
        result, topics, watch, epoch = estimate
        watch.lap("queued")
        header = arrival.message.header
        result = self._aged(result).with_faults(self.outputs.lidar.objection)
        if not result.trusted:
            self.health.stop.forbid()
        published = self.outputs.publish(header, result, topics)
        result = self._aged(result)
        if result.trusted and epoch == self._writer.epoch and not self.outputs.closed:
            max_age_s = result.settings.max_frame_age
            self.health.stop.allow(result.view.frame.stamp_ns or 0, arrival.arrived_s, max_age_s)
        else:
            self.health.stop.forbid()
        if result.to_save:
            self._writer.offer(result.to_save, epoch)
        watch.lap("publish")
        delivery = {
            "latency_ms": round(1000 * (time.monotonic() - arrival.arrived_s), 1),
            **{f"{stage}_ms": round(watch.stages_ms[stage], 1) for stage in STAGES},
            "host_cpu_s": round(time.process_time() - self._stream.model.scheduler.cpu_s, 4),
            "outputs": " ".join(published),
        }
        self.outputs.report(header, result, delivery)

    def _aged(self, result: Result) -> Result:
        """Withdraws the trust of a frame that has grown too old since it arrived."""
        age_s = (self.inputs.now_ns() - (result.view.frame.stamp_ns or 0)) / NS_PER_S
        if age_s <= result.settings.max_frame_age or Fault.STALE in result.faults:
            return result
        return result.with_faults(Fault.STALE.because(f"the frame was answered {age_s:.1f} s old"))
