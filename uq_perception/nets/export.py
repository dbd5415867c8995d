"""Networks as ONNX graphs."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from onnx import version_converter
from torch import Tensor, nn

from uq_perception.model.folder import DEPTH_NET, ONNX_INT8, ONNX_MIXED, ModelFolder
from uq_perception.model.graph import INPUTS, NET_DEPTH, PATCH_PX, VECTORS
from uq_perception.model.safe_graph import make_safe
from uq_perception.nets.network import load_network
from uq_perception.nets.precision import use_mixed_precision

OPSET = 18


def trace(
    module: nn.Module,
    example: dict[str, Tensor],
    outputs: Sequence[str],
    path: Path,
    free_axes: dict[str, dict[int, str]],
) -> None:
    """Exports by tracing, which takes 3 s for the whole network where torch.export takes 50."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(example.values()),
            path,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes=free_axes,
            opset_version=OPSET,
            dynamo=False,
        )


def write_onnx(
    network: nn.Module,
    path: Path,
    outputs: Sequence[str],
    *,
    mixed: bool,
    third_party: bool = False,
    camera_length: int = 3,
) -> None:
    """Writes one graph for every input size and, with no third party, for any number of frames.

    With `mixed`, `network` is converted in place.
    """
    if mixed:
        use_mixed_precision(network)
    image = torch.zeros(1, 5 * PATCH_PX, 7 * PATCH_PX, 3, dtype=torch.uint8)
    example = dict(zip(INPUTS, (image, torch.zeros(1, camera_length)), strict=True))
    axes = {
        name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in outputs if name not in VECTORS
    }
    axes["image"] = {1: "height", 2: "width"}
    if third_party:
        example[NET_DEPTH] = torch.ones(1, 1, 2, 3)
        axes[NET_DEPTH] = axes["log_depth"]
    else:
        axes = {name: {0: "frames"} | axes.get(name, {}) for name in (*INPUTS, *outputs)}
    trace(network, example, outputs, path, axes)


def write_model_onnx(model: ModelFolder, path: Path, name: str) -> None:
    """Exports the graph of this name. A third-party net joins it in the precision it came in."""
    manifest = model.manifest
    third_party = manifest.depth_net_size is not None
    write_onnx(
        load_network(model, int8=name == ONNX_INT8),
        path,
        manifest.outputs,
        mixed=name == ONNX_MIXED,
        third_party=third_party,
        camera_length=manifest.camera_length,
    )
    ours = onnx.load(path)
    if third_party:
        theirs = onnx.load(model.file(DEPTH_NET))
        ours = at_opset(ours, opset_of(theirs))
        theirs.ir_version = ours.ir_version = max(theirs.ir_version, ours.ir_version)
        ours = onnx.compose.merge_models(theirs, ours, [(NET_DEPTH, NET_DEPTH)])
    onnx.save(make_safe(ours), path)


def opset_of(graph: onnx.ModelProto) -> int:
    return next(entry.version for entry in graph.opset_import if entry.domain in ("", "ai.onnx"))


def at_opset(graph: onnx.ModelProto, least: int) -> onnx.ModelProto:
    return graph if opset_of(graph) >= least else version_converter.convert_version(graph, least)
