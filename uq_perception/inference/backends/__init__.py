"""The backends that run a model's graph, and the order in which they are tried."""

import os
from ctypes.util import find_library
from functools import partial
from importlib import import_module
from typing import Literal, get_args

from uq_perception.errors import PerceptionError
from uq_perception.inference.backends.fallback import BackendFactory, Fallback, UnavailableError
from uq_perception.inference.backends.runner import Runner
from uq_perception.model.folder import ModelFolder

MODULES = {"tensorrt": "tensorrt_engine", "torch": "torch_device", "cpu": "onnx_cpu"}
BackendName = Literal["auto", "tensorrt", "cpu", "torch"]
BACKENDS = get_args(BackendName)
PRECISIONS = ("int8", "mixed", "fp32")  # the lowest first


def open_backend(name: str, model: ModelFolder, cameras: int = 1) -> Runner:
    """Loads the model on the backend of this name, or for `auto` on the fastest one here.

    A backend that fails its self-test goes on in a safer precision. Only `auto` goes on to another.
    """
    if name not in BACKENDS:
        raise PerceptionError(f"unknown backend {name!r}; choose from {', '.join(BACKENDS)}")
    names = [name]
    if name == "auto":
        names = list(MODULES) if find_library("cuda") else ["cpu"]
        if model.exported and "torch" in names:
            names.remove("torch")  # it fetches the encoder, which such a folder promises not to do
    factories: list[BackendFactory] = []
    for one in names:
        options: list[dict[str, object]] = [{"precision": p} for p in precisions(one, model)]
        if one == "tensorrt" and cameras > 1 and model.takes_batches:
            options.insert(0, options[0] | {"max_batch": cameras})
        need_gpu = name == "auto" and one != "cpu"
        factories += [partial(_open, one, model, cameras, need_gpu, each) for each in options]
    return Fallback(factories)


def precisions(backend: str, model: ModelFolder) -> list[str]:
    """Returns the precisions that a backend tries, in order, and none lower than UQ_PRECISION."""
    asked = os.environ.get("UQ_PRECISION", "").strip().lower() or PRECISIONS[0]
    if asked not in PRECISIONS:
        raise PerceptionError(f"UQ_PRECISION must be int8, mixed or fp32, not {asked!r}")
    offered = ["mixed", "fp32"]
    if backend == "cpu":
        offered = ["int8", "fp32"] if model.manifest.fast else ["fp32"]
    return [one for one in PRECISIONS[PRECISIONS.index(asked) :] if one in offered]


def _open(name: str, model: ModelFolder, cameras: int, need_gpu: bool, options: dict) -> Runner:
    try:
        module = import_module(f"{__name__}.{MODULES[name]}")
        if need_gpu and name == "torch" and not module.torch.cuda.is_available():
            raise UnavailableError("torch cannot use the GPU")
        return module.Backend(model, cameras=cameras, **options)
    except ImportError as error:
        cause = f"needs {error.name}, which is missing"
        if not isinstance(error, ModuleNotFoundError):
            cause = f"cannot load a library: {error}"
        raise UnavailableError(f"the {name} backend {cause}; see docs/install.md") from error
