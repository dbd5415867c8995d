"""What the sampling methods share. Their nets are `single-pu`'s, on the one frozen encoder."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from uq_perception.uq.interface import PredictiveDistribution

FLOOR = 1e-10  # of a variance, so that it has a log


def total(
    mean: Tensor, data_variance: Tensor, knowledge_variance: Tensor
) -> PredictiveDistribution:
    """Adds both variances for the error bar. The epistemic score is the second alone."""
    knowledge_variance = knowledge_variance + FLOOR
    return PredictiveDistribution(
        mean, (data_variance + knowledge_variance).log() / 2, knowledge_variance.log() / 2
    )


def mixture(values: Tensor, log_sigmas: Tensor) -> PredictiveDistribution:
    """Mixes Gaussians along the first axis, by the law of total variance."""
    mean = values.mean(dim=0)
    return total(mean, torch.exp(2 * log_sigmas).mean(dim=0), (values - mean).square().mean(dim=0))


class Sampler(nn.Module):
    def settle(self, batches: Iterable[tuple[Tensor, Tensor, Tensor, Tensor]]) -> None:
        """Called once trained, with the training views' tokens, colour, camera and points."""
