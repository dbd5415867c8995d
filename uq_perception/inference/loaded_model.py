"""A model on a backend, which any number of cameras may share."""

import math
from collections.abc import Collection

import numpy as np

from uq_perception.core.view import View
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size, mount_of, mounted
from uq_perception.geometry.levelling import levelling
from uq_perception.inference.backends import open_backend
from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.inference.scheduler import Scheduler
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import (
    AGREEMENT,
    FEATURES,
    OBJECTS,
    OUTPUTS,
    SCENE_OUTPUTS,
    Tensors,
)
from uq_perception.model.inputs import graph_inputs, network_mount
from uq_perception.model.outputs import NetworkOutput, network_output
from uq_perception.model.prior import prior_of
from uq_perception.system.stopwatch import Stopwatch

MAX_LOG = 80  # past which float32 would soon overflow


class LoadedModel:
    """Runs the network, and keeps nothing from frame to frame. Threads take turns.

    `cameras` is how many streams will share it, and so the most frames that a batch can have.
    """

    def __init__(
        self, folder: ModelFolder, backend: str | Runner = "auto", cameras: int = 1
    ) -> None:
        self.manifest = folder.manifest
        self.prior = prior_of(self.manifest)
        self.runner = (
            open_backend(backend, folder, cameras) if isinstance(backend, str) else backend
        )
        self.scheduler = Scheduler(self.runner)

    def infer(
        self, view: View, size: Size, wanted: Collection[str], watch: Stopwatch
    ) -> NetworkOutput:
        """Levels a frame and runs the network at `size`. Only `FEATURES` must be `wanted`."""
        manifest = self.manifest
        mount = network_mount(manifest, mount_of(view.camera))
        level = levelling(mounted(view.camera, mount), view.size)
        inputs = graph_inputs(manifest, level.level(view.rgb), level.upright, size)
        names = {*OUTPUTS, *SCENE_OUTPUTS, OBJECTS, AGREEMENT, *({FEATURES} & {*wanted})}
        job = Job(inputs, frozenset(names.intersection(manifest.outputs)), watch)
        found = self.scheduler.run(job)
        tensors = {name: found[name] for name in job.outputs}
        self._require_finite(tensors)
        return network_output(tensors, manifest, level, size)

    def _require_finite(self, tensors: Tensors) -> None:
        for name in (*OUTPUTS, *SCENE_OUTPUTS, OBJECTS):
            limit = MAX_LOG if name.startswith("log_") else math.inf
            if name in tensors and not np.abs(tensors[name]).max() < limit:
                raise PerceptionError(f"the {self.runner.name} backend gave non-finite {name}")
