"""A generalised Gaussian error, whose shape is learnt too: 1 is Laplace, and 2 is Gaussian."""

import math

import torch
from torch import Tensor

from uq_perception.uq.interface import LOG_TYPICAL_SCALE, Likelihood

SHAPES = (0.5, 2.5)


def log_gamma(x: Tensor) -> Tensor:
    """Stirling's series three steps up, since ONNX has no such operator. For x over 0."""
    y = x + 3
    series = (y - 0.5) * y.log() - y + math.log(2 * math.pi) / 2 + 1 / (12 * y) - 1 / (360 * y**3)
    return series - (x * (x + 1) * (x + 2)).log()


class GeneralizedGaussian(Likelihood):
    outputs = 2

    def parameters(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Returns log alpha and beta."""
        beta = SHAPES[0] + (SHAPES[1] - SHAPES[0]) * torch.sigmoid(raw[..., 1] - 1)
        return LOG_TYPICAL_SCALE + raw[..., 0], beta

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        log_alpha, beta = self.parameters(raw)
        distance = torch.exp(beta * (error.abs().clamp(min=1e-8).log() - log_alpha))
        return distance + math.log(2) + log_alpha - beta.log() + torch.lgamma(1 / beta)

    def log_scale(self, raw: Tensor) -> Tensor:
        """Returns the log of the mean absolute error."""
        log_alpha, beta = self.parameters(raw)
        return log_alpha + log_gamma(2 / beta) - log_gamma(1 / beta)
