"""The ways to run a model's graph, one to a file, and the choice between them."""

import logging
from ctypes.util import find_library
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, get_args

from uq_perception.errors import PerceptionError
from uq_perception.inference.backends.runner import Runner
from uq_perception.model.folder import ModelFolder

MODULES = {"tensorrt": "tensorrt_engine", "cpu": "onnx_cpu", "torch": "torch_device"}
BackendName = Literal["auto", "tensorrt", "cpu", "torch"]
BACKENDS = get_args(BackendName)

log = logging.getLogger(__name__)


def open_backend(name: str, model: ModelFolder) -> Runner:
    """Loads the model on the backend of this name, or for `auto` on the fastest one here."""
    if name not in BACKENDS:
        raise PerceptionError(f"unknown backend {name!r}; choose from {', '.join(BACKENDS)}")
    if name == "auto":
        name, reason = _fastest(model)
        log.info("backend auto: using %s (%s)", name, reason)
    try:
        return import_module(f"{__name__}.{MODULES[name]}").Backend(model)
    except ModuleNotFoundError as error:
        raise PerceptionError(f"the {name} backend needs {error.name}, which is missing") from error


def _fastest(model: ModelFolder) -> tuple[str, str]:
    if find_library("cuda") is None:
        return "cpu", "no NVIDIA driver"
    try:
        from uq_perception.inference.backends.cuda import gpu_name
        from uq_perception.inference.backends.tensorrt_build import import_tensorrt

        return "tensorrt", f"{gpu_name()}, TensorRT {import_tensorrt().__version__}"
    except (ImportError, PerceptionError) as error:
        reason = f"no TensorRT: {error}"
    # The torch backend fetches the encoder, which an exported folder promises never to do.
    if not model.exported and find_spec("torch") and import_module("torch").cuda.is_available():
        return "torch", reason
    return "cpu", reason
