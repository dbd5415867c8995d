"""The depth decoder as a method's main net: plain, or with a head that gives an uncertainty."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from uq_perception.nets.depth import FEATURES, DepthDecoder
from uq_perception.nets.layers import at_points
from uq_perception.uq.interface import Axis, Cells, Head, PredictiveDistribution

LOG_DEPTH = Axis(math.log(1.0), math.log(110.0), logarithmic=True)  # 80 m, as zoomed in training
HEAD_POINTS = 1024  # a view, for a head's loss; some have hundreds of bins a point


def cells_of(centre: Tensor, features: Tensor, points: Tensor | None = None) -> Cells:
    """Lists the decoder's cells in row-major order, or just those at a view's `points`."""
    whole = features.mean(dim=(2, 3))
    centre, features = (
        maps.flatten(2) if points is None else at_points(maps, points)
        for maps in (centre, features)
    )
    return Cells(features.transpose(1, 2), centre[:, 0], whole)


def as_maps(predicted: PredictiveDistribution, like: Tensor) -> PredictiveDistribution:
    value, *rest = (None if part is None else part.reshape(like.shape) for part in predicted)
    assert value is not None
    return PredictiveDistribution(value, *rest)


class DepthNet(DepthDecoder):
    def __init__(self, head: Callable[[int, Axis], Head] | None = None) -> None:
        super().__init__()
        self.head = head(FEATURES, LOG_DEPTH) if head else None

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        """Predicts canonical log depth, as B x 1 x 4h x 4w maps."""
        centre, *features = self.decode(tokens, colour, camera)
        if self.head is None:
            return PredictiveDistribution(centre)
        return as_maps(self.head(cells_of(centre, torch.cat(features, dim=1))), centre)

    def loss(self, decoded: tuple[Tensor, ...], points: Tensor, target: Tensor) -> Tensor:
        """Returns the loss for B x N canonical log depths at points that come in random order."""
        centre, *features = decoded
        if self.head is None:
            return (target - at_points(centre, points)[:, 0]).abs().mean()
        cells = cells_of(centre, torch.cat(features, dim=1), points[:, :HEAD_POINTS])
        return self.head.loss(cells, target[:, :HEAD_POINTS])
