"""Lets many cameras' threads share one backend fairly, and batches frames of one size."""

import threading
import time
from concurrent.futures import Future
from typing import NamedTuple

from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.model.graph import Tensors, size_of


class _Ticket(NamedTuple):
    job: Job
    result: Future[Tensors]


class Scheduler:
    """A first-come, first-served queue for a backend, which batches waiting frames of one size.

    Nothing ever waits for a batch to fill, so a slow or dead camera delays no other. A camera has
    one frame here at a time, so a fast one cannot crowd the others out.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._changed = threading.Condition()
        self._waiting: list[_Ticket] = []
        self._running = False
        self.frames = 0
        self.runs = 0
        self.cpu_s = 0.0  # that the calling threads have spent inside the backend
        self.last_run_s = -float("inf")  # when it began, by `time.monotonic`

    def run(self, job: Job) -> Tensors:
        """Waits for the job's turn. The thread whose turn it is runs the whole batch."""
        self._runner.prepare(size_of(job.inputs))
        job.watch.lap("prepare")
        result: Future[Tensors] = Future()
        with self._changed:
            self._waiting.append(_Ticket(job, result))
            try:
                self._changed.wait_for(
                    lambda: (
                        result.done() or (not self._running and self._waiting[0].result is result)
                    )
                )
                batch = [] if result.done() else self._take(job)
            finally:  # also after an interrupt, or the queue would stand still behind this job
                self._waiting = [one for one in self._waiting if one.result is not result]
                self._changed.notify_all()
        if batch:
            try:
                self._serve(batch)
            finally:
                with self._changed:
                    self._waiting[:0] = [one for one in batch[1:] if not one.result.done()]
                    self._running = False
                    self._changed.notify_all()
        return result.result()

    def _take(self, first: Job) -> list[_Ticket]:
        alike = [one for one in self._waiting if size_of(one.job.inputs) == size_of(first.inputs)]
        batch = alike[: self._runner.max_batch]
        taken = [result for _, result in batch]
        self._waiting = [one for one in self._waiting if one.result not in taken]
        self._running = True
        return batch

    def _serve(self, batch: list[_Ticket]) -> None:
        self.last_run_s = time.monotonic()
        for job, _ in batch:
            job.watch.lap("queued")
        start_s = time.thread_time()
        try:
            outputs = self._runner([job for job, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].result.set_exception(error)
                return
            for one in batch:  # alone, so that only the frame at fault fails
                self._serve([one])
            return
        self.cpu_s += time.thread_time() - start_s
        self.frames += len(batch)
        self.runs += 1
        for (_, result), tensors in zip(batch, outputs, strict=True):
            result.set_result(tensors)
