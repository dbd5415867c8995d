"""The TensorRT backend: one self-tested engine for each input size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.cuda import Stream, gpu_name, gpu_properties
from uq_perception.inference.backends.fallback import UnavailableError
from uq_perception.inference.backends.runner import Job, Runner, SessionCache
from uq_perception.inference.backends.tensorrt_build import Planner, import_tensorrt
from uq_perception.inference.backends.tensorrt_session import EngineSession
from uq_perception.inference.backends.tensorrt_store import EngineStore
from uq_perception.inference.self_test import EngineError, check_graph, reference_case
from uq_perception.model import reference
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import Tensors, size_of

REMEDY = "upgrade TensorRT, or choose another backend"
# Major compute capabilities: Turing and older, Hopper, and Blackwell before the RTX cards.
NOT_FOR_RTX = (*range(8), 9, 10, 11)


@contextmanager
def _starting() -> Iterator[None]:
    """Makes any failure to set an engine up, as for lack of memory, lead to the next choice."""
    try:
        yield
    except (EngineError, UnavailableError):
        raise
    except (PerceptionError, MemoryError, OSError, RuntimeError) as error:
        raise EngineError(
            f"TensorRT cannot start: {str(error) or 'out of memory'}. If memory is short, close "
            "what else uses the GPU, or serve fewer cameras"
        ) from error


class Backend(Runner):
    """Runs the graph in TensorRT.

    Stored engines are tested at once. Others are built and tested on their first frame.
    """

    name = "tensorrt"

    @_starting()
    def __init__(
        self, model: ModelFolder, precision: str = "mixed", cameras: int = 1, max_batch: int = 1
    ) -> None:
        self.gpu = gpu_name()
        if import_tensorrt().__name__ == "tensorrt_rtx" and gpu_properties().major in NOT_FOR_RTX:
            # It would build for a minute or more, and only then refuse to load its own engine.
            raise EngineError(f"TensorRT-RTX cannot run on {self.gpu}: install NVIDIA's tensorrt")
        self.precision = precision
        self.max_batch = max_batch
        self._model = model
        self._planner = Planner(model, precision, max_batch)
        self._store = EngineStore(model.path)
        self._stream = Stream()
        self._sessions: SessionCache[EngineSession] = SessionCache(cameras)
        self._prepared: set[Size] = set()
        for size in model.manifest.input_sizes:
            if self._store.files(self._planner.plan(size)):
                self._sessions.get(size, self._tested_session)
                self._prepared.add(size)

    @_starting()
    def prepare(self, size: Size) -> None:
        if size not in self._prepared:
            # Only loading shows whether a stored engine has to be built again.
            self._store.load(self._planner.plan(size))
            self._prepared.add(size)

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        session = self._sessions.get(size_of(jobs[0].inputs), self._tested_session)
        outputs = session.run([job.inputs for job in jobs], [job.outputs for job in jobs])
        for job in jobs:
            job.watch.lap("engine")
        return outputs

    @_starting()
    def _tested_session(self, size: Size) -> EngineSession:
        """Tests every size of batch, with unlike neighbours, so that a mix-up of frames shows."""
        manifest = self._model.manifest
        plan = self._planner.plan(size)
        inputs, expected = reference_case(self._model, size)
        session = EngineSession(self._store.load(plan), inputs, manifest.outputs, self._stream)
        engine = f"the {self.precision} engine of TensorRT {import_tensorrt().__version__}"

        def run(frames: list[Tensors]) -> list[Tensors]:
            return session.run(frames, [manifest.outputs] * len(frames))

        with self._store.remembering_failure(plan):
            check_graph(run([inputs])[0], expected, engine, REMEDY, manifest)
            if self.max_batch == 1:
                return session
            mirrored = inputs | {"image": inputs["image"][:, :, ::-1]}
            frames = [inputs, mirrored] * self.max_batch
            alone = [expected, reference.thumbnails(run([mirrored])[0])]
            for count in range(2, self.max_batch + 1):
                subject = f"{engine}, on a batch of {count},"
                for slot, outputs in enumerate(run(frames[:count])):
                    check_graph(outputs, alone[slot % 2], subject, REMEDY, manifest)
        return session
