"""Mixed precision: for the torch backend and TensorRT alike, and for training."""

import torch
from torch import Tensor, nn

from uq_perception.nets.encoder import Encoder


class _Half(nn.Module):
    """Runs a block in FP16 between FP32 neighbours."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block.half()

    def forward(self, *tensors: Tensor | None) -> Tensor:
        return self.block(*(one if one is None else one.half() for one in tensors)).float()


def use_mixed_precision(network: nn.Module) -> None:
    """Puts the encoder's attention and MLP blocks, which are nearly all of the work, in FP16.

    The residual stream, the layer norms and the heads stay FP32: that is where FP16 overflows.
    """
    for encoder in [part for part in network.modules() if isinstance(part, Encoder)]:
        for layer in encoder.blocks:
            for name in ("attention", "mlp"):
                layer.register_module(name, _Half(layer.get_submodule(name)).eval())


def training_precision(device: torch.device, *, enabled: bool = True) -> torch.autocast:
    """Returns a context in which products are BF16, if the device has instructions for that."""
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and native)
