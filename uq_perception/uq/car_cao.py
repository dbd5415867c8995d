"""Cao et al. (2017): cross-entropy that gives the true bin's neighbours some credit."""

import torch
from torch import Tensor

from uq_perception.uq.car import Car
from uq_perception.uq.interface import Cells

FALL_OFF = 0.5


class Cao(Car):
    BINS = 50

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        apart = torch.arange(self.BINS, device=target.device) - self.bin_of(target)[..., None]
        credit = torch.exp(-FALL_OFF * apart.square())
        return -(credit * self.logits(cells).log_softmax(dim=-1)).sum(dim=-1).mean()
