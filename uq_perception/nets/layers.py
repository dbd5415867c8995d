"""Building blocks of the decoder and the heads."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.encoder import CHANNELS
from uq_perception.nets.transformer import attend


def resize(maps: Tensor, rows: int, columns: int) -> Tensor:
    """Bilinear, on the same pixel centres as `cv2.resize`."""
    return F.interpolate(maps, (rows, columns), mode="bilinear", align_corners=False)


def resize_like(maps: Tensor, other: Tensor) -> Tensor:
    return resize(maps, other.shape[2], other.shape[3])


def at_points(maps: Tensor, points: Tensor) -> Tensor:
    """Reads B x C x h x w maps at a view's B x N x 3 points, as B x C x N."""
    places = points[:, None, :, :2]
    return F.grid_sample(maps, places, padding_mode="border", align_corners=False)[:, :, 0]


def conv(inputs: int, outputs: int, dilation: int = 1, stride: int = 1) -> nn.Sequential:
    """Makes a 3 x 3 convolution followed by a ReLU."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.ReLU())


def geometry(camera: Tensor, maps: Tensor, cell_px: float) -> Tensor:
    """Describes where each cell of `maps` looks, as B x 3 x h x w.

    The channels are the offset below the principal point, the distance beside it, and the log
    depth of a flat road in that row, up to a constant and capped at the horizon.
    """
    rows = torch.arange(maps.shape[2], device=maps.device).float().view(1, 1, -1, 1)
    columns = torch.arange(maps.shape[3], device=maps.device).float().view(1, 1, 1, -1)
    right_px = (columns + 0.5) * cell_px - 0.5 - camera[:, 0].view(-1, 1, 1, 1)
    down_px = (rows + 0.5) * cell_px - 0.5 - camera[:, 1].view(-1, 1, 1, 1) + 0 * right_px
    road = -torch.log((down_px.clamp(min=0) + 4) / 45)
    beside = (right_px.abs() / 300).clamp(max=1.2) + 0 * down_px
    return torch.cat([(down_px / 100).clamp(-1.2, 1.8), beside, road], dim=1)


class TokenProjection(nn.Module):
    """Encoder tokens, B x h x w x CHANNELS, to a narrow B x width x h x w map.

    A few of DINOv2's channels are twenty times the rest, so `standardise` evens them out.
    """

    def __init__(self, width: int, dropout: float, *, standardise: bool = True) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(CHANNELS))
        self.gain = nn.Buffer(torch.ones(CHANNELS) / 4)
        self.standardise = standardise
        self.dropout = dropout  # of whole channels
        self.linear = nn.Linear(CHANNELS, width)

    def standardise_for(self, tokens: Tensor) -> None:
        """Sets the mean and gain from N x CHANNELS typical tokens."""
        self.mean.copy_(tokens.mean(dim=0))
        self.gain.copy_(0.4 / (tokens.std(dim=0) + 0.01))

    def forward(self, tokens: Tensor) -> Tensor:
        # Scaling and dropout are folded into the weights, which are far fewer than the tokens.
        weight = self.linear.weight * self.gain
        if self.training:
            kept = F.dropout(tokens.new_ones(len(tokens), CHANNELS, 1), self.dropout)
            weights = weight.T * kept
            biases = self.linear.bias - (self.mean[:, None] * weights).sum(dim=1, keepdim=True)
            maps = torch.baddbmm(biases, tokens.flatten(1, 2), weights)
            maps = maps.unflatten(1, tokens.shape[1:3])
        else:
            maps = F.linear(tokens, weight, self.linear.bias - weight @ self.mean)
        return maps.permute(0, 3, 1, 2)


class AttentionBlock(nn.Module):
    """Residual self-attention, by which the top of an object learns where its foot stands.

    Only every `column_step`-th column gives keys and values, which saves time.
    """

    def __init__(self, width: int, column_step: int = 1) -> None:
        super().__init__()
        self.column_step = column_step
        self.norm = nn.LayerNorm(width)
        self.ask = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        # The scale is folded into the query's weights, as `attend` wants.
        gains = torch.tensor([(width / 2) ** -0.5, 1, 1]).repeat_interleave(width)
        self.gain = nn.Buffer(gains, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        cells = self.norm(maps.permute(0, 2, 3, 1))
        cells = F.linear(cells, self.ask.weight * self.gain[:, None], self.ask.bias * self.gain)
        query, *answering = cells.split(self.mix.in_features, 3)
        query, key, value = (
            part.flatten(1, 2).unflatten(2, (2, -1)).transpose(1, 2)
            for part in (query, *(one[:, :, :: self.column_step] for one in answering))
        )
        answer = attend(query, key, value).transpose(1, 2).flatten(2)
        return maps + self.mix(answer).transpose(1, 2).reshape(maps.shape)


class ContextBlock(nn.Module):
    """A residual block that sees a dilated neighbourhood and the mean of the whole frame."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.whole = nn.Conv2d(width, width, 1)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, maps: Tensor) -> Tensor:
        context = self.local(maps) + self.whole(maps.mean(dim=(2, 3), keepdim=True))
        return maps + self.mix(F.relu(context))


class ColourStem(nn.Module):
    """Image edges on a grid of four cells a patch, which tokens are too coarse to place."""

    WIDTH = 8

    def __init__(self) -> None:
        super().__init__()
        self.layer = conv(3, self.WIDTH, stride=2)

    def forward(self, colour: Tensor) -> Tensor:
        rows, columns = colour.shape[2] // PATCH_PX, colour.shape[3] // PATCH_PX
        small = resize(colour, 8 * rows, 8 * columns)
        return self.layer(small.contiguous(memory_format=torch.channels_last))  # faster on a CPU
