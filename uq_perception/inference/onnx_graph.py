"""Runs ONNX graphs in ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

from uq_perception.inference.graph_files import graph_file
from uq_perception.model.folder import ONNX_FULL, ModelFolder
from uq_perception.model.graph import Tensors

CPU = "CPUExecutionProvider"

threads = 0
"""Of each new session, for a process that has only a share of the cores. 0 takes them all."""


def import_onnxruntime() -> Any:
    """Imports it late, as a vehicle on TensorRT need never load it, and with no telemetry."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(path: Path, provider: str = CPU) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or len(os.sched_getaffinity(0))
    # Idle workers would otherwise spin, and starve the rest of the vehicle between frames.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(path), options, [provider])


class Graph:
    """One of a model's graphs, which gives every output that its manifest names."""

    def __init__(self, model: ModelFolder, name: str = ONNX_FULL, provider: str = CPU) -> None:
        self._session = open_session(graph_file(model, name), provider)
        self._outputs = model.manifest.outputs
        self.runtime = f"ONNX Runtime {import_onnxruntime().__version__}"
        self.providers = self._session.get_providers()

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))
