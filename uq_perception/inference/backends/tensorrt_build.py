"""Builds engines from ONNX graphs, with TensorRT 10, 11 or TensorRT-RTX."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.fallback import UnavailableError
from uq_perception.inference.graph_files import graph_file
from uq_perception.inference.self_test import EngineError
from uq_perception.model.folder import GRAPHS, ModelFolder
from uq_perception.system.file_cache import cache_folder, is_intact, sha256, with_receipt, writable
from uq_perception.system.heap import give_back_freed_memory

OLDEST = (10, 1)
WORKSPACE_BYTES = 2**30  # or the builder may take all of a Jetson's memory, which the CPU shares
INSTALL = (
    "on a Jetson install nvidia-jetpack, and on a desktop tensorrt-cu12 or tensorrt-cu13, "
    "by the CUDA version that nvidia-smi shows"
)

Shapes = dict[str, tuple[int, ...]]

log = logging.getLogger(__name__)


def import_tensorrt() -> Any:
    """Returns full TensorRT where it is installed, and TensorRT-RTX otherwise."""
    name = next(filter(find_spec, ("tensorrt", "tensorrt_rtx")), None)
    if name is None:
        raise UnavailableError(f"TensorRT is not installed: {INSTALL}")
    try:
        trt = import_module(name)
    except (ImportError, OSError, RuntimeError) as error:
        raise UnavailableError(f"TensorRT does not load ({error}): {INSTALL}") from error
    if name == "tensorrt" and tuple(map(int, trt.__version__.split(".")[:2])) < OLDEST:
        raise UnavailableError(f"TensorRT {trt.__version__} is too old: 10.1 or later is needed")
    return trt


@cache
def trt_logger() -> Any:
    """Returns the one logger. TensorRT keeps the first, which must outlive all its objects."""
    trt = import_tensorrt()
    return trt.Logger(trt.Logger.WARNING)


def open_runtime() -> Any:
    """Returns a TensorRT runtime, which takes a GPU whose driver suits this TensorRT."""
    try:
        return import_tensorrt().Runtime(trt_logger())
    except TypeError:  # how its bindings report a constructor that gave nothing
        raise UnavailableError(f"TensorRT cannot start CUDA: {INSTALL}") from None


@dataclass(frozen=True)
class Plan:
    """The specification of an engine that is to be loaded or built."""

    onnx: Path
    shapes: Shapes  # of the inputs that the graph leaves open, for one frame
    name: str  # of its file; differs whenever the engine would
    purpose: str
    max_batch: int = 1
    rewrite: bool = False  # with `safe_graph`, which the graph's export did not apply
    last_resort: bool = False  # built by the most travelled path, in true FP32

    def shapes_for(self, frames: int) -> Shapes:
        return {name: (frames * shape[0], *shape[1:]) for name, shape in self.shapes.items()}


def file_word(text: str) -> str:
    """Returns the text in a form that can be part of a file name."""
    return re.sub(r"\W+", "-", text)


def _toolchain() -> str:
    trt = import_tensorrt()
    target = "portable"  # TensorRT-RTX specialises for the GPU when it loads the engine
    if trt.__name__ == "tensorrt":
        from uq_perception.inference.backends.cuda import gpu_name

        target = file_word(gpu_name())
    return f"{trt.__name__}-{trt.__version__}_{target}"


class Planner:
    """Specifies the engines of one model on this machine, one for each input size."""

    def __init__(self, model: ModelFolder, precision: str, max_batch: int = 1) -> None:
        self._toolchain = _toolchain()
        self._model = model
        self._max_batch = max_batch
        self._last_resort = precision == "fp32"
        self._onnx = graph_file(model, GRAPHS[precision])
        self._rewrite = not model.is_current and _can_rewrite(model)
        # Engines that were built ahead are found by these parts of their names.
        self._hash = sha256(self._onnx)[:16] + ("m" if self._rewrite else "")
        self._kind = f"{precision}_batch{max_batch}" if max_batch > 1 else precision

    def plan(self, size: Size) -> Plan:
        shapes: Shapes = {"image": (1, size[1], size[0], 3)}
        if self._model.takes_batches:
            shapes["camera"] = (1, self._model.manifest.camera_length)
        return Plan(
            onnx=self._onnx,
            shapes=shapes,
            name=f"{self._hash}_{size[0]}x{size[1]}_{self._kind}_{self._toolchain}.engine",
            purpose=f"the network at {size[0]} x {size[1]}",
            max_batch=self._max_batch,
            rewrite=self._rewrite,
            last_resort=self._last_resort,
        )


def _can_rewrite(model: ModelFolder) -> bool:
    if not (found := find_spec("onnx") is not None):
        log.warning(
            "%s was exported in a form that some TensorRT releases get wrong: "
            "install onnx, as `make vehicle` does, to have it rewritten",
            model.path,
        )
    return found


def _graph_bytes(plan: Plan) -> bytes:
    if not plan.rewrite:
        return plan.onnx.read_bytes()
    import onnx

    from uq_perception.model.safe_graph import make_safe

    return make_safe(onnx.load(str(plan.onnx))).SerializeToString()


def build_engine(plan: Plan, path: Path) -> None:
    """Builds an engine in the graph's own precision."""
    log.info("building a TensorRT engine for %s; this can take minutes", plan.purpose)
    try:
        with with_receipt(path) as scratch:
            scratch.write_bytes(_compiled(plan))
    finally:
        give_back_freed_memory()  # the builder leaves hundreds of megabytes


def _compiled(plan: Plan) -> Any:
    trt = import_tensorrt()
    try:
        builder = trt.Builder(trt_logger())
    except TypeError:
        raise EngineError(f"TensorRT cannot start CUDA: {INSTALL}") from None
    is_full = trt.__name__ == "tensorrt"
    # The parsers of TensorRT 10.1 to 10.3 may refuse a strongly typed layer norm.
    weakly_typed = plan.last_resort and is_full and trt.__version__.startswith("10.")
    strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(0 if weakly_typed else strongly_typed)
    parser = trt.OnnxParser(network, trt_logger())
    if not parser.parse(_graph_bytes(plan)):
        causes = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise EngineError(f"TensorRT cannot read {plan.onnx}: {causes}")
    profile = builder.create_optimization_profile()
    for name, most in plan.shapes_for(plan.max_batch).items():
        profile.set_shape(name, plan.shapes[name], most, most)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.max_aux_streams = 0
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
    if not is_full:  # TensorRT-RTX cannot be captured in a CUDA graph otherwise
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    elif plan.last_resort:
        config.clear_flag(trt.BuilderFlag.TF32)
    with _timing_cache(config) if is_full else nullcontext():
        if (engine := builder.build_serialized_network(network, config)) is None:
            raise EngineError(f"TensorRT could not build {plan.onnx}; its own log gives the cause")
    return engine


@contextmanager
def _timing_cache(config: Any) -> Iterator[None]:
    """Lends a build the kernel timings of earlier ones, and then keeps its own too."""
    path = writable(cache_folder() / "engines") / f"{_toolchain()}.timings"
    timings = config.create_timing_cache(path.read_bytes() if is_intact(path) else b"")
    if timings is None or not config.set_timing_cache(timings, False):  # of another driver
        timings = config.create_timing_cache(b"")
        config.set_timing_cache(timings, False)
    yield
    with with_receipt(path) as scratch:
        scratch.write_bytes(config.get_timing_cache().serialize())
