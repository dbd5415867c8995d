"""The torch backend: mixed precision and a CUDA graph on a GPU, and plain FP32 elsewhere."""

import math
from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor, nn

from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.runner import Job, Runner, SessionCache
from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.inference.self_test import check_graph, reference_case
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import Tensors, size_of
from uq_perception.nets.network import best_device, load_network
from uq_perception.nets.precision import use_mixed_precision

WARM_UP_RUNS = 3
REMEDY = "upgrade torch, or choose another backend"


class Backend(Runner):
    """Runs the model's torch modules, or `network` in their place, one frame at a time."""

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
        self._sessions: SessionCache[_Session] = SessionCache(cameras)
        self.gpu = torch.cuda.get_device_name() if self._device.type == "cuda" else None
        if self.gpu:
            self.precision = precision
            if precision == "mixed":
                use_mixed_precision(self._network)
            inputs, expected = reference_case(model, min(model.manifest.input_sizes, key=math.prod))
            outputs = self._eager(self._depth_net(inputs))
            check_graph(outputs, expected, f"torch in {precision}", REMEDY, model.manifest)

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        return [self._run(job) for job in jobs]

    def _run(self, job: Job) -> Tensors:
        inputs = self._depth_net(job.inputs)
        if self.gpu:
            session = self._sessions.get(size_of(inputs), self._tested_session)
            outputs = session.run(inputs, job.outputs)
        else:
            outputs = self._eager(inputs)
        job.watch.lap("engine")
        return outputs

    @torch.no_grad()
    def _eager(self, inputs: Tensors) -> Tensors:
        outputs = self._network(*(torch.tensor(v, device=self._device) for v in inputs.values()))
        return {
            name: values.cpu().numpy() for name, values in zip(self._outputs, outputs, strict=True)
        }

    def _tested_session(self, size: Size) -> "_Session":
        inputs, expected = reference_case(self._model, size)
        inputs = self._depth_net(inputs)
        session = _Session(self._network, self._outputs, self._device, inputs)
        outputs = session.run(inputs, self._outputs)
        check_graph(outputs, expected, "torch's CUDA graph", REMEDY, self._model.manifest)
        return session


def _pinned(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, pin_memory=like.is_cuda)


def captured(work: Callable[[], None], stream: torch.cuda.Stream) -> Callable[[], None]:
    """Captures `work` as a CUDA graph, and returns its replay. What it allocates stays in place."""
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):  # cuDNN and cuBLAS allocate on their first calls
            work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        work()
    return graph.replay


class _Session:
    """The network's CUDA graph at one input size, with every buffer allocated once."""

    @torch.no_grad()
    def __init__(
        self, network: nn.Module, names: list[str], device: torch.device, example: Tensors
    ) -> None:
        inputs = {n: torch.zeros_like(torch.tensor(v), device=device) for n, v in example.items()}
        outputs: dict[str, Tensor] = {}

        def work() -> None:
            outputs.update(zip(names, network(*inputs.values()), strict=True))

        self._stream = torch.cuda.Stream(device)
        self._stream.wait_stream(torch.cuda.current_stream(device))
        self._replay = captured(work, self._stream)
        self._inputs = inputs
        self._outputs = outputs
        self._host = {name: _pinned(values) for name, values in (inputs | outputs).items()}

    def run(self, inputs: Tensors, names: Collection[str]) -> Tensors:
        """Runs one frame, and returns copies of the named outputs."""
        with torch.cuda.stream(self._stream):
            for name, values in inputs.items():
                self._host[name].numpy()[...] = values
                self._inputs[name].copy_(self._host[name], non_blocking=True)
            self._replay()
            for name in names:
                self._host[name].copy_(self._outputs[name], non_blocking=True)
        self._stream.synchronize()
        return {name: self._host[name].numpy().copy() for name in names}
