"""DIDO (Yu, Franchi, Gu and Aldea, AAAI 2024): epistemic uncertainty for a frozen regressor.

The error is discretised into K bins, and a head predicts a Dirichlet posterior over them. It is
flat where training left no evidence, which marks an input as out of distribution.

"""

import math

import torch
from torch import Tensor, nn

from uq_perception.uq.interface import zero_linear

BINS = 32
PROTOTYPES = 256
KL_WEIGHT = 0.001  # small, to leave room between the scores of familiar and strange input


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
    prior = kl_weight * kl_from_flat(alpha)
    return prior - _expected_log(alpha).gather(-1, target[..., None])[..., 0]


def vacuity(alpha: Tensor) -> Tensor:
    """Returns DIDO's score, K / S, of B x K x ... concentrations. It is 1 with no evidence."""
    return 1 / alpha.mean(dim=1, keepdim=True)


class DirichletHead(nn.Module):
    """Predicts each cell's K Dirichlet concentrations, whose sum S is the evidence for it."""

    UNMEASURED_WEIGHT = 0.0  # of the KL term alone, at cells with no truth

    def __init__(self, width: int, context_width: int, prototypes: int = PROTOTYPES) -> None:
        super().__init__()
        self.prototypes = nn.Buffer(torch.zeros(prototypes, width))
        self.classifier = nn.Conv2d(context_width, BINS, 1)

    def move_to(self, prototypes: Tensor) -> None:
        """Takes other prototypes of the supervised features, and forgets those it had."""
        self.prototypes.copy_(prototypes)

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        """Maps B x h x w x width features and B x C x h x w context to B x K x h x w alphas."""
        raise NotImplementedError


class Dido(DirichletHead):
    """DIDO in our form, whose evidence is a sum of kernels around the prototypes.

    No loss can lower the evidence for objects that training never shows. Kernels fall away from
    the supervised features by construction, and the classifier moves them by a bounded factor.
    """

    SHARPNESS = 12.0
    UNMEASURED_WEIGHT = 4.0

    def __init__(self, width: int, context_width: int, prototypes: int = PROTOTYPES) -> None:
        super().__init__(width, context_width, prototypes)
        self.log_counts = nn.Parameter(torch.full((prototypes,), 4.0))

    @torch.no_grad()
    def move_to(self, prototypes: Tensor) -> None:
        super().move_to(prototypes)
        self.log_counts.fill_(self.log_counts.mean())

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        similarity = features @ self.prototypes.T
        counts = torch.exp(self.SHARPNESS * (similarity - 1) + self.log_counts).sum(dim=-1)
        return 1 + counts[:, None] * torch.exp(1.5 * torch.tanh(self.classifier(context)))


class ThesisDido(DirichletHead):
    """DIDO in the thesis's form: alpha is exp(logits) + 1, from the side net's own features."""

    MAX_LOGIT = 20.0  # only against overflow

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        return 1 + torch.exp(self.logits(features, context).clamp(max=self.MAX_LOGIT))

    def logits(self, _: Tensor, context: Tensor) -> Tensor:
        return self.classifier(context)


class ThesisDidoOnPrototypes(ThesisDido):
    """DIDO in the thesis's form, whose logits also read the similarities to the prototypes."""

    def __init__(self, width: int, context_width: int, prototypes: int = PROTOTYPES) -> None:
        super().__init__(width, context_width, prototypes)
        self.from_similarity = zero_linear(prototypes, BINS)

    def logits(self, features: Tensor, context: Tensor) -> Tensor:
        by_prototypes = self.from_similarity(features @ self.prototypes.T).permute(0, 3, 1, 2)
        return self.classifier(context) + by_prototypes
