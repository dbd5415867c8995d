"""Evidential regression (Amini et al., 2020): a normal-inverse-gamma prior over the error."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.interface import LOG_TYPICAL_SCALE, Likelihood

EVIDENCE_WEIGHT = 0.01


class NormalInverseGamma(Likelihood):
    outputs = 3

    def parameters(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns nu, alpha and beta."""
        nu, alpha = F.softplus(raw[..., 1]) + 1e-3, F.softplus(raw[..., 2]) + 1.001
        return nu, alpha, torch.exp(2 * (LOG_TYPICAL_SCALE + raw[..., 0]))

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        """Returns the predicted Student's t's loss, plus a charge on evidence where it errs."""
        nu, alpha, beta = self.parameters(raw)
        omega = 2 * beta * (1 + nu)
        surprise = (alpha + 0.5) * torch.log1p(nu * error.square() / omega)
        normaliser = torch.log(math.pi * omega / nu) / 2 + alpha.lgamma() - (alpha + 0.5).lgamma()
        return surprise + normaliser + EVIDENCE_WEIGHT * error.abs() * (2 * nu + alpha)

    def log_scale(self, raw: Tensor) -> Tensor:
        """Returns the log of the Student's t's width, as its variance may be unbounded."""
        nu, alpha, beta = self.parameters(raw)
        return torch.log(beta * (1 + nu) / (nu * alpha)) / 2

    def log_epistemic(self, raw: Tensor) -> Tensor:
        """Returns the log of the standard deviation of the mean."""
        nu, alpha, beta = self.parameters(raw)
        return torch.log(beta / (nu * (alpha - 1))) / 2
