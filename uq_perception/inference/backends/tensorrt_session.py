"""Running TensorRT engines: buffers allocated once, one stream, one CUDA graph launch a frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.cuda import Buffer, Stream
from uq_perception.inference.backends.tensorrt_build import Shapes
from uq_perception.inference.maps import FLOAT_MAPS, MASKS, SUMMARY, Constants, Request
from uq_perception.model.graph import OUTPUTS, Tensors
from uq_perception.system.stopwatch import Stopwatch


class _Context:
    def __init__(self, engine: Any, shapes: Shapes) -> None:
        self._engine = engine  # must outlive the context
        self._context = engine.create_execution_context()
        if self._context is None:
            raise PerceptionError("TensorRT cannot create a context; is the GPU out of memory?")
        for name, shape in shapes.items():
            _require(self._context.set_input_shape(name, shape), "set_input_shape")

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._context.get_tensor_shape(name))

    def bind(self, buffers: dict[str, Buffer]) -> None:
        for name, buffer in buffers.items():
            _require(self._context.set_tensor_address(name, buffer.address), "set_tensor_address")

    def enqueue(self, stream: Stream) -> None:
        _require(self._context.execute_async_v3(int(stream.handle)), "execute_async_v3")


class NetworkStage:
    """The network at one input size. Its outputs stay on the device."""

    def __init__(
        self, engine: Any, shapes: Shapes, like: Tensors, outputs: Sequence[str], stream: Stream
    ) -> None:
        self._context, self._stream = _Context(engine, shapes), stream
        self.inputs = {name: Buffer(values.shape, values.dtype) for name, values in like.items()}
        self.outputs = {name: Buffer(self._context.shape(name), np.float32) for name in outputs}
        self._context.bind(self.inputs | self.outputs)

    def fill(self, inputs: Tensors) -> None:
        for name, buffer in self.inputs.items():
            buffer.host[...] = inputs[name]

    def enqueue(self) -> None:
        for buffer in self.inputs.values():
            buffer.upload(self._stream)
        self._context.enqueue(self._stream)

    def run(self, inputs: Tensors) -> Tensors:
        self.fill(inputs)
        self.enqueue()
        _fetch(self.outputs, self._stream)
        return {name: buffer.host.copy() for name, buffer in self.outputs.items()}


class Session:
    """The network and the maps engine behind it, for one output size."""

    def __init__(
        self, network: NetworkStage, engine: Any, shapes: Shapes, size: Size, stream: Stream
    ) -> None:
        self._network, self._context, self._stream = network, _Context(engine, shapes), stream
        self._constants = Buffer((len(Constants._fields),), np.float32)
        self._ruler = {name: Buffer(shapes[name], np.float32) for name in ("rows", "columns")}
        self._maps = {SUMMARY: Buffer(self._context.shape(SUMMARY), np.float32)}
        self._maps |= {name: Buffer(size[::-1], np.float32) for name in FLOAT_MAPS}
        self._maps |= {name: Buffer(size[::-1], np.bool_) for name in MASKS}
        coarse = {f"coarse_{name}": network.outputs[name] for name in OUTPUTS}
        self._context.bind(coarse | {"constants": self._constants} | self._ruler | self._maps)

        # TensorRT finishes its set-up in the first run, which therefore cannot be captured. It
        # runs on a black frame, so that a graph which ignores its input fails the self-test.
        network.inputs["image"].host[...] = 0
        self._enqueue()
        stream.wait()
        self._graph = stream.capture(self._enqueue)

    def _enqueue(self) -> None:
        self._network.enqueue()
        self._constants.upload(self._stream)
        self._context.enqueue(self._stream)

    def __call__(self, inputs: Tensors, request: Request, watch: Stopwatch) -> Tensors:
        self._network.fill(inputs)
        self._constants.host[...] = request.constants
        if self._graph:
            self._graph.launch(self._stream)
        else:
            self._enqueue()
        buffers = self._network.outputs | self._maps
        wanted = {name: buffers[name] for name in (*request.names, SUMMARY)}
        _fetch(wanted, self._stream)
        watch.lap("engine")
        return {name: buffer.host.copy() for name, buffer in wanted.items()}


def _fetch(buffers: dict[str, Buffer], stream: Stream) -> None:
    for buffer in buffers.values():
        buffer.download(stream)
    stream.wait()


def _require(succeeded: bool, call: str) -> None:
    if not succeeded:
        raise PerceptionError(f"TensorRT's {call} failed; its own log gives the cause")
