"""SLURP (Yu, Franchi and Aldea, BMVC 2021): the distributions of a frozen net's error.

The side net in `nets/slurp.py` predicts their parameters, and is trained by their losses.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.interface import LOG_TYPICAL_SCALE, Likelihood

MIN_BETA, MAX_BETA = 0.5, 2.5  # of the generalised Gaussian
EVIDENCE_WEIGHT = 0.01  # of the evidential regulariser


def laplace_loss(log_scale: Tensor, error: Tensor) -> Tensor:
    """Returns the negative log likelihood of each error under a zero-mean Laplace distribution."""
    return math.log(2) + log_scale + error.abs() * torch.exp(-log_scale)


class Laplace(Likelihood):
    """A zero-mean Laplace error: the default. Its scale is the mean absolute error."""

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        return laplace_loss(self.log_scale(raw), error)


class Gaussian(Likelihood):
    """A zero-mean Gaussian error. Its scale is the standard deviation."""

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        log_sigma = self.log_scale(raw)
        return math.log(2 * math.pi) / 2 + log_sigma + (error * torch.exp(-log_sigma)).square() / 2


def log_gamma(x: Tensor) -> Tensor:
    """Returns log Gamma(x) for x over 0, by Stirling's series, as ONNX has no such operator."""
    y = x + 3
    series = (y - 0.5) * y.log() - y + math.log(2 * math.pi) / 2 + 1 / (12 * y) - 1 / (360 * y**3)
    return series - (x * (x + 1) * (x + 2)).log()


class GeneralizedGaussian(Likelihood):
    """A generalised Gaussian error, with a learnt shape beta: 1 is Laplace, and 2 Gaussian."""

    outputs = 2

    def parameters(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Returns log alpha and beta."""
        beta = MIN_BETA + (MAX_BETA - MIN_BETA) * torch.sigmoid(raw[..., 1] - 1)
        return LOG_TYPICAL_SCALE + raw[..., 0], beta

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        log_alpha, beta = self.parameters(raw)
        distance = torch.exp(beta * (error.abs().clamp(min=1e-8).log() - log_alpha))
        return distance + math.log(2) + log_alpha - beta.log() + torch.lgamma(1 / beta)

    def log_scale(self, raw: Tensor) -> Tensor:
        """Returns the log of the mean absolute error."""
        log_alpha, beta = self.parameters(raw)
        return log_alpha + log_gamma(2 / beta) - log_gamma(1 / beta)


class NormalInverseGamma(Likelihood):
    """Evidential regression (Amini et al., 2020): a normal-inverse-gamma prior on the error."""

    outputs = 3

    def parameters(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns nu, alpha and beta."""
        nu = F.softplus(raw[..., 1]) + 1e-3
        alpha = F.softplus(raw[..., 2]) + 1.001
        return nu, alpha, torch.exp(2 * (LOG_TYPICAL_SCALE + raw[..., 0]))

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        """Returns the Student's t's negative log likelihood, plus the evidential regulariser."""
        nu, alpha, beta = self.parameters(raw)
        omega = 2 * beta * (1 + nu)
        misfit = (alpha + 0.5) * torch.log1p(nu * error.square() / omega)
        normaliser = torch.log(math.pi * omega / nu) / 2 + alpha.lgamma() - (alpha + 0.5).lgamma()
        return misfit + normaliser + EVIDENCE_WEIGHT * error.abs() * (2 * nu + alpha)

    def log_scale(self, raw: Tensor) -> Tensor:
        """Returns the log of the Student's t's width, as its variance may be unbounded."""
        nu, alpha, beta = self.parameters(raw)
        return torch.log(beta * (1 + nu) / (nu * alpha)) / 2

    def log_epistemic(self, raw: Tensor) -> Tensor:
        """Returns the log of the standard deviation of the mean."""
        nu, alpha, beta = self.parameters(raw)
        return torch.log(beta / (nu * (alpha - 1))) / 2


class SquashedError(Likelihood):
    """The loss of SLURP's released code: binary cross-entropy against tanh(gain x |error|).

    `gain` is its lambda: 1/80 for metres in that code, and 1 here for errors that are relative.
    """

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
