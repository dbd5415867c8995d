"""`build-engine`: what the node would otherwise do while its first frame waits."""

import shutil
from pathlib import Path

from uq_perception.geometry.camera import Size
from uq_perception.inference.backends import open_backend, precisions
from uq_perception.inference.backends.fallback import UnavailableError
from uq_perception.inference.backends.runner import Job
from uq_perception.inference.backends.tensorrt_build import Planner, build_engine
from uq_perception.inference.maps import SOME_CONSTANTS, Request
from uq_perception.inference.self_test import reference_case
from uq_perception.model.folder import ModelFolder
from uq_perception.system.file_cache import with_receipt
from uq_perception.system.stopwatch import Stopwatch


def build_and_test(
    model: ModelFolder, size: Size, output_size: Size, cameras: int, out: Path
) -> list[str]:
    """Puts the first engine that passes its self-test into `out`, and returns what to tell."""
    batch = cameras if model.takes_batches else 1
    try:
        from uq_perception.inference.backends.tensorrt_store import EngineStore

        store = EngineStore(model.path)
    except (ImportError, UnavailableError) as error:  # TensorRT-RTX builds with no GPU
        plan = Planner(model, precisions("tensorrt", model)[0], batch).network(size)
        build_engine(plan, out / plan.name)
        return [f"wrote {out / plan.name}", f"It is NOT tested, as it cannot run here: {error}"]

    store.forget_failures()
    runner = open_backend("tensorrt", model, cameras)
    runner.prepare(size, output_size)
    request = Request(frozenset(), output_size, SOME_CONSTANTS)
    runner([Job(reference_case(model, size)[0], request, Stopwatch())])
    plan = Planner(model, runner.precision, runner.max_batch).network(size)
    with with_receipt(out / plan.name) as scratch:
        shutil.copyfile(store.files(plan)[0], scratch)
    lines = [f"wrote {out / plan.name}", f"It passed its self-test on {runner.gpu}."]
    return lines + [f"The node will be {runner.fallback}"] * bool(runner.fallback)
