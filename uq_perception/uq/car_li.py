"""Li et al. (2018): one-hot targets and plain cross-entropy."""

import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.car import Car
from uq_perception.uq.interface import Cells


class Li(Car):
    BINS = 150

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(cells).flatten(0, 1), self.bin_of(target).flatten())
