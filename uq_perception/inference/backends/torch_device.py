"""The torch backend: mixed precision and a CUDA graph on a GPU, and plain FP32 elsewhere."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.runner import Job, Runner, Sessions
from uq_perception.inference.backends.torch_maps import MODULES
from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.inference.maps import ALL_MAPS, SOME_CONSTANTS, SUMMARY, Request, finish, summary
from uq_perception.inference.self_test import check_graph, check_maps, reference_case
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import OUTPUTS, Tensors, size_of
from uq_perception.nets.network import best_device, load_network
from uq_perception.nets.precision import use_mixed_precision
from uq_perception.system.stopwatch import Stopwatch

WARM_UP_RUNS = 3
REMEDY = "upgrade torch, or choose another backend"


class Backend(Runner):
    name = "torch"

    def __init__(
        self,
        model: ModelFolder,
        precision: str = "mixed",
        cameras: int = 1,
        network: nn.Module | None = None,
    ) -> None:
        self._model = model
        self._outputs = model.manifest.outputs
        self._device = best_device()
        self._network = (network or load_network(model)).to(self._device)
        self._depth_net = DepthNetFirst(model)
        self._sessions: Sessions[_Session] = Sessions(cameras)
        self.gpu = torch.cuda.get_device_name() if self._device.type == "cuda" else None
        if self.gpu:
            self.precision = precision
            if precision == "mixed":
                use_mixed_precision(self._network)
            inputs, expected = reference_case(model, min(model.manifest.input_sizes, key=math.prod))
            found, subject = self._eager(self._depth_net(inputs)), f"torch in {precision}"
            check_graph(found, expected, subject, REMEDY, model.manifest)

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        return [self._run(*job) for job in jobs]

    def _run(self, inputs: Tensors, request: Request, watch: Stopwatch) -> Tensors:
        inputs = self._depth_net(inputs)
        if not self.gpu:
            tensors = self._eager(inputs)
            watch.lap("engine")
            return finish(tensors, request)
        sizes = size_of(inputs), request.size
        return self._sessions.get(sizes, lambda: self._tested(*sizes))(inputs, request, watch)

    @torch.no_grad()
    def _eager(self, inputs: Tensors) -> Tensors:
        outputs = self._network(*(torch.tensor(v, device=self._device) for v in inputs.values()))
        return {
            name: values.cpu().numpy() for name, values in zip(self._outputs, outputs, strict=True)
        }

    def _tested(self, size: Size, output_size: Size) -> "_Session":
        inputs, expected = reference_case(self._model, size)
        inputs = self._depth_net(inputs)
        session = _Session(self._network, self._outputs, self._device, inputs, output_size)
        session(inputs, Request(frozenset(), output_size, SOME_CONSTANTS), Stopwatch())
        tensors, subject = session.tensors(), "torch's CUDA graph"
        check_graph(tensors, expected, subject, REMEDY, self._model.manifest)
        check_maps(lambda r: session(inputs, r, Stopwatch()), tensors, output_size, subject)
        return session


def _pinned(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, pin_memory=like.is_cuda)


def captured(work: Callable[[], None], stream: torch.cuda.Stream) -> Callable[[], None]:
    """Replays `work` on the current stream. What `work` allocates keeps its address."""
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):  # cuDNN and cuBLAS allocate on their first calls
            work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        work()
    return graph.replay


class _Session:
    """One input size and one output size, with every buffer allocated once."""

    @torch.no_grad()
    def __init__(
        self,
        network: nn.Module,
        outputs: list[str],
        device: torch.device,
        like: Tensors,
        size: Size,
    ) -> None:
        arrays = like | {"constants": np.array([SOME_CONSTANTS], np.float32)}
        self._inputs = {
            n: torch.zeros_like(torch.tensor(v), device=device) for n, v in arrays.items()
        }
        # Kept, as the graph reads these addresses for as long as it is replayed.
        self._ruler = [torch.zeros(side, device=device) for side in size[::-1]]
        self._coarse: dict[str, Tensor] = {}
        self._maps: dict[str, Tensor] = {}
        inputs, ruler, coarse, maps = self._inputs, self._ruler, self._coarse, self._maps

        def work() -> None:
            coarse.update(zip(outputs, network(*(inputs[name] for name in like)), strict=True))
            for group, module in MODULES.items():
                made = module(*((coarse | inputs)[name] for name in group.sources), *ruler)
                maps.update(zip(group.maps, made, strict=True))

        self._stream = torch.cuda.Stream(device)
        self._stream.wait_stream(torch.cuda.current_stream(device))
        self._replay = captured(work, self._stream)
        self._host = {name: _pinned(values) for name, values in (inputs | maps).items()}
        self._host_coarse = {name: _pinned(values) for name, values in coarse.items()}

    def __call__(self, inputs: Tensors, request: Request, watch: Stopwatch) -> Tensors:
        names = request.names & {*ALL_MAPS}
        others = request.names - names
        with torch.cuda.stream(self._stream):
            for name, values in {**inputs, "constants": request.constants}.items():
                self._host[name].numpy()[...] = values
                self._inputs[name].copy_(self._host[name], non_blocking=True)
            self._replay()
            for name in names:
                self._host[name].copy_(self._maps[name], non_blocking=True)
            for name in {*OUTPUTS, *others}:
                self._host_coarse[name].copy_(self._coarse[name], non_blocking=True)
        self._stream.synchronize()
        watch.lap("engine")
        coarse = {name: values.numpy() for name, values in self._host_coarse.items()}
        found = {name: self._host[name].numpy().copy() for name in names}
        return found | {name: coarse[name].copy() for name in others} | {SUMMARY: summary(coarse)}

    def tensors(self) -> Tensors:
        """Returns the graph's own outputs for the last frame."""
        return {name: values.cpu().numpy().copy() for name, values in self._coarse.items()}
