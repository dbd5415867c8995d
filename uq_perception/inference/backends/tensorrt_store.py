"""Where engines are kept, and which of them are known to be wrong on this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uq_perception.inference.backends.cuda import gpu_name
from uq_perception.inference.backends.runner import compiling_now
from uq_perception.inference.backends.tensorrt_build import (
    Plan,
    build_engine,
    file_word,
    open_runtime,
)
from uq_perception.inference.backends.tensorrt_session import LoadedEngine
from uq_perception.inference.self_test import EngineError, SelfTestError
from uq_perception.system.file_cache import build_lock, cache_folder, is_intact
from uq_perception.system.staging import staged

log = logging.getLogger(__name__)


class EngineStore:
    """The engine files: looked for in the model's folder and the cache, and built in the cache."""

    def __init__(self, model_folder: Path) -> None:
        self._gpu = file_word(gpu_name())
        self._cache = cache_folder() / "engines"
        self._folders = [model_folder, self._cache]
        self._runtime = open_runtime()
        self._unbuildable: dict[str, str] = {}  # until the next start, as memory may have run out

    def files(self, plan: Plan) -> list[Path]:
        """Returns the undamaged copies of the engine."""
        return list(filter(is_intact, (folder / plan.name for folder in self._folders)))

    def _build(self, plan: Plan, *, again: bool) -> None:
        """Makes sure that the engine's file exists. Other threads may run engines meanwhile."""
        self._require_no_failure(plan)
        if not again and self.files(plan):
            return
        path = self._cache / plan.name
        with compiling_now(f"a TensorRT engine for {plan.purpose}"), build_lock(path):
            self._require_no_failure(plan)
            if again or not is_intact(path):  # another camera or node may just have built it
                self._name_other_builds(plan)
                try:
                    build_engine(plan, path)
                except EngineError as error:
                    self._unbuildable[plan.name] = str(error)
                    raise

    def load(self, plan: Plan) -> LoadedEngine:
        """Loads the engine, and builds it first if no copy of it loads here."""
        for again in (False, True):
            self._build(plan, again=again)
            for path in self.files(plan):
                if engine := self._runtime.deserialize_cuda_engine(path.read_bytes()):
                    return LoadedEngine(engine, plan, self._beside(plan, "kernels"))
                log.warning("%s does not load here, and is not used", path)
        raise EngineError(f"TensorRT cannot load the engine that it built for {plan.purpose}")

    @contextmanager
    def remembering_failure(self, plan: Plan) -> Iterator[None]:
        """Notes a failed self-test on disk, so that no later start tries this engine."""
        try:
            yield
        except SelfTestError as error:
            with staged(self._beside(plan, "failed")) as scratch:
                scratch.write_text(str(error), "utf-8")
            raise

    def forget_failures(self) -> None:
        for note in self._cache.glob("*.failed"):
            note.unlink(missing_ok=True)

    def _name_other_builds(self, plan: Plan) -> None:
        same_graph = f"{plan.name.partition('_tensorrt')[0]}_tensorrt*.engine"
        for path in (path for folder in self._folders for path in folder.glob(same_graph)):
            if path.name != plan.name:
                log.warning("%s is for another TensorRT, GPU or power mode than this one", path)

    def _require_no_failure(self, plan: Plan) -> None:
        if plan.name in self._unbuildable:
            raise EngineError(self._unbuildable[plan.name])
        if (note := self._beside(plan, "failed")).is_file():
            raise EngineError(f"{note.read_text('utf-8')} (remembered in {note})")

    def _beside(self, plan: Plan, suffix: str) -> Path:
        return self._cache / f"{plan.name}.{self._gpu}.{suffix}"
