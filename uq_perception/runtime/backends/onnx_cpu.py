"""The CPU backend, on ONNX Runtime."""

import os

import onnxruntime

from uq_perception.runtime.graph import OUTPUTS, Tensors
from uq_perception.runtime.model_folder import ONNX_FULL, ModelFolder


class Runner:
    def __init__(self, model: ModelFolder) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        # Idle workers would otherwise spin, and starve the rest of the vehicle between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            str(model.onnx(ONNX_FULL)), options, ["CPUExecutionProvider"]
        )

    def __call__(self, inputs: Tensors) -> Tensors:
        return dict(zip(OUTPUTS, self._session.run(OUTPUTS, inputs), strict=True))
