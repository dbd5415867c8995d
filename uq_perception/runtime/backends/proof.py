"""A backend must reproduce the model's reference outputs before it serves a frame."""

from collections.abc import Callable

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.runtime import reference
from uq_perception.runtime.graph import OUTPUTS, Size, Tensors
from uq_perception.runtime.maps import ALL_MAPS, Constants, Request, finish
from uq_perception.runtime.model_folder import REFERENCE, ModelFolder

# Mean absolute differences: room for FP16's rounding, though not yet tried on a GPU.
LIMITS = dict.fromkeys(OUTPUTS, 0.02) | {"log_scale": 0.05, "sky_logit": 0.5}
WRONG_PIXEL_SHARE = 0.002  # rounding moves a mask's edge here and there
SOME_CONSTANTS = Constants(1.5, 0.1, 1.0, 0.1, 0.5, -1.6, 1.5)


class ProofError(PerceptionError):
    """Trying again would give the same wrong answer."""


def expectation(model: ModelFolder, size: Size) -> tuple[Tensors, Tensors]:
    """The probe's inputs, and thumbnails of the right outputs."""
    if REFERENCE in model.manifest.checksums:
        with np.load(model.file(REFERENCE), allow_pickle=False) as stored:
            inputs = reference.probe_inputs(model.manifest, stored[reference.PICTURE], size)
            return inputs, {name: stored[reference.key(size, name)] for name in OUTPUTS}
    # The file is optional. Without it, the FP32 graph on the CPU is the reference.
    from uq_perception.runtime.backends.onnx_cpu import Graph

    with np.load(ModelFolder().file(REFERENCE), allow_pickle=False) as stored:
        inputs = reference.probe_inputs(model.manifest, stored[reference.PICTURE], size)
    return inputs, reference.thumbnails(Graph(model)(inputs))


def prove_graph(tensors: Tensors, expected: Tensors, subject: str, remedy: str) -> None:
    for name, values in reference.thumbnails(tensors).items():
        if not (gap := float(np.abs(values - expected[name]).mean())) <= LIMITS[name]:
            found = f"off by {gap:.3g}, over {LIMITS[name]}" if np.isfinite(gap) else "not finite"
            raise ProofError(
                f"{subject} does not reproduce the model's reference outputs "
                f"({name} is {found}); {remedy}"
            )


def prove_maps(
    run: Callable[[Request], Tensors], tensors: Tensors, size: Size, subject: str
) -> None:
    """`run` finishes `tensors` on the device."""
    request = Request(frozenset(ALL_MAPS), size, SOME_CONSTANTS)
    expected = finish(tensors, request)
    for name, values in run(request).items():
        same = np.isclose(values, expected[name], rtol=0.01, atol=0.002, equal_nan=True)
        if (share := 1 - same.mean()) > WRONG_PIXEL_SHARE:
            raise ProofError(
                f"{subject} gets {share:.0%} of the {name} map wrong; "
                "upgrade the driver and TensorRT, or choose another backend"
            )
