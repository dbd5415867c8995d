"""Running TensorRT engines: buffers allocated once, one stream, and CUDA graphs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.cuda import Buffer, DeviceArray, Downloads, Stream
from uq_perception.inference.backends.tensorrt_build import Plan, Shapes, import_tensorrt
from uq_perception.inference.maps import MASKS, SOME_CONSTANTS, Constants, MapGroup
from uq_perception.model.graph import Tensors
from uq_perception.system.file_cache import is_intact, with_receipt


class Engine:
    """A loaded engine. Its contexts share their scratch memory, as they all run on one stream."""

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
        context.set_device_memory(self._scratch.address, self._scratch.size)
        return _Context(context, shapes, self)

    def keep_kernels(self) -> None:
        """Stores what TensorRT-RTX has compiled, so that the next start need not."""
        if self._kernels is not None:
            with with_receipt(self._kernels_file) as scratch:
                scratch.write_bytes(self._kernels.serialize())


class _Context:
    def __init__(self, context: Any, shapes: Shapes, engine: Engine) -> None:
        self._context = context
        self._engine = engine  # must outlive the context
        for name, shape in shapes.items():
            _require(context.set_input_shape(name, shape), "set_input_shape")

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._context.get_tensor_shape(name))

    def bind(self, arrays: dict[str, DeviceArray]) -> None:
        for name, array in arrays.items():
            _require(self._context.set_tensor_address(name, array.address), "set_tensor_address")

    def enqueue(self, stream: Stream) -> None:
        _require(self._context.execute_async_v3(int(stream.handle)), "execute_async_v3")


class NetworkStage:
    """The network at one input size, for each number of frames. Its outputs stay on the device."""

    def __init__(
        self, engine: Engine, like: Tensors, outputs: Sequence[str], stream: Stream
    ) -> None:
        self._stream = stream
        most = self.max_batch = engine.plan.max_batch
        self._inputs = {n: Buffer((most, *v.shape[1:]), v.dtype) for n, v in like.items()}
        self._constants = Buffer((most, len(Constants._fields)), np.float32)
        contexts = [engine.context(engine.plan.shapes_for(n)) for n in range(1, most + 1)]
        self.outputs = {n: DeviceArray(contexts[-1].shape(n), np.float32) for n in outputs}
        self.sources = self.outputs | {"constants": self._constants}
        uploaded = [*self._inputs.values(), self._constants]

        def enqueue(context: _Context, count: int) -> None:
            for buffer in uploaded:
                buffer.upload(count, stream)
            context.enqueue(stream)

        # The buffers hold black frames now, so a graph that ignores its input fails the self-test.
        for context in contexts:
            context.bind(self._inputs | self.outputs)
        self._launches = [
            stream.recorded(partial(enqueue, one, count)) for count, one in enumerate(contexts, 1)
        ]
        engine.keep_kernels()

    def launch(self, frames: Sequence[Tensors], constants: Sequence[Constants]) -> None:
        for slot, (inputs, numbers) in enumerate(zip(frames, constants, strict=True)):
            self._constants.host[slot] = numbers
            for name, buffer in self._inputs.items():
                buffer.host[slot] = inputs[name][0]
        self._launches[len(frames) - 1]()

    def run(self, frames: Sequence[Tensors], downloads: Downloads) -> list[Tensors]:
        """Returns the graph's own outputs."""
        self.launch(frames, [SOME_CONSTANTS] * len(frames))
        found = [
            {name: downloads.start(array, slot) for name, array in self.outputs.items()}
            for slot in range(len(frames))
        ]
        self._stream.wait()
        return found


class MapsStage:
    """One group of full-size maps, made from any one frame of the network's last batch."""

    def __init__(
        self, engine: Engine, group: MapGroup, network: NetworkStage, size: Size, stream: Stream
    ) -> None:
        shapes = engine.plan.shapes
        context = engine.context(shapes)
        # Copies, since TensorRT wants addresses aligned as a frame's part of a batch is not.
        given = {
            n: DeviceArray((1, *network.sources[n].shape[1:]), np.float32) for n in group.sources
        }
        ruler = {name: DeviceArray(shapes[name], np.float32) for name in ("rows", "columns")}
        self.maps = {
            name: DeviceArray(size[::-1], np.bool_ if name in MASKS else np.float32)
            for name in group.maps
        }
        context.bind({f"in_{name}": array for name, array in given.items()} | ruler | self.maps)
        self._kept = network, ruler  # for as long as their addresses are read

        def enqueue(slot: int) -> None:
            for name, array in given.items():
                array.copy_from(network.sources[name], slot, stream)
            context.enqueue(stream)

        self.launches = [stream.recorded(partial(enqueue, n)) for n in range(network.max_batch)]
        engine.keep_kernels()


def _require(succeeded: bool, call: str) -> None:
    if not succeeded:
        raise PerceptionError(f"TensorRT's {call} failed; its own log gives the cause")
