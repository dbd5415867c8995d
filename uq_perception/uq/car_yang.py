"""Yang et al. (2019): each bin is its own yes-or-no question, against a Gaussian bump."""

import torch
import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.car import Car
from uq_perception.uq.interface import Cells

BUMP_SIGMA_BINS = 1.5


class Yang(Car):
    BINS = 128

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        sigmas = (self.even_centres - target[..., None]) / (BUMP_SIGMA_BINS * self.step)
        bump = torch.exp(-sigmas.square() / 2)
        return self.BINS * F.binary_cross_entropy_with_logits(self.logits(cells), bump)
