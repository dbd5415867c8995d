"""ONNX Runtime on CUDA, which `auto` falls back to where onnxruntime-gpu is installed."""

from uq_perception.inference.backends import onnx_cpu
from uq_perception.inference.backends.fallback import UnavailableError
from uq_perception.inference.onnx_graph import import_onnxruntime
from uq_perception.model.folder import ModelFolder

CUDA = "CUDAExecutionProvider"


class Backend(onnx_cpu.Backend):
    name = "onnxruntime-cuda"
    gpu = "the GPU"
    provider = CUDA

    def __init__(self, model: ModelFolder, precision: str = "fp32", cameras: int = 1) -> None:
        if CUDA not in import_onnxruntime().get_available_providers():
            raise UnavailableError("this onnxruntime is not built for CUDA")
        super().__init__(model, precision, cameras)
        if CUDA not in self._graph.providers:  # it takes the CPU without raising
            raise UnavailableError("onnxruntime cannot load its CUDA libraries")
