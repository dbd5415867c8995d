"""Scores a model on the CPU in each precision that it has, on the sets named.

Mixed precision runs twice. ONNX Runtime runs the graph that TensorRT gets, but on a CPU it does
most of the FP16 arithmetic in FP32. Torch rounds every tensor in the FP16 blocks, as a GPU does.
"""

import argparse
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode

from uq_perception.inference.backends.runner import Job, Runner
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.inference.onnx_graph import Graph
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source
from uq_perception.model.folder import GRAPHS, ModelFolder
from uq_perception.model.graph import Tensors
from uq_perception.nets.network import load_network
from uq_perception.nets.precision import use_mixed_precision
from uq_perception.pipeline.stream import CameraStream
from uq_perception.tools.evaluate.run import with_some_camera
from uq_perception.tools.evaluate.tally import Tally

FIGURES = ("d1", "abs_rel", "coverage90", "ause_rel", "sky_iou", "anomaly_ap", "anomaly_fpr95")
PRODUCTS = (torch.nn.functional.linear, torch.nn.functional.scaled_dot_product_attention)


class TensorCores(TorchFunctionMode):
    """FP16 in and out, with sums in FP32. A CPU's own FP16 products would take hours."""

    def __torch_function__(self, function, types, args=(), kwargs=None):  # noqa: ANN001, ANN204
        if function in PRODUCTS and args[0].dtype == torch.half:
            wide = (a.float() if isinstance(a, torch.Tensor) else a for a in args)
            return function(*wide, **kwargs or {}).half()
        return function(*args, **kwargs or {})


def graphs(model: ModelFolder) -> dict[str, Callable[[Tensors], Tensors]]:
    network = load_network(model)
    use_mixed_precision(network)
    names = model.manifest.outputs

    def by_torch(inputs: Tensors) -> Tensors:
        with TensorCores():
            outputs = network(*map(torch.from_numpy, inputs.values()))
        return {name: output.numpy() for name, output in zip(names, outputs, strict=True)}

    runs = {
        f"{kind}, onnx": Graph(model, file) for kind, file in GRAPHS.items() if file in model.graphs
    }
    return runs | {"mixed, torch": by_torch}


class GraphRunner(Runner):
    """A backend around any function from the graph's inputs to its outputs."""

    name = "compared"

    def __init__(self, run: Callable[[Tensors], Tensors]) -> None:
        self._run = run

    def __call__(self, jobs: Sequence[Job]) -> list[Tensors]:
        return [self._run(job.inputs) for job in jobs]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    model = ModelFolder(arguments.model)
    runs = graphs(model)
    for path in arguments.sets:
        for name, run in runs.items():
            stream = CameraStream(LoadedModel(model, GraphRunner(run)))
            tally = Tally(name)
            for sample in map(with_some_camera, open_source(path, CameraFlags())):
                tally.add(sample, stream.process(sample.frame()).prediction, None)
            metrics = tally.summary()["metrics"]
            figures = (f"{key} {metrics[key]:.4f}" for key in FIGURES if key in metrics)
            print(f"{path.name}, {name}:", *figures, flush=True)
