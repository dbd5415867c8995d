"""The few CUDA runtime calls that TensorRT needs, through NVIDIA's bindings.

The runtime API uses the device's primary context from every thread, so callers need no context
of their own.
"""

import ctypes
import logging
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import DTypeLike

from uq_perception.errors import PerceptionError

log = logging.getLogger(__name__)


def call(name: str, *arguments: object) -> Any:
    status, *results = getattr(cudart, name)(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise PerceptionError(f"{name} failed with {status.name}")
    return results[0] if results else None


def gpu_name() -> str:
    try:
        device = call("cudaGetDeviceProperties", 0)
    except (PerceptionError, RuntimeError) as error:  # the bindings raise when a library is absent
        raise PerceptionError(f"there is no usable NVIDIA GPU: {error}") from error
    return f"{device.name.decode()} sm{device.major}{device.minor}"


class Graph:
    """Work that was captured once, and that one call launches whole."""

    def __init__(self, captured: Any) -> None:
        self._handle = call("cudaGraphInstantiate", captured, 0)
        weakref.finalize(self, cudart.cudaGraphExecDestroy, self._handle)

    def launch(self, stream: "Stream") -> None:
        call("cudaGraphLaunch", self._handle, stream.handle)


class Stream:
    def __init__(self) -> None:
        # Non-blocking, or other users of the default stream would break a capture.
        self.handle = call("cudaStreamCreateWithFlags", cudart.cudaStreamNonBlocking)
        weakref.finalize(self, cudart.cudaStreamDestroy, self.handle)

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)

    def capture(self, enqueue: Callable[[], None]) -> Graph | None:
        """Captures work as a CUDA graph, or gives None if its shapes depend on its data."""
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call("cudaStreamBeginCapture", self.handle, mode)
        try:
            try:
                enqueue()
            finally:
                captured = call("cudaStreamEndCapture", self.handle)
        except PerceptionError as error:
            cudart.cudaGetLastError()  # clears it
            log.warning("running without a CUDA graph, which is slower: %s", error)
            return None
        try:
            return Graph(captured)
        finally:
            call("cudaGraphDestroy", captured)


class Buffer:
    """Device memory, and a pinned host array of the same shape that lives as long as it does."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.address = call("cudaMalloc", size)
        weakref.finalize(self, cudart.cudaFree, self.address)
        pinned = call("cudaMallocHost", size)
        weakref.finalize(self, cudart.cudaFreeHost, pinned)
        memory = np.ctypeslib.as_array((ctypes.c_byte * size).from_address(pinned))
        self.host = memory.view(dtype).reshape(shape)

    def upload(self, stream: Stream) -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._copy(self.address, self.host.ctypes.data, kind, stream)

    def download(self, stream: Stream) -> None:
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        self._copy(self.host.ctypes.data, self.address, kind, stream)

    def _copy(self, to: int, source: int, kind: object, stream: Stream) -> None:
        call("cudaMemcpyAsync", to, source, self.host.nbytes, kind, stream.handle)
