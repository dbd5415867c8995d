"""SORN (Diaz and Marathe, 2019): soft ordinal labels, a KL loss, and the likeliest bin."""

import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.car import Car
from uq_perception.uq.interface import Cells


class Sorn(Car):
    BINS = 120

    def decode(self, logits: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        value = self.axis.low + self.step * (logits.argmax(dim=-1).float() + 0.5)
        return value, logits.softmax(dim=-1)

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        labels = (-(self.even_centres - target[..., None]).abs()).softmax(dim=-1)
        said = self.logits(cells).log_softmax(dim=-1)
        return F.kl_div(said.flatten(0, 1), labels.flatten(0, 1), reduction="batchmean")
