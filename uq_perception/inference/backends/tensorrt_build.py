"""Compiling graphs with TensorRT 10, 11 or TensorRT-RTX."""

import logging
import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.backends.runner import gpu_precision
from uq_perception.inference.graph_files import graph_file
from uq_perception.model.folder import ONNX_FULL, ONNX_MIXED, ModelFolder
from uq_perception.model.graph import OUTPUTS
from uq_perception.system.file_cache import sha256, with_receipt

MAPS_ONNX = Path(__file__).with_name("maps.onnx")  # `torch_maps`, exported

Shapes = dict[str, tuple[int, ...]]

log = logging.getLogger(__name__)


def import_tensorrt() -> Any:
    """Full TensorRT where it is installed, and TensorRT-RTX otherwise."""
    name = next(filter(find_spec, ("tensorrt", "tensorrt_rtx")), None)
    if name is None:
        raise PerceptionError("neither tensorrt nor tensorrt-rtx is installed")
    trt = import_module(name)
    if name == "tensorrt" and int(trt.__version__.split(".")[0]) < 10:
        raise PerceptionError(f"TensorRT {trt.__version__} is too old: 10 or later is needed")
    return trt


@cache
def trt_logger() -> Any:
    """TensorRT keeps the first logger it is given, which must then outlive all its objects."""
    trt = import_tensorrt()
    return trt.Logger(trt.Logger.WARNING)


@dataclass(frozen=True)
class Plan:
    """An engine that is to be loaded or built."""

    onnx: Path
    shapes: Shapes  # of the inputs that the graph leaves open
    name: str  # of its file; differs whenever the engine would
    purpose: str


def _toolchain() -> str:
    trt = import_tensorrt()
    target = "portable"  # TensorRT-RTX specialises for the GPU when it loads the engine
    if trt.__name__ == "tensorrt":
        from uq_perception.inference.backends.cuda import gpu_name

        target = re.sub(r"\W+", "-", gpu_name())
    return f"{trt.__name__}-{trt.__version__}_{target}"


class Planner:
    """The engines of one model on this machine."""

    def __init__(self, model: ModelFolder) -> None:
        self._toolchain = _toolchain()
        self._precision = gpu_precision()
        self._onnx = graph_file(model, ONNX_MIXED if self._precision == "mixed" else ONNX_FULL)
        self._hash = sha256(self._onnx)[:16]

    def network(self, size: Size) -> Plan:
        name = f"{self._hash}_{size[0]}x{size[1]}_{self._precision}_{self._toolchain}.engine"
        purpose = f"the network at {size[0]} x {size[1]}"
        return Plan(self._onnx, {"image": (1, size[1], size[0], 3)}, name, purpose)

    def maps(self, coarse: Shapes, size: Size) -> Plan:
        """Plans the small second engine, kept apart so that a new output size costs seconds."""
        shapes: Shapes = {
            f"coarse_{n}": shape for n, shape in coarse.items() if len(shape) == 4 and n in OUTPUTS
        }
        shapes |= {"rows": (size[1],), "columns": (size[0],)}
        sides = "_".join("x".join(map(str, shape[-2:])) for shape in shapes.values())
        name = f"maps_{sha256(MAPS_ONNX)[:16]}_{sides}_{self._toolchain}.engine"
        return Plan(MAPS_ONNX, shapes, name, f"maps of {size[0]} x {size[1]}")


def build_engine(plan: Plan, path: Path) -> None:
    """Builds a strongly typed engine, whose precision is the graph's own."""
    trt = import_tensorrt()
    log.info("building a TensorRT engine for %s; this can take minutes", plan.purpose)
    builder = trt.Builder(trt_logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, trt_logger())
    if not parser.parse_from_file(str(plan.onnx)):
        causes = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise PerceptionError(f"TensorRT cannot read {plan.onnx}: {causes}")
    profile = builder.create_optimization_profile()
    for name, shape in plan.shapes.items():
        profile.set_shape(name, shape, shape, shape)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    config.max_aux_streams = 0
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise PerceptionError(f"TensorRT could not build {plan.onnx}; its own log gives the cause")
    with with_receipt(path) as scratch:
        scratch.write_bytes(engine)
