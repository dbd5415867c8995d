"""The CPU backend, on ONNX Runtime."""

import math
import os
from pathlib import Path

import onnxruntime

from uq_perception.runtime.backends.proof import expectation, prove_graph
from uq_perception.runtime.backends.runner import Runner
from uq_perception.runtime.graph import OUTPUTS, Tensors
from uq_perception.runtime.maps import Request, finish
from uq_perception.runtime.model_folder import ONNX_FULL, REFERENCE, ModelFolder
from uq_perception.runtime.stopwatch import Stopwatch


def cpu_session(path: Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Idle workers would otherwise spin, and starve the rest of the vehicle between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


class Graph:
    def __init__(self, model: ModelFolder) -> None:
        self._session = cpu_session(model.onnx(ONNX_FULL))

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip(OUTPUTS, self._session.run(OUTPUTS, inputs), strict=True))


class Backend(Runner):
    def __init__(self, model: ModelFolder) -> None:
        self._graph = Graph(model)
        if REFERENCE in model.manifest.checksums:  # one graph serves every size
            inputs, expected = expectation(model, min(model.manifest.input_sizes, key=math.prod))
            subject = f"ONNX Runtime {onnxruntime.__version__}"
            remedy = "export the model again, or install the pinned onnxruntime"
            prove_graph(self._graph(inputs), expected, subject, remedy)

    def __call__(self, inputs: Tensors, request: Request, watch: Stopwatch) -> Tensors:
        tensors = self._graph(inputs)
        watch.lap("engine")
        return finish(tensors, request)
