"""The few CUDA runtime calls that TensorRT needs, through NVIDIA's bindings.

The runtime API uses the device's primary context from every thread, so callers need no context
of their own.
"""

import ctypes
import logging
import math
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import DTypeLike

from uq_perception.errors import PerceptionError
from uq_perception.inference.backends.fallback import UnavailableError

MAX_PINNED_BYTES = 512 * 2**20

log = logging.getLogger(__name__)


def call(name: str, *arguments: object) -> Any:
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
    # Every Orin has one name, though an engine suits only the one that it was built on.
    return f"{device.name.decode()} sm{device.major}{device.minor} {device.multiProcessorCount} SMs"


class Graph:
    """Work that was captured once, and that one call launches whole."""

    def __init__(self, captured: Any, source: object) -> None:
        self._source = source  # holds the contexts and the memory that the work uses
        self._handle = call("cudaGraphInstantiate", captured, 0)
        weakref.finalize(self, cudart.cudaGraphExecDestroy, self._handle)

    def launch(self, stream: "Stream") -> None:
        call("cudaGraphLaunch", self._handle, stream.handle)


class Stream:
    def __init__(self) -> None:
        # Non-blocking, or other users of the default stream would break a capture.
        self.handle = call("cudaStreamCreateWithFlags", cudart.cudaStreamNonBlocking)
        weakref.finalize(self, cudart.cudaStreamDestroy, self.handle)
        self.in_use: list[object] = []  # by work that is queued, even if its caller has failed

    def wait(self) -> None:
        call("cudaStreamSynchronize", self.handle)
        self.in_use.clear()

    def recorded(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Returns a call that enqueues the same work, in one launch where that can be done."""
        enqueue()  # TensorRT finishes its set-up in the first run, which cannot be captured
        self.wait()
        graph = self._capture(enqueue)
        return partial(graph.launch, self) if graph else enqueue

    def _capture(self, enqueue: Callable[[], None]) -> Graph | None:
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
            return Graph(captured, enqueue)
        finally:
            call("cudaGraphDestroy", captured)


def _copy(to: int, source: int, size: int, way: str, stream: Stream) -> None:
    kind = getattr(cudart.cudaMemcpyKind, f"cudaMemcpy{way}")
    call("cudaMemcpyAsync", to, source, size, kind, stream.handle)


class DeviceArray:
    """Device memory. A slot is one index along its first axis."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.size = math.prod(shape) * self.dtype.itemsize  # in bytes
        self.slot_size = self.size // shape[0]
        self.address = call("cudaMalloc", self.size)
        weakref.finalize(self, cudart.cudaFree, self.address)

    def copy_from(self, source: "DeviceArray", slot: int, stream: Stream) -> None:
        start = source.address + slot * source.slot_size
        _copy(self.address, start, source.slot_size, "DeviceToDevice", stream)


class _Pinned:
    """Host memory that the GPU reads and writes directly."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.address = call("cudaMallocHost", size)
        weakref.finalize(self, cudart.cudaFreeHost, self.address)

    def lend(self, give_back: Callable[["_Pinned"], object]) -> np.ndarray:
        """Returns it as uint8, and calls `give_back` once no view of that array is left."""
        block = (ctypes.c_byte * self.size).from_address(self.address)
        weakref.finalize(block, give_back, self)
        return np.frombuffer(memoryview(block), np.uint8)


class Buffer(DeviceArray):
    """Device memory, and a pinned host array of zeros of the same shape."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        super().__init__(shape, dtype)
        self.host = _Pinned(self.size).lend(id).view(dtype).reshape(shape)
        self.host[...] = 0

    def upload(self, slots: int, stream: Stream) -> None:
        _copy(self.address, self.host.ctypes.data, slots * self.slot_size, "HostToDevice", stream)


class Downloads:
    """Copies from the device straight into the arrays that callers keep.

    They are pinned, and used again once they are dropped. A caller that keeps too many gets
    ordinary memory, which is slower to fill.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._free: dict[int, list[_Pinned]] = defaultdict(list)
        self._all = weakref.WeakSet[_Pinned]()

    def start(self, source: DeviceArray, slot: int | None = None) -> np.ndarray:
        """Returns all of `source` or one slot, filled once the stream has been waited for."""
        shape, size = source.shape, source.size
        if slot is not None:
            shape, size = (1, *shape[1:]), source.slot_size
        host = self._take(size)
        start = source.address + (slot or 0) * size
        _copy(host.ctypes.data, start, size, "DeviceToHost", self._stream)
        self._stream.in_use.append(host)
        return host.view(source.dtype).reshape(shape)

    def _take(self, size: int) -> np.ndarray:
        if not (free := self._free[size]):
            if size + sum(block.size for block in self._all) > MAX_PINNED_BYTES:
                for others in self._free.values():
                    others.clear()
                return np.empty(size, np.uint8)
            free.append(block := _Pinned(size))
            self._all.add(block)
        return free.pop().lend(free.append)
