"""The CPU backend, on ONNX Runtime."""

import math
from collections.abc import Sequence

from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.inference.onnx_graph import Graph
from uq_perception.inference.self_test import check_graph, reference_case
from uq_perception.model.folder import GRAPHS, REFERENCE, ModelFolder
from uq_perception.model.graph import Tensors, stacked, unstacked

REMEDY = "export the model again, or install the pinned onnxruntime"
MAX_BATCH = 2


class Backend(Runner):
    """Runs the graph in ONNX Runtime, which gives every output whether it was named or not."""

    name = "cpu"

    def __init__(self, model: ModelFolder, precision: str = "fp32", cameras: int = 1) -> None:
        self.precision = precision
        self.max_batch = min(cameras, MAX_BATCH) if model.takes_batches else 1
        self._graph = Graph(model, GRAPHS[precision])
        # One graph serves every size. With no stored reference, the CPU's FP32 is the reference.
        if REFERENCE in model.manifest.checksums or precision != "fp32":
            inputs, expected = reference_case(model, min(model.manifest.input_sizes, key=math.prod))
            subject = f"{self._graph.runtime} in {precision}"
            check_graph(self._graph(inputs), expected, subject, REMEDY, model.manifest)

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        outputs = unstacked(self._graph(stacked([job.inputs for job in jobs])), len(jobs))
        for job in jobs:
            job.watch.lap("engine")
        return outputs
