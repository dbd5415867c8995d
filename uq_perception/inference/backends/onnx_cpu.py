"""The CPU backend, on ONNX Runtime."""

import math

import onnxruntime

from uq_perception.inference.backends.runner import Runner
from uq_perception.inference.maps import Request, finish
from uq_perception.inference.onnx_graph import Graph
from uq_perception.inference.self_test import check_graph, reference_case
from uq_perception.model.folder import REFERENCE, ModelFolder
from uq_perception.model.graph import Tensors
from uq_perception.system.stopwatch import Stopwatch


class Backend(Runner):
    name = "cpu"

    def __init__(self, model: ModelFolder) -> None:
        self._graph = Graph(model)
        if REFERENCE in model.manifest.checksums:  # one graph serves every size
            inputs, expected = reference_case(model, min(model.manifest.input_sizes, key=math.prod))
            subject = f"ONNX Runtime {onnxruntime.__version__}"
            remedy = "export the model again, or install the pinned onnxruntime"
            check_graph(self._graph(inputs), expected, subject, remedy)

    def __call__(self, inputs: Tensors, request: Request, watch: Stopwatch) -> Tensors:
        tensors = self._graph(inputs)
        watch.lap("engine")
        return finish(tensors, request)
