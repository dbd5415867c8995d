"""The loss of SLURP's released code: cross-entropy against the error squashed by tanh."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.interface import LOG_TYPICAL_SCALE, Likelihood


class SquashedError(Likelihood):
    """`gain` is lambda: 1/80 for metres in that code, and 1 here for errors that are relative."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def logit(self, raw: Tensor) -> Tensor:
        return LOG_TYPICAL_SCALE + math.log(self.gain) + raw[..., 0]

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        target = torch.tanh(self.gain * error.abs())
        return F.binary_cross_entropy_with_logits(self.logit(raw), target, reduction="none")

    def log_scale(self, raw: Tensor) -> Tensor:
        """Returns the log of atanh(sigmoid(logit)) / gain, in a form that does not saturate."""
        return torch.log(F.softplus(self.logit(raw) + math.log(2)) / (2 * self.gain) + 1e-6)
