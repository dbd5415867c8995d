"""Runs a TensorRT engine as a CUDA graph, between buffers that are allocated once."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.inference.backends.cuda import Buffer, DeviceArray, Stream
from uq_perception.inference.backends.tensorrt_build import Plan, Shapes, import_tensorrt
from uq_perception.model.graph import Tensors
from uq_perception.system.file_cache import is_intact, with_receipt


class LoadedEngine:
    """A deserialised engine. Its contexts share scratch memory, as they all run on one stream."""

    def __init__(self, engine: Any, plan: Plan, kernels: Path) -> None:
        trt = import_tensorrt()
        self.plan = plan
        self._engine = engine
        self._scratch = DeviceArray((max(1, engine.device_memory_size_v2),), np.uint8)
        self._options = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        self._kernels_file = kernels
        self._kernels = None
        if trt.__name__ == "tensorrt_rtx":  # which compiles its kernels for the GPU as it starts
            config = engine.create_runtime_config()
            config.set_execution_context_allocation_strategy(self._options)
            # Or it would swap kernels later, under a CUDA graph that has captured the first ones.
            config.dynamic_shapes_kernel_specialization_strategy = (
                trt.DynamicShapesKernelSpecializationStrategy.EAGER
            )
            self._kernels = config.create_runtime_cache()
            if is_intact(kernels):
                self._kernels.deserialize(kernels.read_bytes())
            config.set_runtime_cache(self._kernels)
            self._options = config

    def context(self, shapes: Shapes) -> "_Context":
        context = self._engine.create_execution_context(self._options)
        if context is None:
            raise PerceptionError("TensorRT cannot create a context; is the GPU out of memory?")
        context.set_device_memory(self._scratch.address, self._scratch.size_bytes)
        return _Context(context, shapes, self)

    def keep_kernels(self) -> None:
        """Stores what TensorRT-RTX has compiled, so that the next start need not."""
        if self._kernels is not None:
            with with_receipt(self._kernels_file) as scratch:
                scratch.write_bytes(self._kernels.serialize())


class _Context:
    """An execution context, with its input shapes fixed."""

    def __init__(self, context: Any, shapes: Shapes, engine: LoadedEngine) -> None:
        self._context = context
        self._engine = engine  # must outlive the context
        for name, shape in shapes.items():
            _require(context.set_input_shape(name, shape), "set_input_shape")

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._context.get_tensor_shape(name))

    def bind(self, arrays: dict[str, Buffer]) -> None:
        for name, array in arrays.items():
            _require(self._context.set_tensor_address(name, array.address), "set_tensor_address")

    def enqueue(self, stream: Stream) -> None:
        _require(self._context.execute_async_v3(int(stream.handle)), "execute_async_v3")


class EngineSession:
    """One engine with its buffers, and a CUDA graph for each number of frames in a batch.

    `example` gives the shapes and types of one frame's inputs.
    """

    def __init__(
        self, engine: LoadedEngine, example: Tensors, outputs: Sequence[str], stream: Stream
    ) -> None:
        max_batch = engine.plan.max_batch
        contexts = [engine.context(engine.plan.shapes_for(n)) for n in range(1, max_batch + 1)]
        inputs = {name: Buffer((max_batch, *v.shape[1:]), v.dtype) for name, v in example.items()}
        self._inputs = inputs
        self._outputs = {name: Buffer(contexts[-1].shape(name), np.float32) for name in outputs}
        self._stream = stream

        def enqueue(context: _Context, count: int) -> None:
            for buffer in inputs.values():
                buffer.upload(count, stream)
            context.enqueue(stream)

        # The buffers hold black frames now, so a graph that ignores its input fails the self-test.
        for context in contexts:
            context.bind(inputs | self._outputs)
        self._launches = [
            stream.recorded(partial(enqueue, one, count)) for count, one in enumerate(contexts, 1)
        ]
        engine.keep_kernels()

    def run(self, frames: Sequence[Tensors], wanted: Sequence[Collection[str]]) -> list[Tensors]:
        """Runs one batch, and returns copies of the outputs that `wanted` names for each frame."""
        for slot, inputs in enumerate(frames):
            for name, buffer in self._inputs.items():
                buffer.host[slot] = inputs[name][0]
        self._launches[len(frames) - 1]()
        for slot, names in enumerate(wanted):
            for name in names:
                self._outputs[name].download(slot, self._stream)
        self._stream.wait()
        return [
            {name: self._outputs[name].host[slot : slot + 1].copy() for name in names}
            for slot, names in enumerate(wanted)
        ]


def _require(succeeded: bool, call: str) -> None:
    if not succeeded:
        raise PerceptionError(f"TensorRT's {call} failed; its own log gives the cause")
