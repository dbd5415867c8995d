"""Runs tasks that need the model: here, or in `ray_pool.py` on a cluster."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

from uq_perception.errors import PerceptionError
from uq_perception.inference.loaded_model import LoadedModel

Work = Callable[[LoadedModel], Iterable[Any]]


class Task(NamedTuple):
    """Work that may run on another machine, and two callbacks that run in the caller's process."""

    work: Work
    receive: Callable[[Any], object]  # each item that it yields
    end: Callable[[str | None], object]  # with the cause, if it failed


class Pool(Protocol):
    workers: int

    def run(self, tasks: deque[Task]) -> None:
        """Takes tasks from the left until none remains. A task's callbacks may add more."""


def outcomes(work: Work, model: LoadedModel) -> Iterable[Any]:
    """Yields the work's items, and last an error if it raised: no input may end a run."""
    try:
        yield from work(model)
    except Exception as error:
        expected = isinstance(error, PerceptionError | OSError)
        yield PerceptionError(str(error) if expected else repr(error))


def deliver(task: Task, items: Iterable[Any]) -> None:
    for item in items:
        if isinstance(item, PerceptionError):
            task.end(" ".join(str(item).split()))
            return
        task.receive(item)
    task.end(None)


class LocalPool:
    workers = 1

    def __init__(self, model: LoadedModel) -> None:
        self._model = model

    def run(self, tasks: deque[Task]) -> None:
        while tasks:
            task = tasks.popleft()
            deliver(task, outcomes(task.work, self._model))
