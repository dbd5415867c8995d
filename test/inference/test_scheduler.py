"""Cameras that share a backend."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.inference.scheduler import Scheduler
from uq_perception.system.stopwatch import Stopwatch

BAD = 99
QUEUEING_S = 0.1  # ample for a thread to get from `prepare` into the queue


class Echo(Runner):
    """Answers each frame with its own pixels, once `gate` is open."""

    def __init__(self, max_batch):
        self.max_batch = max_batch
        self.batches = []
        self.gate = threading.Event()
        self.arrived = threading.Semaphore(0)
        self.built = threading.Event()

    def prepare(self, size):
        assert size[0] != BAD or self.built.wait(10)
        self.arrived.release()

    def __call__(self, jobs):
        self.batches.append([int(job.inputs["image"].max()) for job in jobs])
        assert self.gate.wait(10)
        time.sleep(0.002)
        if BAD in self.batches[-1]:
            raise ValueError("a bad frame")
        return [job.inputs for job in jobs]


def ask(scheduler, number, width=4):
    inputs = {"image": np.full((1, 2, width, 3), number, np.uint8)}
    return int(scheduler.run(Job(inputs, frozenset(), Stopwatch()))["image"].max())


def queued_behind_one(runner, frames):
    """Queues the frames in order while the first runs, and rescheduler their futures."""
    scheduler = Scheduler(runner)
    answers = []
    with ThreadPoolExecutor(len(frames)) as pool:
        for frame in frames:
            answers.append(pool.submit(ask, scheduler, *frame))
            assert runner.arrived.acquire(timeout=10)
            time.sleep(QUEUEING_S)
        runner.gate.set()
    return answers


def test_frames_of_one_size_are_batched_and_the_oldest_goes_first():
    runner = Echo(max_batch=3)
    answers = queued_behind_one(runner, list(enumerate([4, 6, 4, 6, 4, 4, 4])))
    assert [one.result() for one in answers] == list(range(7))
    assert runner.batches == [[0], [1, 3], [2, 4, 5], [6]]


def test_a_frame_that_fails_takes_no_other_with_it():
    answers = queued_behind_one(Echo(max_batch=3), [(0,), (1,), (BAD,), (3,)])
    assert [answers[n].result() for n in (0, 1, 3)] == [0, 1, 3]
    with pytest.raises(ValueError, match="a bad frame"):
        answers[2].result()


def test_one_cameras_build_holds_up_no_other():
    runner = Echo(max_batch=2)
    runner.gate.set()
    scheduler = Scheduler(runner)
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(ask, scheduler, 1, BAD)
        assert ask(scheduler, 2) == 2
        assert not building.done()
        runner.built.set()
    assert building.result() == 1


@pytest.mark.parametrize("max_batch", [1, 2, 8])
def test_cameras_that_never_rest_get_equal_shares(max_batch):
    runner = Echo(max_batch)
    runner.gate.set()
    scheduler = Scheduler(runner)

    def camera(number):
        while scheduler.frames < 240:
            assert ask(scheduler, number, 4 + (number > 5)) == number

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(camera, range(8)))
    served = Counter(number for batch in runner.batches for number in batch)
    assert min(served[number] for number in range(8)) >= 0.8 * 240 / 8
