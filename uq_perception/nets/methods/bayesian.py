"""Approximate Bayesian methods. Their nets are `single-pu`'s, on the one frozen encoder."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.nets.depth import FEATURES, SHAPE, DepthNet, Shape, as_maps, cells_of
from uq_perception.nets.encoder import CHANNELS
from uq_perception.uq.interface import Cells, PredictiveDistribution
from uq_perception.uq.single_pu import SinglePu

MIN_VARIANCE = 1e-10  # so that it has a log
ENSEMBLE_MEMBERS = 3
PASSES = 8  # of Monte Carlo dropout
PRIOR_PRECISION = 1.0  # of the last layer's weights
INDEPENDENT_POINTS = 16  # a view: neighbouring pixels err together


def total(mean: Tensor, aleatoric: Tensor, epistemic: Tensor) -> PredictiveDistribution:
    """Adds two variances for the error bar. The epistemic score is the second alone."""
    epistemic = epistemic + MIN_VARIANCE
    log_sigma = (aleatoric + epistemic).log() / 2
    return PredictiveDistribution(mean, log_sigma, epistemic.log() / 2)


def mixture(values: Tensor, log_sigmas: Tensor) -> PredictiveDistribution:
    """Mixes Gaussians along the first axis, by the law of total variance."""
    mean = values.mean(dim=0)
    return total(mean, torch.exp(2 * log_sigmas).mean(dim=0), (values - mean).square().mean(dim=0))


class Sampler(nn.Module):
    """A depth net whose epistemic variance is that of a posterior over its weights."""

    def fit_posterior(self, batches: Iterable[tuple[Tensor, Tensor, Tensor, Tensor]]) -> None:
        """Called once trained, with the training views' tokens, colour, camera and points."""


class Ensemble(Sampler):
    """A deep ensemble of decoders (Lakshminarayanan et al., 2017)."""

    def __init__(self, shape: Shape = SHAPE) -> None:
        super().__init__()
        self.members = nn.ModuleList(DepthNet(SinglePu, shape) for _ in range(ENSEMBLE_MEMBERS))

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        predictions = [net(tokens, colour, camera) for net in self.members]
        values, log_sigmas, _ = zip(*predictions, strict=True)
        return mixture(torch.stack(values), torch.stack(log_sigmas))


class McDropout(Sampler):
    """Monte Carlo dropout (Gal and Ghahramani, 2016), on the token channels.

    The masks are drawn once and stored, so that a frame always gets the same answer.
    """

    def __init__(self, shape: Shape = SHAPE) -> None:
        super().__init__()
        self.net = DepthNet(SinglePu, shape)
        ones = torch.ones(PASSES, 1, 1, 1, CHANNELS)
        self.masks = nn.Buffer(F.dropout(ones, self.net.project.dropout))

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        mean = self.net.project.mean  # what a dropped channel reads as
        dropped = (mean + self.masks * (tokens - mean)).flatten(0, 1)
        predicted = self.net(dropped, colour.repeat(PASSES, 1, 1, 1), camera.repeat(PASSES, 1))
        return mixture(*(torch.stack(part.chunk(PASSES)) for part in predicted[:2]))


def with_bias(features: Tensor) -> Tensor:
    return torch.cat([features, torch.ones_like(features[..., :1])], dim=-1)


def posterior_root(features: Tensor, log_sigmas: Tensor) -> Tensor:
    """Returns R, with R R' the posterior covariance of a linear layer with N x F inputs."""
    scaled = (with_bias(features) * torch.exp(-log_sigmas)[:, None]).double()
    precision = scaled.T @ scaled + PRIOR_PRECISION * torch.eye(scaled.shape[1]).to(scaled)
    return torch.linalg.inv(torch.linalg.cholesky(precision)).T.float()


class LastLayerLaplace(Sampler):
    """A Laplace approximation to the last layer's posterior (Kristiadi et al., 2020)."""

    def __init__(self, shape: Shape = SHAPE) -> None:
        super().__init__()
        self.net = DepthNet(SinglePu, shape)
        self.root = nn.Buffer(torch.eye(FEATURES + 1))

    def _read(
        self, *inputs: Tensor, points: Tensor | None = None
    ) -> tuple[Cells, PredictiveDistribution, Tensor]:
        centre, *features = self.net.decode(*inputs)
        cells = cells_of(centre, torch.cat(features, dim=1), points)
        assert self.net.head is not None
        return cells, self.net.head(cells), centre

    def fit_posterior(self, batches: Iterable[tuple[Tensor, Tensor, Tensor, Tensor]]) -> None:
        features = []
        log_sigmas = []
        for *inputs, points in batches:
            cells, predicted, _ = self._read(*inputs, points=points[:, :INDEPENDENT_POINTS])
            assert predicted.log_scale is not None
            features.append(cells.features.flatten(0, 1))
            log_sigmas.append(predicted.log_scale.flatten())
        self.root.copy_(posterior_root(torch.cat(features), torch.cat(log_sigmas)))

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        cells, predicted, centre = self._read(tokens, colour, camera)
        assert predicted.log_scale is not None
        epistemic = (with_bias(cells.features) @ self.root).square().sum(dim=-1)
        aleatoric = torch.exp(2 * predicted.log_scale)
        return as_maps(total(predicted.value, aleatoric, epistemic), centre)
