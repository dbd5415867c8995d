"""A zero-mean Laplace error: the default."""

import math

import torch
from torch import Tensor

from uq_perception.uq.interface import Likelihood


def laplace_loss(log_scale: Tensor, error: Tensor) -> Tensor:
    """Returns the negative log likelihood of each error."""
    return math.log(2) + log_scale + error.abs() * torch.exp(-log_scale)


class Laplace(Likelihood):
    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        return laplace_loss(self.log_scale(raw), error)
