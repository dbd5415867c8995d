"""Runs tasks on Ray actors, each of which holds one model."""

import logging
import os
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from uq_perception.errors import PerceptionError
from uq_perception.inference import onnx_graph
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.model.folder import ModelFolder
from uq_perception.tools.mine.pool import Task, Work, deliver, outcomes

RETRIES = 8  # of a task whose actor died. Ray spends some while it finds out that a node is gone
CONNECT_S = 10

log = logging.getLogger(__name__)


class Miner:
    def __init__(self, model: str | None, backend: str) -> None:
        onnx_graph.threads = 1
        self._model = LoadedModel(ModelFolder(model), backend)

    def run(self, work: Work) -> list[Any]:
        return list(outcomes(work, self._model))


class RayPool:
    """A pool of one actor a GPU or, with no GPU, one a core. Ray places and restarts them."""

    def __init__(self, ray: Any, model: str | None, backend: str) -> None:
        resources = ray.cluster_resources()
        gpus = 0 if backend == "cpu" else int(resources.get("GPU", 0))
        self.workers = gpus or max(1, int(resources.get("CPU", 0)))
        log.info("mining on Ray with %d %s", self.workers, "GPUs" if gpus else "cores")
        options = {"num_cpus": 1, "num_gpus": min(1, gpus), "max_task_retries": RETRIES}
        self._ray = ray
        miner = ray.remote(max_restarts=-1, **options)(Miner)
        self._new_actor = lambda: miner.remote(model, backend)

    def run(self, tasks: deque[Task]) -> None:
        ray = self._ray
        idle: list[Any] = []
        busy: dict[Any, tuple[Any, Task]] = {}
        while tasks or busy:
            while tasks and len(busy) < self.workers:
                actor = idle.pop() if idle else self._new_actor()
                task = tasks.popleft()
                busy[actor.run.remote(task.work)] = actor, task
            # This makes room for the actors of a lost node, which Ray then restarts.
            while idle:
                ray.kill(idle.pop())
            (done,), _ = ray.wait(list(busy))
            actor, task = busy.pop(done)
            try:
                items = ray.get(done)
                idle.append(actor)
            except ray.exceptions.RayError as error:
                if getattr(error, "actor_init_failed", False):
                    cause = str(error).strip().splitlines()[-1]
                    raise PerceptionError(f"a Ray node cannot load the model: {cause}") from None
                ray.kill(actor)
                items = [PerceptionError(f"its Ray worker kept dying ({type(error).__name__})")]
            deliver(task, items)
        for actor in idle:
            ray.kill(actor)


def _check_reachable(address: str) -> None:
    """Raises at once where nobody listens, as Ray itself would go on trying for many minutes."""
    if address not in ("auto", "local"):
        place = urlsplit(address if "://" in address else f"//{address}")
        if place.port is None:
            raise ValueError("give HOST:PORT, auto or local")
        socket.create_connection((place.hostname, place.port), CONNECT_S).close()


@contextmanager
def ray_pool(address: str, model: str | None, backend: str) -> Iterator[RayPool]:
    """Joins the cluster at `address`, or for `local` starts one."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":  # Ray's switch, on Linux too, for a cluster that keeps to loopback
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ModuleNotFoundError:
        raise PerceptionError("--ray needs Ray: install the package's [ray] extra") from None
    try:
        _check_reachable(address)
        ray.init(address, logging_level=logging.ERROR, include_dashboard=False)
    except (OSError, ValueError) as error:
        raise PerceptionError(f"cannot reach Ray at {address}: {error}") from None
    try:
        yield RayPool(ray, model, backend)
    finally:
        ray.shutdown()
