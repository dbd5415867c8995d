"""The depth decoder, and the main net that each method makes of it.

The focal length is no input. A scene twice as deep through twice the focal length is the same
image, so the graph multiplies by that ratio exactly, where the decoder could only approximate it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.model.manifest import ARCHITECTURE
from uq_perception.nets import layers
from uq_perception.uq.interface import LOG_TYPICAL_SCALE, Axis, Cells, Head, PredictiveDistribution
from uq_perception.uq.slurp import laplace_loss

LOG_TYPICAL_DEPTH_M = math.log(14.0)
FEATURES = 32
PREFERENCE = (0, 1, 0, 1, 3, 1, 0, 1, 0)  # logits over the nine, before the net adds its own
LOG_DEPTH = Axis(math.log(1.0), math.log(110.0), logarithmic=True)  # 80 m, as zoomed in training
HEAD_POINTS = 1024  # a view, for a head's loss; some have hundreds of bins a point
OWN_SCALE_WEIGHT = 0.03
SHAPE_SHARE = 0.5  # of the loss ignores a view's scale, which the road check will correct


class Shape(NamedTuple):
    """The size of a decoder, which stored weights depend on."""

    width: int
    dilations: tuple[int, ...]  # of its blocks; 0 stands for attention
    column_step: int  # of the attention
    sharp_edges: bool = False
    own_scale: bool = (
        False  # a plain net also predicts its error's scale, as a hint to the side net
    )
    anchored_ldu: bool = False  # see `Ldu`


SHAPES = {
    1: Shape(64, (1, 2, 0, 4, 1), 1),
    2: Shape(96, (1, 0, 2, 0, 4, 1), 3, sharp_edges=True, own_scale=True),
}
SHAPES[3] = SHAPES[2]._replace(anchored_ldu=True)
SHAPE = SHAPES[ARCHITECTURE]


class DepthDecoder(nn.Module):
    """Decodes tokens to log depth in the canonical camera, on a grid of four cells a patch.

    Each cell gives an offset and a gate on the depth of a flat road in its row. The gate lets
    the road carry on into rows that no training camera saw. Cells choose among the nine
    patches around them, by image edges, so that a depth edge need not be a patch wide.
    """

    def __init__(self, shape: Shape = SHAPE, dropout: float = 0.3) -> None:
        super().__init__()
        self.sharp_edges = shape.sharp_edges
        width = shape.width
        self.project = layers.TokenProjection(width, dropout)
        self.place = nn.Conv2d(3, width, 1)
        self.context = nn.Sequential(
            *(
                layers.ContextBlock(width, d)
                if d
                else layers.AttentionBlock(width, shape.column_step)
                for d in shape.dilations
            )
        )
        self.coarse = nn.Conv2d(width, 2, 1)
        self.split = nn.Sequential(nn.Conv2d(2 * width, 4 * 16, 1), nn.PixelShuffle(2))
        self.stem = layers.ColourStem()
        self.fine = nn.Sequential(
            layers.conv(16 + layers.ColourStem.WIDTH, 16), nn.Conv2d(16, 9 + 1, 1)
        )
        self.preference = nn.Buffer(torch.Tensor(PREFERENCE).view(1, 9, 1, 1), persistent=False)

    def decode(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        """Returns B x 1 x 4h x 4w log depth, and two feature maps of FEATURES channels in all."""
        local = self.project(tokens)
        maps = self.context(local + self.place(layers.geometry(camera, local, PATCH_PX)))
        edges = self.stem(colour)
        detail = layers.resize_like(self.split(torch.cat([local, maps], dim=1)), edges)
        hidden = self.fine[0](torch.cat([detail, edges], dim=1))
        fine = self.fine[1](hidden).contiguous()
        choice = (4 * fine[:, :9] + self.preference).softmax(dim=1)
        offset, gate = (
            (choice * layers.resize_like(_neighbours(part), edges)).sum(dim=1, keepdim=True)
            for part in (0.3 * self.coarse(maps)).split(1, dim=1)
        )
        road = layers.geometry(camera, edges, PATCH_PX / 4)[:, 2:]
        centre = LOG_TYPICAL_DEPTH_M + offset + 0.3 * fine[:, 9:] + torch.sigmoid(4 * gate) * road
        return centre, hidden, detail


def sharpened(log_depth: Tensor, reach: int = 2, step: float = 0.2) -> Tensor:
    """Turns each ramp between two surfaces of a B x 1 x h x w map into a step.

    A net hedges at an edge, with a depth at which nothing is. Where the cells beside one differ by
    much, it moves to the nearer or the farther of them, whichever it is more like.
    """
    window = 3, 2 * reach + 1
    far = F.max_pool2d(log_depth, window, 1, (1, reach))
    near = -F.max_pool2d(-log_depth, window, 1, (1, reach))
    span = far - near
    side = torch.sigmoid(12 * (2 * log_depth - near - far) / (span + 0.01))
    strength = ((span - step) / step).clamp(0, 1)
    return log_depth + strength * (near + side * span - log_depth)


def _neighbours(maps: Tensor) -> Tensor:
    """Gathers each cell's 3 x 3 neighbourhood, from B x 1 x h x w to B x 9 x h x w."""
    shifts = torch.eye(9, device=maps.device).view(9, 1, 3, 3)
    return F.conv2d(F.pad(maps, (1, 1, 1, 1), mode="replicate"), shifts)


def cells_of(centre: Tensor, features: Tensor, points: Tensor | None = None) -> Cells:
    """Lists the decoder's cells in row-major order, or just those at a view's `points`."""
    whole = features.mean(dim=(2, 3))
    centre, features = (
        maps.flatten(2) if points is None else layers.at_points(maps, points)
        for maps in (centre, features)
    )
    return Cells(features.transpose(1, 2), centre[:, 0], whole)


def as_maps(predicted: PredictiveDistribution, like: Tensor) -> PredictiveDistribution:
    value, *rest = (None if part is None else part.reshape(like.shape) for part in predicted)
    assert value is not None
    return PredictiveDistribution(value, *rest)


class DepthNet(DepthDecoder):
    """The decoder as a method's main net: plain, or with a head that gives an uncertainty."""

    def __init__(
        self, head: Callable[[int, Axis], Head] | None = None, shape: Shape = SHAPE
    ) -> None:
        super().__init__(shape)
        self.head = head(FEATURES, LOG_DEPTH) if head else None
        self.doubt = None  # the head for its own log scale, as stored weights name it
        if shape.own_scale and not head:
            self.doubt = nn.Sequential(nn.Linear(FEATURES, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        """Predicts canonical log depth, as B x 1 x 4h x 4w maps."""
        centre, *features = self.decode(tokens, colour, camera)
        if self.head:
            predicted = as_maps(self.head(cells_of(centre, torch.cat(features, dim=1))), centre)
        elif self.doubt:
            raw = self.doubt(torch.cat(features, dim=1).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            predicted = PredictiveDistribution(centre, LOG_TYPICAL_SCALE + raw)
        else:
            predicted = PredictiveDistribution(centre)
        if self.sharp_edges:
            return predicted._replace(value=sharpened(predicted.value))
        return predicted

    def loss(self, decoded: tuple[Tensor, ...], points: Tensor, target: Tensor) -> Tensor:
        """Returns the loss for B x N canonical log depths at points that come in random order."""
        centre, *features = decoded
        cells = cells_of(centre, torch.cat(features, dim=1), points[:, :HEAD_POINTS])
        if self.head:
            return self.head.loss(cells, target[:, :HEAD_POINTS])
        error = target - layers.at_points(centre, points)[:, 0]
        shape_error = error - error.median(dim=1, keepdim=True).values
        total = torch.lerp(error.abs().mean(), shape_error.abs().mean(), SHAPE_SHARE)
        if self.doubt:
            log_scale = LOG_TYPICAL_SCALE + self.doubt(cells.features)[..., 0]
            misfit = laplace_loss(log_scale, error[:, :HEAD_POINTS].detach())
            total += OWN_SCALE_WEIGHT * misfit.mean()
        return total
