"""The TensorRT backend."""

import logging
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.runtime.backends.cuda import Buffer, Stream, gpu_name
from uq_perception.runtime.backends.tensorrt_build import (
    build_engine,
    engine_name,
    import_tensorrt,
    trt_logger,
)
from uq_perception.runtime.graph import INPUTS, OUTPUTS, Size, Tensors
from uq_perception.runtime.model_folder import ONNX_MIXED, ModelFolder, cache_folder

log = logging.getLogger(__name__)


class Runner:
    """Keeps one engine for each input size that it has met."""

    def __init__(self, model: ModelFolder) -> None:
        gpu_name()  # fails with the cause where there is none
        self._runtime = import_tensorrt().Runtime(trt_logger())
        self._folder, self._onnx = model.path, model.onnx(ONNX_MIXED)
        self._sessions: dict[Size, _Session] = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        size = inputs["image"].shape[2], inputs["image"].shape[1]
        if size not in self._sessions:
            self._sessions[size] = _Session(self._engine(size), inputs)
        return self._sessions[size].run(inputs)

    def _engine(self, size: Size) -> Any:
        name = engine_name(self._onnx, size)
        cached = cache_folder() / "engines" / name
        for path in (self._folder / name, cached):
            if path.is_file():
                engine = self._runtime.deserialize_cuda_engine(path.read_bytes())
                if engine is not None:
                    return engine
                log.warning("%s is stale or damaged, and is not used", path)
        build_engine(self._onnx, size, cached)
        engine = self._runtime.deserialize_cuda_engine(cached.read_bytes())
        if engine is None:
            raise PerceptionError(f"TensorRT cannot load its new engine on {gpu_name()}")
        return engine


class _Session:
    """An execution context with its buffers, allocated once."""

    def __init__(self, engine: Any, inputs: Tensors) -> None:
        self._engine = engine  # must outlive the context
        self._context = engine.create_execution_context()
        if self._context is None:
            raise PerceptionError("TensorRT cannot create a context; is the GPU out of memory?")
        _require(self._context.set_input_shape("image", inputs["image"].shape), "set_input_shape")
        self._stream = Stream()
        self._buffers = {name: Buffer(inputs[name].shape, inputs[name].dtype) for name in INPUTS}
        for name in OUTPUTS:
            shape = tuple(self._context.get_tensor_shape(name))
            self._buffers[name] = Buffer(shape, np.dtype(np.float32))
        for name, buffer in self._buffers.items():
            _require(self._context.set_tensor_address(name, buffer.address), "set_tensor_address")

    def run(self, inputs: Tensors) -> Tensors:
        for name in INPUTS:
            self._buffers[name].host[...] = inputs[name]
            self._buffers[name].upload(self._stream)
        _require(self._context.execute_async_v3(int(self._stream.handle)), "execute_async_v3")
        for name in OUTPUTS:
            self._buffers[name].download(self._stream)
        self._stream.wait()
        return {name: self._buffers[name].host.copy() for name in OUTPUTS}


def _require(succeeded: bool, call: str) -> None:
    if not succeeded:
        raise PerceptionError(f"TensorRT's {call} failed; its own log gives the cause")
