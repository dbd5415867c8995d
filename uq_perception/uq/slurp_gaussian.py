"""A zero-mean Gaussian error."""

import math

import torch
from torch import Tensor

from uq_perception.uq.interface import Likelihood


class Gaussian(Likelihood):
    """The scale is its standard deviation."""

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        log_sigma = self.log_scale(raw)
        return math.log(2 * math.pi) / 2 + log_sigma + (error * torch.exp(-log_sigma)).square() / 2
