"""Builds a TensorRT engine ahead of time, so that the node's first frame need not wait."""

import shutil
from pathlib import Path

from uq_perception.geometry.camera import Size
from uq_perception.inference.backends import open_backend, precisions
from uq_perception.inference.backends.fallback import UnavailableError
from uq_perception.inference.backends.runner import Job
from uq_perception.inference.backends.tensorrt_build import Planner, build_engine
from uq_perception.inference.self_test import reference_case
from uq_perception.model.folder import ModelFolder
from uq_perception.system.file_cache import with_receipt
from uq_perception.system.stopwatch import Stopwatch


def build_and_test(model: ModelFolder, size: Size, cameras: int, out: Path) -> list[str]:
    """Puts the first engine that passes its self-test into `out`, and returns lines to print."""
    batch = cameras if model.takes_batches else 1
    try:
        from uq_perception.inference.backends.tensorrt_store import EngineStore

        store = EngineStore(model.path)
    except (ImportError, UnavailableError) as error:  # TensorRT-RTX builds with no GPU
        plan = Planner(model, precisions("tensorrt", model)[0], batch).plan(size)
        build_engine(plan, out / plan.name)
        return [f"wrote {out / plan.name}", f"It is NOT tested, as it cannot run here: {error}"]

    store.forget_failures()
    runner = open_backend("tensorrt", model, cameras)
    inputs, _ = reference_case(model, size)
    runner([Job(inputs, frozenset(), Stopwatch())])  # builds, tests and falls back as a node would
    plan = Planner(model, runner.precision, runner.max_batch).plan(size)
    with with_receipt(out / plan.name) as scratch:
        shutil.copyfile(store.files(plan)[0], scratch)
    lines = [f"wrote {out / plan.name}", f"It passed its self-test on {runner.gpu}."]
    if runner.fallback:
        lines.append(f"The node will be {runner.fallback}")
    return lines
