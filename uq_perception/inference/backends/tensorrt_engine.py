"""The TensorRT backend: which engines to run, where they come from, and their self-test."""

import logging
from pathlib import Path
from typing import Any

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.cuda import Stream, gpu_name
from uq_perception.inference.backends.runner import Runner, Sessions
from uq_perception.inference.backends.tensorrt_build import (
    Plan,
    Planner,
    build_engine,
    import_tensorrt,
    trt_logger,
)
from uq_perception.inference.backends.tensorrt_session import NetworkStage, Session
from uq_perception.inference.maps import Request
from uq_perception.inference.self_test import check_graph, check_maps, reference_case
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import Tensors, size_of
from uq_perception.system.file_cache import build_lock, cache_folder, is_intact
from uq_perception.system.stopwatch import Stopwatch

REMEDY = (
    "upgrade TensorRT (10.3 miscompiles some FP16 transformers), or set UQ_PRECISION=fp32 "
    "for a slower engine"
)

log = logging.getLogger(__name__)


class Backend(Runner):
    """Stored engines are tested at once. Others are built and tested on their first frame."""

    name = "tensorrt"

    def __init__(self, model: ModelFolder) -> None:
        self.gpu, trt = gpu_name(), import_tensorrt()
        self._subject = f"TensorRT {trt.__version__} on {self.gpu}"
        self._runtime, self._stream = trt.Runtime(trt_logger()), Stream()
        self._model, self._planner = model, Planner(model)
        self._stages: Sessions[NetworkStage] = Sessions()
        self._sessions: Sessions[Session] = Sessions()
        for size in model.manifest.input_sizes:
            if (engine := self._stored(self._planner.network(size))) is not None:
                self._stage(size, engine)

    def __call__(self, inputs: Tensors, request: Request, watch: Stopwatch) -> Tensors:
        sizes = size_of(inputs), request.size
        return self._sessions.get(sizes, lambda: self._session(*sizes))(inputs, request, watch)

    def _stage(self, size: Size, stored: Any = None) -> NetworkStage:
        def tested() -> NetworkStage:
            plan, (inputs, expected) = (
                self._planner.network(size),
                reference_case(self._model, size),
            )
            engine = self._engine(plan) if stored is None else stored
            stage = NetworkStage(
                engine, plan.shapes, inputs, self._model.manifest.outputs, self._stream
            )
            check_graph(stage.run(inputs), expected, f"the engine of {self._subject}", REMEDY)
            return stage

        return self._stages.get(size, tested)

    def _session(self, size: Size, output_size: Size) -> Session:
        stage, (inputs, _) = self._stage(size), reference_case(self._model, size)
        tensors = stage.run(inputs)
        plan = self._planner.maps({name: v.shape for name, v in tensors.items()}, output_size)
        session = Session(stage, self._engine(plan), plan.shapes, output_size, self._stream)
        check_maps(lambda r: session(inputs, r, Stopwatch()), tensors, output_size, self._subject)
        return session

    def _engine(self, plan: Plan) -> Any:
        if (engine := self._stored(plan)) is not None:
            return engine
        path, self.building = _cached(plan), f"a TensorRT engine for {plan.purpose}"
        try:
            with build_lock(path):
                if (engine := self._load(path)) is None:  # another node may just have built it
                    build_engine(plan, path)
                    engine = self._load(path)
        finally:
            self.building = ""
        if engine is None:
            raise PerceptionError(f"{self._subject} cannot load the engine that it built")
        return engine

    def _stored(self, plan: Plan) -> Any:
        for path in filter(Path.is_file, (self._model.path / plan.name, _cached(plan))):
            if (engine := self._load(path)) is not None:
                return engine
            log.warning("%s is stale or damaged, and is not used", path)
        return None

    def _load(self, path: Path) -> Any:
        return self._runtime.deserialize_cuda_engine(path.read_bytes()) if is_intact(path) else None


def _cached(plan: Plan) -> Path:
    return cache_folder() / "engines" / plan.name
