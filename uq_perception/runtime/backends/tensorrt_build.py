"""Compiling the mixed-precision graph with TensorRT 10, 11 or TensorRT-RTX."""

import logging
import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uq_perception.errors import PerceptionError
from uq_perception.runtime.graph import Size
from uq_perception.runtime.model_folder import sha256
from uq_perception.staging import staged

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


def engine_name(onnx: Path, size: Size) -> str:
    """A file name that differs whenever the engine would."""
    trt = import_tensorrt()
    target = "portable"  # TensorRT-RTX specialises for the GPU when it loads the engine
    if trt.__name__ == "tensorrt":
        from uq_perception.runtime.backends.cuda import gpu_name

        target = re.sub(r"\W+", "-", gpu_name())
    library = f"{trt.__name__}-{trt.__version__}"
    return f"{sha256(onnx)[:16]}_{size[0]}x{size[1]}_mixed_{library}_{target}.engine"


def build_engine(onnx: Path, size: Size, path: Path) -> None:
    """Compile for one input size. The build is strongly typed: precision is the graph's own."""
    trt = import_tensorrt()
    log.info("building a TensorRT engine for %d x %d; this can take minutes", *size)
    builder = trt.Builder(trt_logger())
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, trt_logger())
    if not parser.parse_from_file(str(onnx)):
        causes = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise PerceptionError(f"TensorRT cannot read {onnx}: {causes}")
    shape = (1, size[1], size[0], 3)
    profile = builder.create_optimization_profile()
    profile.set_shape("image", shape, shape, shape)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise PerceptionError(f"TensorRT could not build {onnx}; its own log gives the cause")
    with staged(path) as scratch:
        scratch.write_bytes(engine)
