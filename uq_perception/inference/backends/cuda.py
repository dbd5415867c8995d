"""The few CUDA runtime calls that TensorRT needs, through NVIDIA's bindings.

The runtime API uses the device's primary context from every thread, so callers need no context
of their own.
"""

import ctypes
import logging
import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import DTypeLike

from uq_perception.errors import PerceptionError
from uq_perception.inference.backends.fallback import UnavailableError

log = logging.getLogger(__name__)


def call(name: str, *arguments: object) -> Any:
    """Calls a function of the runtime, and returns its result or raises."""
    status, *results = getattr(cudart, name)(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise PerceptionError(f"{name} failed with {status.name}")
    return results[0] if results else None


def gpu_properties() -> Any:
    try:
        return call("cudaGetDeviceProperties", 0)
    except (PerceptionError, RuntimeError) as error:  # the bindings raise when a library is absent
        raise UnavailableError(f"there is no usable NVIDIA GPU: {error}") from error


def gpu_name() -> str:
    device = gpu_properties()
    # Every Orin has one name, and its power mode switches SMs off, so the memory tells them apart.
    parts = f"{device.multiProcessorCount} SMs {round(device.totalGlobalMem / 2**30)} GiB"
    return f"{device.name.decode()} sm{device.major}{device.minor} {parts}"


class CudaGraph:
    """An executable CUDA graph: work that was captured once, and that one call launches."""

    def __init__(self, captured: Any, source: object) -> None:
        self._source = source  # holds the contexts and the memory that the work uses
        self._handle = call("cudaGraphInstantiate", captured, 0)
        weakref.finalize(self, cudart.cudaGraphExecDestroy, self._handle)

    def launch(self, stream: "Stream") -> None:
        call("cudaGraphLaunch", self._handle, stream.handle)


class Stream:
    """A CUDA stream."""

    def __init__(self) -> None:
        # Non-blocking, or other users of the default stream would break a capture.
        self.handle = call("cudaStreamCreateWithFlags", cudart.cudaStreamNonBlocking)
        weakref.finalize(self, cudart.cudaStreamDestroy, self.handle)

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)

    def recorded(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Returns a call that enqueues the same work, in one launch where that can be done."""
        enqueue()  # TensorRT finishes its set-up in the first run, which cannot be captured
        self.wait()
        graph = self._capture(enqueue)
        return partial(graph.launch, self) if graph else enqueue

    def _capture(self, enqueue: Callable[[], None]) -> CudaGraph | None:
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
            return CudaGraph(captured, enqueue)
        finally:
            call("cudaGraphDestroy", captured)


class DeviceArray:
    """Device memory, which is freed with this object."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        self.address = call("cudaMalloc", self.size_bytes)
        weakref.finalize(self, cudart.cudaFree, self.address)


class Buffer(DeviceArray):
    """Device memory, and `host`, a pinned array of the same shape that starts as zeros.

    A slot is one index along the first axis. A copy is complete once its stream was waited for.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        super().__init__(shape, dtype)
        self._slot_bytes = self.size_bytes // shape[0]
        self._pinned = call("cudaMallocHost", self.size_bytes)
        block = (ctypes.c_byte * self.size_bytes).from_address(self._pinned)
        weakref.finalize(block, cudart.cudaFreeHost, self._pinned)  # once no view of it is left
        self.host = np.frombuffer(memoryview(block), dtype).reshape(shape)
        self.host[...] = 0

    def upload(self, slots: int, stream: Stream) -> None:
        """Starts to copy the first `slots` slots to the device."""
        kind = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        size_bytes = slots * self._slot_bytes
        call("cudaMemcpyAsync", self.address, self._pinned, size_bytes, kind, stream.handle)

    def download(self, slot: int, stream: Stream) -> None:
        """Starts to copy one slot to the host."""
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        target = self._pinned + slot * self._slot_bytes
        source = self.address + slot * self._slot_bytes
        call("cudaMemcpyAsync", target, source, self._slot_bytes, kind, stream.handle)
