"""Writing a model folder."""

from dataclasses import replace
from pathlib import Path

import cv2
import torch
from safetensors.torch import save_file
from torch import nn

from uq_perception.data.street import open_street
from uq_perception.runtime.depth_net import DepthNetFirst
from uq_perception.runtime.file_cache import sha256
from uq_perception.runtime.graph import OUTPUTS, Tensors
from uq_perception.runtime.manifest import Manifest, write_manifest
from uq_perception.runtime.model_folder import (
    MANIFEST,
    ONNX_FULL,
    ONNX_MIXED,
    REFERENCE,
    WEIGHTS,
    ModelFolder,
)
from uq_perception.runtime.reference import write_reference
from uq_perception.training.export import write_model_onnx

PICTURE_SIZE = (322, 98)


def seal(folder: Path, manifest: Manifest) -> None:
    """Write the manifest, with the checksum of every other file."""
    files = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
    checksums = {path.name: sha256(path) for path in files}
    write_manifest(replace(manifest, checksums=checksums), folder / MANIFEST)


@torch.no_grad()
def add_reference(folder: Path, network: nn.Module, manifest: Manifest) -> None:
    """On the CPU, where FP32 is really that, and on a street that is ours to give away."""

    seal(folder, manifest)
    depth_net = DepthNetFirst(ModelFolder(folder))

    def run(inputs: Tensors) -> Tensors:
        outputs = network(*map(torch.from_numpy, depth_net(inputs).values()))
        return {name: values.numpy() for name, values in zip(OUTPUTS, outputs, strict=True)}

    (sample,) = open_street(1)
    picture = cv2.resize(sample.rgb, PICTURE_SIZE, interpolation=cv2.INTER_AREA)
    write_reference(folder / REFERENCE, picture, manifest, run)
    seal(folder, manifest)


def write_model(folder: Path, heads: nn.Module, manifest: Manifest) -> None:
    weights = {name: value.half().contiguous() for name, value in heads.state_dict().items()}
    save_file(weights, folder / WEIGHTS)
    (folder / WEIGHTS).chmod(0o644)  # safetensors leaves it readable by its owner alone
    seal(folder, manifest)
    add_reference(folder, ModelFolder(folder).network(), manifest)  # as rounded and read back


def add_graphs(folder: Path) -> None:
    """As `export` does."""
    model = ModelFolder(folder)
    for name in (ONNX_FULL, ONNX_MIXED):
        write_model_onnx(model, folder / name, mixed=name == ONNX_MIXED)
    seal(folder, model.manifest)
