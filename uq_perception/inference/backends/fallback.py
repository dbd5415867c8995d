"""Falls back to the next backend or precision when one proves wrong."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.inference.self_test import EngineError
from uq_perception.model.graph import Tensors

BackendFactory = Callable[[], Runner]
Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class UnavailableError(PerceptionError):
    """This machine lacks what a backend needs."""


class Fallback(Runner):
    """A runner that uses the first backend that works, and never goes back to a failed one.

    Where a backend is unavailable, that is a fallback only if it leaves the work to the CPU.
    """

    def __init__(self, factories: Sequence[BackendFactory]) -> None:
        self._factories = list(factories)
        self._lock = threading.Lock()
        self._failures: list[str] = []
        self._missing: list[UnavailableError] = []
        self._open_next()

    def _open_next(self) -> None:
        """Opens the next backend that works. If none does, it raises and keeps the current one."""
        while self._factories:
            try:
                runner = self._factories.pop(0)()
            except UnavailableError as error:
                self._missing.append(error)
            except EngineError as error:
                self._failures.append(str(error))
            else:
                self._use(runner)
                return
        if not self._failures:
            raise self._missing[-1]
        raise EngineError(self._failures[-1])

    def _use(self, runner: Runner) -> None:
        self._current = runner
        self.name = runner.name
        self.gpu = runner.gpu
        self.precision = runner.precision
        self.max_batch = runner.max_batch
        description = f"{runner.name} in {runner.precision}, on {runner.gpu or 'the CPU'}"
        if causes := self._failures + ([] if runner.gpu else list(map(str, self._missing))):
            self.fallback = f"running {description}, because {causes[0]}"
            log.warning("%s", self.fallback)
        else:
            log.info("running %s", description)

    def _attempt(self, work: Callable[[Runner], Answer]) -> Answer:
        while True:
            runner = self._current
            try:
                return work(runner)
            except EngineError as error:
                with self._lock:
                    if runner is self._current:  # or another camera has moved on already
                        if not self._factories:
                            raise
                        self._failures.append(str(error))
                        self._open_next()

    def prepare(self, size: Size) -> None:
        self._attempt(lambda runner: runner.prepare(size))

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        def in_batches(runner: Runner) -> list[Tensors]:
            starts = range(0, len(jobs), runner.max_batch)
            return [one for n in starts for one in runner(jobs[n : n + runner.max_batch])]

        return self._attempt(in_batches)
