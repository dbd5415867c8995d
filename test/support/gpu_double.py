"""Doubles of the CUDA runtime and of TensorRT's, specced from NVIDIA's real bindings.

ONNX Runtime stands in for an engine, and host memory for the device. Work is queued, and happens
only when the stream is waited for. The builder is the real one. None of this is a GPU run.
"""

import ctypes
import inspect
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnxruntime
import tensorrt_rtx as trt
from cuda.bindings import runtime as cudart

from uq_perception.inference.backends.tensorrt_build import MAPS_ONNX

Status, Direction = cudart.cudaError_t, cudart.cudaMemcpyKind
DTYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}


class Device:
    def __init__(self, onnx, monkeypatch):
        self.calls, self.downloaded_bytes = Counter(), 0
        self.memory, self.pinned = {}, {}
        self.capturable, self.loadable = True, lambda plan: True
        self.corrupt = lambda name, values: values  # what a miscompiled engine does
        self._queue, self._recording, self._graphs = [], None, []
        self._onnx = onnx
        for name in (name for name in dir(self) if name.startswith("cuda")):
            monkeypatch.setattr(cudart, name, self._specced(name))
        runtime = mock.Mock(spec=trt.Runtime)
        runtime.deserialize_cuda_engine.side_effect = self._engine
        monkeypatch.setattr(trt, "Runtime", lambda logger: runtime)

    def _specced(self, name):
        signature = inspect.signature(getattr(cudart, name))

        def call(*arguments):
            signature.bind(*arguments)
            self.calls[name] += 1
            result = getattr(self, name)(*arguments)
            return (result, None) if isinstance(result, Status) else (Status.cudaSuccess, result)

        return call

    def _submit(self, work):
        (self._queue if self._recording is None else self._recording).append(work)

    def _allocate(self, pool, size):
        assert self._recording is None
        block = ctypes.create_string_buffer(size)
        pool[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def cudaGetDeviceProperties(self, device):
        return SimpleNamespace(name=b"double", major=8, minor=7)

    def cudaMalloc(self, size):
        return self._allocate(self.memory, size)

    def cudaMallocHost(self, size):
        return self._allocate(self.pinned, size)

    def cudaFree(self, address):
        del self.memory[address]

    def cudaFreeHost(self, address):
        del self.pinned[address]

    def cudaMemcpyAsync(self, to, source, size, kind, stream):
        down = kind == Direction.cudaMemcpyDeviceToHost
        host, device = (to, source) if down else (source, to)
        assert len(self.pinned[host]) == len(self.memory[device]) == size
        self.downloaded_bytes += size * down
        self._submit(lambda: ctypes.memmove(to, source, size))

    def cudaStreamCreateWithFlags(self, flags):
        return cudart.cudaStream_t(7)

    def cudaStreamSynchronize(self, stream):
        assert self._recording is None
        while self._queue:
            self._queue.pop(0)()

    def cudaStreamBeginCapture(self, stream, mode):
        self._recording = []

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

    def _engine(self, plan):
        if not self.loadable(plan):
            return None
        graph = onnxruntime.InferenceSession(str(MAPS_ONNX if b"coarse_" in plan else self._onnx))
        engine = mock.Mock(spec=trt.ICudaEngine)
        engine.create_execution_context.side_effect = lambda: self._context(graph)
        return engine

    def _context(self, graph):
        shapes = {end.name: end.shape for end in graph.get_inputs()}
        dtypes = {end.name: DTYPES[end.type] for end in graph.get_inputs()}
        outputs, addresses, runs = [end.name for end in graph.get_outputs()], {}, []

        def shape_of(name):
            (values,) = graph.run([name], {n: np.zeros(shapes[n], dtypes[n]) for n in shapes})
            return trt.Dims(values.shape)

        def view(name, dtype, shape):
            return np.frombuffer(self.memory[addresses[name]], dtype).reshape(shape)

        def run():
            results = graph.run(outputs, {n: view(n, dtypes[n], shapes[n]) for n in shapes})
            for name, values in zip(outputs, results, strict=True):
                view(name, values.dtype, values.shape)[...] = self.corrupt(name, values)

        def execute(stream_handle):
            assert type(stream_handle) is int
            assert runs or self._recording is None, "the first run cannot be captured"
            runs.append(self._submit(run))
            self.calls["execute_async_v3"] += 1
            return addresses.keys() == {*shapes, *outputs}

        context = mock.Mock(spec=trt.IExecutionContext)
        context.set_input_shape.side_effect = lambda name, shape: not shapes.update({name: shape})
        context.get_tensor_shape.side_effect = shape_of
        context.set_tensor_address.side_effect = lambda name, at: not addresses.update({name: at})
        context.execute_async_v3.side_effect = execute
        return context
