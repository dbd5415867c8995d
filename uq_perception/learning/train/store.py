"""Writing a model folder."""

from pathlib import Path

import cv2
import torch
from safetensors.torch import save_file
from torch import nn

from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.model.folder import REFERENCE, WEIGHTS, ModelFolder, seal
from uq_perception.model.graph import REVISION, Tensors
from uq_perception.model.manifest import Manifest
from uq_perception.model.reference import write_reference
from uq_perception.nets.export import write_model_onnx
from uq_perception.nets.network import load_network
from uq_perception.tools.demo.street import open_street

PICTURE_SIZE = (322, 98)


@torch.no_grad()
def add_reference(folder: Path, network: nn.Module, manifest: Manifest) -> None:
    """Stores the outputs for a rendered street, from the CPU, where FP32 is really that."""
    seal(folder, manifest)
    depth_net = DepthNetFirst(ModelFolder(folder))

    def run(inputs: Tensors) -> Tensors:
        outputs = network(*map(torch.from_numpy, depth_net(inputs).values()))
        return dict(zip(manifest.outputs, map(torch.Tensor.numpy, outputs), strict=True))

    (sample,) = open_street(1)
    picture = cv2.resize(sample.rgb, PICTURE_SIZE, interpolation=cv2.INTER_AREA)
    write_reference(folder / REFERENCE, picture, manifest, run)
    seal(folder, manifest)


def write_weights(module: nn.Module, path: Path) -> None:
    save_file({name: v.half().contiguous() for name, v in module.state_dict().items()}, path)
    path.chmod(0o644)  # safetensors leaves it readable by its owner alone


def write_model(folder: Path, heads: nn.Module, manifest: Manifest) -> None:
    write_weights(heads, folder / WEIGHTS)
    seal(folder, manifest)
    add_reference(folder, load_network(ModelFolder(folder)), manifest)  # as rounded and read back


def add_graphs(folder: Path) -> None:
    """Exports the ONNX graphs into the folder."""
    model = ModelFolder(folder)
    for name in model.graphs:
        write_model_onnx(model, folder / name, name)
    seal(folder, model.manifest.changed(graph_revision=REVISION))
