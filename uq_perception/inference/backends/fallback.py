"""Moves on to the next safe way to run a model when one proves wrong."""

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
    """Uses the first of the ways that works, and never goes back to one that has failed."""

    def __init__(self, ways: Sequence[BackendFactory]) -> None:
        self._ways = list(ways)
        self._lock = threading.Lock()
        self._failures: list[str] = []
        self._open_next()

    def _open_next(self) -> None:
        """Raises, with the last way left in place, if there is no other."""
        missing = None
        while self._ways:
            try:
                runner = self._ways.pop(0)()
            except UnavailableError as error:
                log.info("%s", missing := error)
            except EngineError as error:
                self._failures.append(str(error))
            else:
                self._use(runner)
                return
        if missing and not self._failures:
            raise missing
        raise EngineError(self._failures[-1])

    def _use(self, runner: Runner) -> None:
        self.current = runner
        self.name = runner.name
        self.gpu = runner.gpu
        self.precision = runner.precision
        self.max_batch = runner.max_batch
        way = f"{runner.name} in {runner.precision}, on {runner.gpu or 'the CPU'}"
        if self._failures:
            self.fallback = f"running {way}, because {self._failures[0]}"
            log.warning("%s", self.fallback)
        else:
            log.info("running %s", way)

    def _attempt(self, work: Callable[[Runner], Answer]) -> Answer:
        while True:
            runner = self.current
            try:
                return work(runner)
            except EngineError as error:
                with self._lock:
                    if runner is self.current:  # or another camera has moved on already
                        if not self._ways:
                            raise
                        self._failures.append(str(error))
                        self._open_next()

    def prepare(self, size: Size, output_size: Size) -> None:
        self._attempt(lambda runner: runner.prepare(size, output_size))

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        def in_batches(runner: Runner) -> list[Tensors]:
            starts = range(0, len(jobs), runner.max_batch)
            return [one for n in starts for one in runner(jobs[n : n + runner.max_batch])]

        return self._attempt(in_batches)
