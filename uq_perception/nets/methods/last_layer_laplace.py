"""A Laplace approximation to the posterior of the last layer (Kristiadi et al., 2020)."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from uq_perception.nets.depth import FEATURES, SHAPE, Shape
from uq_perception.nets.depth_net import DepthNet, as_maps, cells_of
from uq_perception.uq.interface import Cells, PredictiveDistribution
from uq_perception.uq.sampling import Sampler, total
from uq_perception.uq.single_pu import SinglePu

PRIOR_PRECISION = 1.0
INDEPENDENT_POINTS = 16  # a view: neighbouring pixels err together


def with_bias(features: Tensor) -> Tensor:
    return torch.cat([features, torch.ones_like(features[..., :1])], dim=-1)


def posterior_root(features: Tensor, log_sigmas: Tensor) -> Tensor:
    """R with R R' the covariance of a linear layer's weights and bias, from N x F inputs."""
    scaled = (with_bias(features) * torch.exp(-log_sigmas)[:, None]).double()
    precision = scaled.T @ scaled + PRIOR_PRECISION * torch.eye(scaled.shape[1]).to(scaled)
    return torch.linalg.inv(torch.linalg.cholesky(precision)).T.float()


class LastLayerLaplace(Sampler):
    """The output is linear in those weights, so its variance has a closed form."""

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

    def settle(self, batches: Iterable[tuple[Tensor, Tensor, Tensor, Tensor]]) -> None:
        features, log_sigmas = [], []
        for *inputs, points in batches:
            cells, predicted, _ = self._read(*inputs, points=points[:, :INDEPENDENT_POINTS])
            assert predicted.log_scale is not None
            features.append(cells.features.flatten(0, 1))
            log_sigmas.append(predicted.log_scale.flatten())
        self.root.copy_(posterior_root(torch.cat(features), torch.cat(log_sigmas)))

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        cells, predicted, centre = self._read(tokens, colour, camera)
        assert predicted.log_scale is not None
        knowledge = (with_bias(cells.features) @ self.root).square().sum(dim=-1)
        return as_maps(
            total(predicted.value, torch.exp(2 * predicted.log_scale), knowledge), centre
        )
