"""Cameras that share a backend."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.inference.maps import SOME_CONSTANTS, Request
from uq_perception.inference.scheduler import Scheduler
from uq_perception.system.stopwatch import Stopwatch

BAD = 99


class Echo(Runner):
    """Answers each frame with its own pixels, once `gate` is open."""

    def __init__(self, max_batch):
        self.max_batch, self.batches, self.gate = max_batch, [], threading.Event()
        self.built = threading.Event()

    def prepare(self, size, output_size):
        assert size[0] != BAD or self.built.wait(10)

    def __call__(self, jobs):
        self.batches.append([int(job.inputs["image"].max()) for job in jobs])
        assert self.gate.wait(10)
        time.sleep(0.002)
        if BAD in self.batches[-1]:
            raise ValueError("a bad frame")
        return [job.inputs for job in jobs]


def ask(turns, number, width=4):
    inputs = {"image": np.full((1, 2, width, 3), number, np.uint8)}
    request = Request(frozenset(), (8, 8), SOME_CONSTANTS)
    return int(turns.run(Job(inputs, request, Stopwatch()))["image"].max())


def queued_behind_one(runner, frames):
    """Files the frames in order while the first runs, and returns their futures."""
    turns, answers = Scheduler(runner), []
    with ThreadPoolExecutor(len(frames)) as pool:
        for count, frame in enumerate(frames):
            answers.append(pool.submit(ask, turns, *frame))
            while not runner.batches or len(turns._waiting) < count:
                time.sleep(0.001)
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
    turns = Scheduler(runner)
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(ask, turns, 1, BAD)
        assert [ask(turns, 2), building.done()] == [2, False]
        runner.built.set()
    assert building.result() == 1


@pytest.mark.parametrize("max_batch", [1, 2, 8])
def test_cameras_that_never_rest_get_equal_shares(max_batch):
    runner = Echo(max_batch)
    runner.gate.set()
    turns = Scheduler(runner)

    def camera(number):
        while turns.frames < 240:
            assert ask(turns, number, 4 + (number > 5)) == number

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(camera, range(8)))
    served = Counter(number for batch in runner.batches for number in batch)
    assert min(served[number] for number in range(8)) >= 0.8 * 240 / 8
