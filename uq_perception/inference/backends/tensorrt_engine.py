"""The TensorRT backend: which engines a frame needs, and their self-test."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from weakref import WeakValueDictionary

from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.cuda import Downloads, Stream, gpu_name, gpu_properties
from uq_perception.inference.backends.runner import Job, Runner, Sessions
from uq_perception.inference.backends.tensorrt_build import Plan, Planner, Shapes, import_tensorrt
from uq_perception.inference.backends.tensorrt_session import MapsStage, NetworkStage
from uq_perception.inference.backends.tensorrt_store import EngineStore
from uq_perception.inference.maps import ALL_MAPS, MAP_GROUPS, SUMMARY, Request, summary
from uq_perception.inference.self_test import EngineError, check_graph, check_maps, reference_case
from uq_perception.model import reference
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import OUTPUTS, Tensors, size_of
from uq_perception.system.stopwatch import Stopwatch

REMEDY = "upgrade TensorRT, or choose another backend"
NOT_FOR_RTX = range(9, 12)  # major compute capabilities: Hopper, and Blackwell before the RTX cards

Session = tuple[NetworkStage, list[MapsStage]]


class Backend(Runner):
    """Stored engines are tested at once. Others are built and tested on their first frame."""

    name = "tensorrt"

    def __init__(
        self, model: ModelFolder, precision: str = "mixed", cameras: int = 1, max_batch: int = 1
    ) -> None:
        self.gpu = gpu_name()
        if import_tensorrt().__name__ == "tensorrt_rtx" and gpu_properties().major in NOT_FOR_RTX:
            # It would build for a minute or more, and only then refuse to load its own engine.
            raise EngineError(f"TensorRT-RTX cannot run on {self.gpu}: install NVIDIA's tensorrt")
        self.precision = precision
        self.max_batch = max_batch
        self._subject = f"the {precision} engine of TensorRT {import_tensorrt().__version__}"
        self._model = model
        self._planner = Planner(model, precision, max_batch)
        self._store = EngineStore(model.path)
        self._stream = Stream()
        self._downloads = Downloads(self._stream)
        # Each lives for as long as a session uses it, so that a batch's sessions share one.
        self._stages = WeakValueDictionary[Size, NetworkStage]()
        self._sessions: Sessions[Session] = Sessions(cameras)
        self._prepared: set[tuple[Size, Size]] = set()
        self._output_shapes: dict[Size, Shapes] = {}
        stored = [
            s for s in model.manifest.input_sizes if self._store.files(self._planner.network(s))
        ]
        self._tested_at_start = deque(map(self._stage, stored), maxlen=cameras)

    def prepare(self, size: Size, output_size: Size) -> None:
        if (size, output_size) in self._prepared:
            return
        if size not in self._output_shapes:
            plan = self._planner.network(size)
            context = self._store.load(plan).context(plan.shapes)
            self._output_shapes[size] = {name: context.shape(name) for name in OUTPUTS}
        for group in MAP_GROUPS:
            self._store.build(self._planner.maps(group, self._output_shapes[size], output_size))
        self._prepared.add((size, output_size))

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        size = size_of(jobs[0].inputs)
        keys = [(size, job.request.size) for job in jobs]
        return self._run([self._sessions.get(k, partial(self._session, *k)) for k in keys], jobs)

    def _run(self, sessions: Sequence[Session], jobs: Sequence[Job]) -> list[Tensors]:
        network, download = sessions[0][0], self._downloads.start
        network.launch([job.inputs for job in jobs], [job.request.constants for job in jobs])
        found = []
        for slot, (job, (_, stages)) in enumerate(zip(jobs, sessions, strict=True)):
            names = job.request.names
            coarse = {
                n: download(network.outputs[n], slot) for n in {*OUTPUTS, *(names - {*ALL_MAPS})}
            }
            maps: Tensors = {}
            for stage in stages:
                if wanted := stage.maps.keys() & names:
                    stage.launches[slot]()
                    maps |= {name: download(stage.maps[name]) for name in wanted}
            found.append((coarse, maps))
        self._stream.wait()
        for job in jobs:
            job.watch.lap("engine")
        return [
            {n: maps[n] if n in maps else coarse[n] for n in job.request.names}
            | {SUMMARY: summary(coarse)}
            for job, (coarse, maps) in zip(jobs, found, strict=True)
        ]

    def _stage(self, size: Size) -> NetworkStage:
        if (stage := self._stages.get(size)) is None:
            stage = self._stages[size] = self._tested_stage(self._planner.network(size), size)
        return stage

    def _tested_stage(self, plan: Plan, size: Size) -> NetworkStage:
        """Tests every size of batch, with unlike neighbours, so that a mix-up of frames shows."""
        manifest = self._model.manifest
        inputs, expected = reference_case(self._model, size)
        stage = NetworkStage(self._store.load(plan), inputs, manifest.outputs, self._stream)
        frames = [inputs, inputs | {"image": inputs["image"][:, :, ::-1]}] * self.max_batch
        alone = [expected]
        with self._store.remembering_failure(plan):
            for count in range(1, self.max_batch + 1):
                if count == 2:
                    alone.append(reference.thumbnails(stage.run(frames[1:2], self._downloads)[0]))
                subject = self._subject + f", on a batch of {count}," * (count > 1)
                for slot, found in enumerate(stage.run(frames[:count], self._downloads)):
                    check_graph(found, alone[slot % 2], subject, REMEDY, manifest)
        return stage

    def _session(self, size: Size, output_size: Size) -> Session:
        self.prepare(size, output_size)
        network = self._stage(size)
        stages = []
        for group in MAP_GROUPS:
            engine = self._store.load(
                self._planner.maps(group, self._output_shapes[size], output_size)
            )
            stages.append(MapsStage(engine, group, network, output_size, self._stream))
        inputs, _ = reference_case(self._model, size)

        def run(request: Request) -> Tensors:
            return self._run([(network, stages)], [Job(inputs, request, Stopwatch())])[0]

        (tensors,) = network.run([inputs], self._downloads)
        check_maps(run, tensors, output_size, self._subject)
        return network, stages
