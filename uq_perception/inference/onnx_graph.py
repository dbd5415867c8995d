"""Runs ONNX graphs on the CPU."""

import os
from pathlib import Path
from typing import Any

from uq_perception.inference.graph_files import graph_file
from uq_perception.model.folder import ONNX_FULL, ModelFolder
from uq_perception.model.graph import Tensors


def cpu_session(path: Path) -> Any:
    import onnxruntime  # which a vehicle on TensorRT need never load

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Idle workers would otherwise spin, and starve the rest of the vehicle between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


class Graph:
    """A model's FP32 graph, which gives every output that its manifest names."""

    def __init__(self, model: ModelFolder) -> None:
        self._session = cpu_session(graph_file(model, ONNX_FULL))
        self._outputs = model.manifest.outputs

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))
