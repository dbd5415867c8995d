"""The self-test: a backend must reproduce the model's reference outputs before it serves."""

import numpy as np

from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.onnx_graph import Graph
from uq_perception.model import reference
from uq_perception.model.folder import REFERENCE, ModelFolder
from uq_perception.model.graph import Tensors
from uq_perception.model.manifest import Manifest

# Limits on mean absolute differences, guessed so as to leave room for FP16's rounding. On a GPU,
# they have been tried with torch alone.
LIMIT = 0.02
LIMITS = {"log_scale": 0.05, "sky_logit": 0.5, "soil_logit": 0.5, "class_id": 0.1, "objects": 0.05}
MERGING_SLACK = 3.0  # for a fast model, where rounding also moves patches between groups


class EngineError(PerceptionError):
    """A backend does not work here in one precision, and trying it again would not help."""


class SelfTestError(EngineError):
    """A backend gave a wrong answer."""


def reference_case(model: ModelFolder, size: Size) -> tuple[Tensors, Tensors]:
    """Returns the inputs of the test picture, and thumbnails of the right outputs."""
    if REFERENCE in model.manifest.checksums:
        with np.load(model.file(REFERENCE), allow_pickle=False) as stored:
            inputs = reference.probe_inputs(model.manifest, stored[reference.PICTURE], size)
            outputs = model.manifest.outputs
            return inputs, {name: stored[reference.key(size, name)] for name in outputs}
    # The file is optional. Without it, the FP32 graph on the CPU is the reference.
    with np.load(ModelFolder().file(REFERENCE), allow_pickle=False) as stored:
        inputs = reference.probe_inputs(model.manifest, stored[reference.PICTURE], size)
    return inputs, reference.thumbnails(Graph(model)(inputs))


def check_graph(
    tensors: Tensors, expected: Tensors, subject: str, remedy: str, manifest: Manifest
) -> None:
    """Raises unless a graph's outputs for the test picture are the expected ones."""
    for name, values in reference.thumbnails(tensors).items():
        limit = LIMITS.get(name, LIMIT) * (MERGING_SLACK if manifest.fast else 1)
        if not (gap := float(np.abs(values - expected[name]).mean())) <= limit:
            found = f"off by {gap:.3g}, over {limit:g}" if np.isfinite(gap) else "not finite"
            raise SelfTestError(
                f"{subject} does not reproduce the model's reference outputs "
                f"({name} is {found}); {remedy}"
            )
