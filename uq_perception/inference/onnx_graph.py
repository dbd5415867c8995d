"""Runs ONNX graphs on the CPU, in ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

from uq_perception.inference.graph_files import graph_file
from uq_perception.model.folder import ONNX_FULL, ModelFolder
from uq_perception.model.graph import Tensors

threads = 0
"""How many threads a new session takes, in a process with a share of the cores. 0 takes all."""


def import_onnxruntime() -> Any:
    """Imports ONNX Runtime with no telemetry, and late, as TensorRT does not need it."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(path: Path) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or len(os.sched_getaffinity(0))
    # Idle workers would otherwise spin, and starve the rest of the vehicle between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


class Graph:
    """A session of one of a model's graphs, which gives every output that the manifest names."""

    def __init__(self, model: ModelFolder, name: str = ONNX_FULL) -> None:
        self._session = open_session(graph_file(model, name))
        self._outputs = model.manifest.outputs
        self.runtime = f"ONNX Runtime {import_onnxruntime().__version__}"

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))
