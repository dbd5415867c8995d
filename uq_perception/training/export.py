"""The network as one ONNX graph."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from uq_perception.nets.model import load_network
from uq_perception.runtime.graph import INPUTS, OUTPUTS, PATCH_PX
from uq_perception.runtime.model_folder import ModelFolder

OPSET = 18


class _Half(nn.Module):
    """Runs a block in FP16 between FP32 neighbours."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block.half()

    def forward(self, hidden: Tensor, *arguments: object, **options: object) -> object:
        result = self.block(hidden.half(), *arguments, **options)
        return (result[0].float(), *result[1:]) if isinstance(result, tuple) else result.float()


def write_onnx(model: ModelFolder, path: Path, *, mixed: bool) -> None:
    """One graph for every input size.

    With `mixed`, the encoder's attention and MLP blocks, which are nearly all of the work, run
    in FP16. The residual stream, layer norms and heads stay FP32: that is where FP16 overflows.
    """
    network = load_network(model)
    if mixed:
        for layer in network.encoder.vit.encoder.layer:
            for name in ("attention", "mlp"):
                layer.register_module(name, _Half(layer.get_submodule(name)))
    example = torch.zeros(1, 5 * PATCH_PX, 7 * PATCH_PX, 3, dtype=torch.uint8), torch.zeros(1, 3)
    rows, columns = (torch.export.Dim(name, min=2, max=128) for name in ("rows", "columns"))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            example,
            path,
            input_names=INPUTS,
            output_names=OUTPUTS,
            dynamic_shapes=({1: PATCH_PX * rows, 2: PATCH_PX * columns}, None),
            opset_version=OPSET,
            external_data=False,
            verbose=False,
        )
