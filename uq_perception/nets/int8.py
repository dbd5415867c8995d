"""INT8 products, as explicit quantise and dequantise steps for ONNX Runtime and TensorRT alike."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

# With all eight bits, the products overflow on an x86 CPU that lacks VNNI.
WEIGHT_STEPS = 63
INPUT_STEPS = 127


def linears(blocks: nn.Module) -> list[nn.Linear]:
    return [part for part in blocks.modules() if isinstance(part, nn.Linear)]


class InputRanges(nn.Module):
    """How large each input channel of each linear layer gets."""

    def __init__(self, blocks: nn.Module) -> None:
        super().__init__()
        self._widths = [layer.in_features for layer in linears(blocks)]
        self.peaks = nn.Buffer(torch.zeros(sum(self._widths)))

    def by_layer(self) -> tuple[Tensor, ...]:
        return self.peaks.split(self._widths)

    @contextmanager
    def measuring(self, blocks: nn.Module) -> Iterator[None]:
        """Records the largest inputs that the blocks see meanwhile."""

        def note(peaks: Tensor, _: nn.Module, inputs: tuple[Tensor]) -> None:
            peaks.copy_(peaks.maximum(inputs[0].abs().amax(dim=(0, 1))))

        with ExitStack() as hooks:
            for layer, peaks in zip(linears(blocks), self.by_layer(), strict=True):
                hooks.enter_context(layer.register_forward_pre_hook(partial(note, peaks)))
            yield


class Int8Linear(nn.Module):
    """A linear layer in INT8, by SmoothQuant (Xiao et al. 2023): weights absorb input outliers."""

    def __init__(self, layer: nn.Linear, peaks: Tensor) -> None:
        super().__init__()
        gain = (layer.weight.abs().amax(dim=0).clamp(min=1e-4) / peaks.clamp(min=1e-2)).sqrt()
        weight = (layer.weight / gain).T.contiguous()
        self.gain = nn.Buffer(gain)
        self.bias = nn.Buffer(layer.bias.detach())
        self.input_step = float((peaks * gain).max()) / INPUT_STEPS
        self.weight = nn.Buffer(weight)
        self.weight_steps = nn.Buffer(weight.abs().amax(dim=0).clamp(min=1e-8) / WEIGHT_STEPS)
        self.zeros = nn.Buffer(torch.zeros(layer.out_features, dtype=torch.int32))

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = torch.fake_quantize_per_tensor_affine(
            inputs * self.gain, self.input_step, 0, -128, 127
        )
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.weight_steps, self.zeros, 1, -128, 127
        )
        return inputs @ weight + self.bias


@torch.no_grad()
def use_int8(blocks: nn.Module, ranges: InputRanges) -> None:
    """Replaces every linear layer of the blocks."""
    named = [(name, part) for name, part in blocks.named_modules() if isinstance(part, nn.Linear)]
    for (name, layer), peaks in zip(named, ranges.by_layer(), strict=True):
        blocks.set_submodule(name, Int8Linear(layer, peaks))
