"""The object head: each cell on a vehicle or a person votes for its box, range, size and yaw."""

import math

import torch
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.model.instances import CHANNELS, Channel
from uq_perception.nets import layers

CELL_PX = PATCH_PX / 2
RARE_LOGIT = -4.0
LOG_TYPICAL_SIDE_PX = math.log(35.0)
LOG_TYPICAL_HEIGHT_M = math.log(1.65)
LOG_TYPICAL_SCALE = math.log(0.06)


def cell_centres(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the 1 x w columns and the h x 1 rows of the head's cells, in the image's pixels."""
    rows, columns = (torch.arange(n, device=maps.device).float() for n in maps.shape[2:])
    return (columns[None] + 0.5) * CELL_PX - 0.5, (rows[:, None] + 0.5) * CELL_PX - 0.5


class ObjectHead(nn.Module):
    """A dense detector. It is told nothing of the camera, so it ranges by an object's size."""

    def __init__(self, width: int = 96, fine: int = 40) -> None:
        super().__init__()
        self.project = layers.TokenProjection(width, 0.2)
        self.context = nn.Sequential(
            layers.ContextBlock(width, 1),
            layers.ContextBlock(width, 2),
            layers.ContextBlock(width, 3),
        )
        self.split = nn.Sequential(nn.Conv2d(2 * width, 4 * fine, 1), nn.PixelShuffle(2))
        self.stem = layers.ColourStem()
        self.edges = layers.conv(layers.ColourStem.WIDTH, fine, stride=2)
        self.fine = nn.Sequential(layers.conv(fine, fine), layers.conv(fine, fine))
        self.vote = nn.Conv2d(fine, CHANNELS, 1)

    def forward(self, tokens: Tensor, colour: Tensor) -> Tensor:
        """Returns the graph's `objects`."""
        local = self.project(tokens)
        detail = self.split(torch.cat([local, self.context(local)], dim=1))
        hidden = detail + self.fine(detail + self.edges(self.stem(colour)))
        raw = self.vote(hidden)
        log_size = LOG_TYPICAL_SIDE_PX + raw[:, Channel.LOG_WIDTH_PX : Channel.LOG_METRES_A_ROW]
        metres = LOG_TYPICAL_HEIGHT_M + 0.3 * raw[:, Channel.LOG_METRES_A_ROW, None]
        parts = (
            raw[:, : Channel.RIGHTWARD] + RARE_LOGIT,
            0.3 * raw[:, Channel.RIGHTWARD : Channel.LOG_WIDTH_PX],
            log_size,
            metres - log_size[:, 1:],
            raw[:, Channel.LOG_SCALE, None] + LOG_TYPICAL_SCALE,
            0.3 * raw[:, Channel.LOG_FOOT : Channel.COS],
            raw[:, Channel.COS :],
        )
        return torch.cat(parts, dim=1)
