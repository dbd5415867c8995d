"""The reference backend: the torch modules themselves, in FP32, on a GPU where there is one."""

import torch

from uq_perception.nets.model import best_device, load_network
from uq_perception.runtime.graph import INPUTS, OUTPUTS, Tensors
from uq_perception.runtime.model_folder import ModelFolder


class Runner:
    def __init__(self, model: ModelFolder) -> None:
        self._device = best_device()
        self._network = load_network(model).to(self._device)

    def __call__(self, inputs: Tensors) -> Tensors:
        with torch.inference_mode():
            outputs = self._network(*(torch.tensor(inputs[n], device=self._device) for n in INPUTS))
        return {name: values.cpu().numpy() for name, values in zip(OUTPUTS, outputs, strict=True)}
