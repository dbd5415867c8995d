"""Measures every frame that has no record yet, with each input split by time."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from tqdm import tqdm

from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.recording import Recording
from uq_perception.tools.mine.inputs import Input
from uq_perception.tools.mine.measure import measure
from uq_perception.tools.mine.pool import Pool, Task
from uq_perception.tools.mine.records import Ledger

# Frames in a task. Each one opens its file again, and on Ray is lost whole with its worker.
MIN_PIECE, MAX_PIECE = 8, 256
PIECES_A_WORKER = 4

log = logging.getLogger(__name__)


def scan(ledgers: Sequence[Ledger], pool: Pool) -> dict[Ledger, str]:
    """Fills the ledgers, and returns why any could not be finished."""
    if done := sum(ledger.count for ledger in ledgers):
        log.info("resuming: %d frames are done", done)
    tasks: deque[Task] = deque()
    with tqdm(desc="mining", total=done, initial=done, unit="frame") as progress:
        jobs = [_Job(one, tasks, pool.workers, progress) for one in ledgers if not one.finished]
        pool.run(tasks)
    return {one.ledger: one.failure for one in jobs if one.failure}


def _survey(source: Input, _: LoadedModel) -> Iterator[tuple[str, Recording | str]]:
    for camera in source.cameras():
        try:
            yield camera, source.open(camera)
        except Exception as error:  # the bag's other cameras may be sound
            yield camera, str(error)


class _Job:
    """One input's tasks. Its pieces go first in the queue, so that few inputs are open at once."""

    def __init__(self, ledger: Ledger, tasks: deque[Task], workers: int, progress: tqdm) -> None:
        self.ledger = ledger
        self.failure = ""
        self._tasks = tasks
        self._workers = workers
        self._progress = progress
        self._pending = 1
        tasks.append(Task(partial(_survey, ledger.source), self._split, self._end))

    def _split(self, surveyed: tuple[str, Recording | str]) -> None:
        topic, recording = surveyed
        camera = len(self.ledger.cameras)
        self.ledger.cameras.append(topic)
        if isinstance(recording, str):
            self._fail(recording)
            return
        done = self.ledger.read()
        numbers = np.setdiff1d(recording.numbers, done["frame"][done["camera"] == camera])
        length = math.ceil(len(numbers) / (PIECES_A_WORKER * self._workers))
        length = min(max(length, MIN_PIECE), MAX_PIECE)
        for start in reversed(range(0, len(numbers), length)):
            work = partial(measure, recording, camera, numbers[start : start + length].tolist())
            self._tasks.appendleft(Task(work, self._keep, self._end))
            self._pending += 1
        self._progress.total = (self._progress.total or 0) + len(numbers)

    def _keep(self, record: np.ndarray) -> None:
        self.ledger.append(record)
        self._progress.update()

    def _fail(self, cause: str) -> None:
        if not self.failure:
            log.warning("cannot mine all of %s: %s", self.ledger.source.shown, cause)
            self.failure = cause

    def _end(self, cause: str | None) -> None:
        self._pending -= 1
        if cause:
            self._fail(cause)
        if not (self._pending or self.failure):
            self.ledger.finish()
