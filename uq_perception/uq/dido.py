"""DIDO (Yu, Franchi, Gu and Aldea, AAAI 2024): a Dirichlet posterior over bins of the error."""

import math

import torch
from torch import Tensor, nn

BINS = 32
KL_WEIGHT = 0.001


def equal_count_bins(errors: Tensor, bins: int) -> Tensor:
    """Returns the bin of each of ... x N errors, by its rank among the N."""
    return errors.argsort(dim=-1).argsort(dim=-1) * bins // errors.shape[-1]


def _expected_log(alpha: Tensor) -> Tensor:
    return torch.digamma(alpha) - torch.digamma(alpha.sum(dim=-1, keepdim=True))


def kl_from_flat(alpha: Tensor) -> Tensor:
    """KL(Dir(alpha) || Dir(1)) for ... x K concentrations."""
    log_normaliser = torch.lgamma(alpha.sum(dim=-1)) - torch.lgamma(alpha).sum(dim=-1)
    spread = ((alpha - 1) * _expected_log(alpha)).sum(dim=-1)
    return log_normaliser - math.lgamma(alpha.shape[-1]) + spread


def dirichlet_loss(alpha: Tensor, target: Tensor, kl_weight: float) -> Tensor:
    """Returns the expected cross-entropy of the target bins, plus the weighted KL term."""
    return (
        kl_weight * kl_from_flat(alpha) - _expected_log(alpha).gather(-1, target[..., None])[..., 0]
    )


def vacuity(alpha: Tensor) -> Tensor:
    """K / S for B x K x ... concentrations: 1 with no evidence, and 0 in the limit of much."""
    return 1 / alpha.mean(dim=1, keepdim=True)


class Dido(nn.Module):
    """Concentrations from cosine similarity to prototypes of the supervised features.

    No loss can lower the evidence for things that training never shows. So the evidence is a sum
    of kernels around the prototypes, which falls away from them by construction, and the
    classifier can move it by a bounded factor only.
    """

    SHARPNESS = 12.0

    def __init__(self, width: int, context_width: int, prototypes: int = 256) -> None:
        super().__init__()
        self.prototypes = nn.Buffer(torch.zeros(prototypes, width))
        self.log_counts = nn.Parameter(torch.full((prototypes,), 4.0))
        self.classifier = nn.Conv2d(context_width, BINS, 1)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        """Maps B x h x w x width features and B x C x h x w context to B x K x h x w alphas."""
        similarity = features @ self.prototypes.T
        counts = torch.exp(self.SHARPNESS * (similarity - 1) + self.log_counts).sum(dim=-1)
        return 1 + counts[:, None] * torch.exp(1.5 * torch.tanh(self.classifier(context)))
