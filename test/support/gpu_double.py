"""Doubles of the CUDA runtime and of TensorRT's, specced from NVIDIA's real bindings.

ONNX Runtime stands in for an engine, and host memory for the device. Work is queued, and happens
only when the stream is waited for. The builder is the real one. None of this is a GPU run.
"""

import ctypes
import inspect
import math
import threading
from functools import lru_cache
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnxruntime
import tensorrt_rtx as trt
from cuda.bindings import runtime as cudart

from uq_perception.inference.backends import tensorrt_store
from uq_perception.system.file_cache import with_receipt

Status = cudart.cudaError_t
Direction = cudart.cudaMemcpyKind
DTYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}
SCRATCH_BYTES = 64
_session = lru_cache(8)(onnxruntime.InferenceSession)
_BUILT = {}  # engines by name: the builder takes a second each, and many tests want the same ones


def _holds(pool, start, size):
    return any(at <= start <= at + len(block) - size for at, block in list(pool.items()))


class Device:
    """A GPU with TensorRT on it. Tests set its public attributes to make it misbehave."""

    def __init__(self, monkeypatch):
        self.major = 8  # of its compute capability
        self.capturable = True
        self.loadable = lambda data: True
        self.corrupt = lambda name, values: values  # what a miscompiled engine does
        self.running = None  # the plan whose outputs `corrupt` is given
        self.memory = {}
        self.pinned = {}
        self.downloaded_bytes = 0
        self.kernel_caches_read = 0
        self.built = []  # the engines' names
        self._queue = []
        self._recording = None
        self._graphs = []
        self._build = tensorrt_store.build_engine
        monkeypatch.setattr(tensorrt_store, "build_engine", self._build_once)
        for name in (name for name in dir(self) if name.startswith("cuda")):
            monkeypatch.setattr(cudart, name, self._specced(name))
        runtime = mock.Mock(spec=trt.Runtime)
        runtime.deserialize_cuda_engine.side_effect = self._engine
        monkeypatch.setattr(trt, "Runtime", lambda logger: runtime)

    def _specced(self, name):
        signature = inspect.signature(getattr(cudart, name))

        def call(*arguments):
            signature.bind(*arguments)
            result = getattr(self, name)(*arguments)
            return (result, None) if isinstance(result, Status) else (Status.cudaSuccess, result)

        return call

    def _build_once(self, plan, path):
        self.built.append(plan.name)
        if plan.name not in _BUILT:
            self._build(plan, path)
            _BUILT[plan.name] = plan, path.read_bytes() + plan.name.encode()
        with with_receipt(path) as scratch:
            scratch.write_bytes(_BUILT[plan.name][1])

    def _submit(self, work):
        (self._queue if self._recording is None else self._recording).append(work)

    def _allocate(self, pool, size):
        assert self._recording is None or self._recorder is not threading.current_thread()
        block = ctypes.create_string_buffer(b"?" * size, size)
        pool[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def cudaGetDeviceProperties(self, device):
        return SimpleNamespace(
            name=b"double", major=self.major, minor=7, multiProcessorCount=16, totalGlobalMem=2**33
        )

    def cudaMalloc(self, size):
        return self._allocate(self.memory, size)

    def cudaMallocHost(self, size):
        return self._allocate(self.pinned, size)

    def cudaFree(self, address):
        del self.memory[address]

    def cudaFreeHost(self, address):
        del self.pinned[address]

    def cudaMemcpyAsync(self, to, source, size, kind, stream):
        if kind == Direction.cudaMemcpyDeviceToHost:
            assert _holds(self.memory, source, size)
            assert _holds(self.pinned, to, size)
            self.downloaded_bytes += size
        else:
            assert kind == Direction.cudaMemcpyHostToDevice
            assert _holds(self.pinned, source, size)
            assert _holds(self.memory, to, size)
        self._submit(lambda: ctypes.memmove(to, source, size))

    def cudaStreamCreateWithFlags(self, flags):
        return cudart.cudaStream_t(7)

    def cudaStreamSynchronize(self, stream):
        assert self._recording is None
        while self._queue:
            self._queue.pop(0)()

    def cudaStreamBeginCapture(self, stream, mode):
        self._recording = []
        self._recorder = threading.current_thread()

    def cudaStreamEndCapture(self, stream):
        self._graphs.append(self._recording)
        self._recording = None
        if not self.capturable:
            return Status.cudaErrorStreamCaptureInvalidated
        return cudart.cudaGraph_t(len(self._graphs))

    def cudaGraphInstantiate(self, graph, flags):
        return cudart.cudaGraphExec_t(int(graph))

    def cudaGraphLaunch(self, graph, stream):
        self._queue += self._graphs[int(graph) - 1]

    def cudaStreamDestroy(self, handle=None):
        pass

    cudaGraphDestroy = cudaGraphExecDestroy = cudaGetLastError = cudaStreamDestroy

    def _engine(self, data):
        if not self.loadable(data):
            return None
        plan = next(plan for plan, built in _BUILT.values() if built == data)
        graph = _session(plan.onnx.read_bytes())
        engine = mock.Mock(spec=trt.ICudaEngine, device_memory_size_v2=SCRATCH_BYTES)
        engine.create_runtime_config.side_effect = self._runtime_config
        engine.create_execution_context.side_effect = lambda _: self._context(plan, graph)
        return engine

    def _runtime_config(self):
        def read(blob):
            self.kernel_caches_read += blob == b"kernels"

        config = mock.Mock(spec_set=trt.IRuntimeConfig)
        cache = config.create_runtime_cache.return_value = mock.Mock(spec_set=trt.IRuntimeCache)
        cache.serialize.return_value = b"kernels"
        cache.deserialize.side_effect = read
        return config

    def _context(self, plan, graph):
        shapes = {end.name: end.shape for end in graph.get_inputs()}
        dtypes = {end.name: DTYPES[end.type] for end in graph.get_inputs()}
        outputs = [end.name for end in graph.get_outputs()]
        addresses = {}
        runs = []
        assert plan.shapes.keys() == {n for n, s in shapes.items() if str in map(type, s)}
        output_shapes = {}

        def shape_of(name):
            if not output_shapes:
                found = graph.run(outputs, {n: np.zeros(shapes[n], dtypes[n]) for n in shapes})
                output_shapes.update(zip(outputs, map(np.shape, found), strict=True))
            return trt.Dims(output_shapes[name])

        def view(name, dtype, shape):
            block = self.memory[addresses[name]]  # so no address is offset, and misaligned
            return np.frombuffer(block, dtype, math.prod(shape)).reshape(shape)

        def run():
            assert len(self.memory[context.set_device_memory.call_args.args[0]]) == SCRATCH_BYTES
            results = graph.run(outputs, {n: view(n, dtypes[n], shapes[n]) for n in shapes})
            self.running = plan
            for name, values in zip(outputs, results, strict=True):
                view(name, values.dtype, values.shape)[...] = self.corrupt(name, values)

        def execute(stream_handle):
            assert type(stream_handle) is int
            assert runs or self._recording is None, "the first run cannot be captured"
            runs.append(self._submit(run))
            return addresses.keys() == {*shapes, *outputs}

        context = mock.Mock(spec=trt.IExecutionContext)
        context.set_input_shape.side_effect = lambda name, shape: not shapes.update({name: shape})
        context.get_tensor_shape.side_effect = shape_of
        context.set_tensor_address.side_effect = lambda name, at: not addresses.update({name: at})
        context.execute_async_v3.side_effect = execute
        return context
