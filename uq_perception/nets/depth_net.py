"""The depth decoder as a method's main net: plain, or with a head that gives an uncertainty."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from uq_perception.nets.depth import FEATURES, SHAPE, DepthDecoder, Shape, sharpened
from uq_perception.nets.layers import at_points
from uq_perception.uq.interface import LOG_TYPICAL_SCALE, Axis, Cells, Head, PredictiveDistribution
from uq_perception.uq.slurp_laplace import laplace_loss

LOG_DEPTH = Axis(math.log(1.0), math.log(110.0), logarithmic=True)  # 80 m, as zoomed in training
HEAD_POINTS = 1024  # a view, for a head's loss; some have hundreds of bins a point
DOUBT_WEIGHT = 0.03
SHAPE_SHARE = 0.5  # of the loss ignores a view's scale, which the road check will mend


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
    def __init__(
        self, head: Callable[[int, Axis], Head] | None = None, shape: Shape = SHAPE
    ) -> None:
        super().__init__(shape)
        self.head = head(FEATURES, LOG_DEPTH) if head else None
        self.doubt = None
        if shape.own_doubt and not head:
            self.doubt = nn.Sequential(nn.Linear(FEATURES, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        """Predicts canonical log depth, as B x 1 x 4h x 4w maps."""
        centre, *features = self.decode(tokens, colour, camera)
        if self.head:
            predicted = as_maps(self.head(cells_of(centre, torch.cat(features, dim=1))), centre)
        elif self.doubt:
            doubt = self.doubt(torch.cat(features, dim=1).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            predicted = PredictiveDistribution(centre, LOG_TYPICAL_SCALE + doubt)
        else:
            predicted = PredictiveDistribution(centre)
        return (
            predicted._replace(value=sharpened(predicted.value)) if self.sharp_edges else predicted
        )

    def loss(self, decoded: tuple[Tensor, ...], points: Tensor, target: Tensor) -> Tensor:
        """Returns the loss for B x N canonical log depths at points that come in random order."""
        centre, *features = decoded
        cells = cells_of(centre, torch.cat(features, dim=1), points[:, :HEAD_POINTS])
        if self.head:
            return self.head.loss(cells, target[:, :HEAD_POINTS])
        error = target - at_points(centre, points)[:, 0]
        shape_error = error - error.median(dim=1, keepdim=True).values
        total = torch.lerp(error.abs().mean(), shape_error.abs().mean(), SHAPE_SHARE)
        if self.doubt:
            log_scale = LOG_TYPICAL_SCALE + self.doubt(cells.features)[..., 0]
            total += DOUBT_WEIGHT * laplace_loss(log_scale, error[:, :HEAD_POINTS].detach()).mean()
        return total
