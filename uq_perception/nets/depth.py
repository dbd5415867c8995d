"""The depth decoder."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.layers import (
    AttentionBlock,
    ColourStem,
    ContextBlock,
    TokenProjection,
    conv,
    geometry,
    resize_like,
)

LOG_TYPICAL_DEPTH_M = math.log(14.0)
FEATURES = 32
PREFERENCE = (0, 1, 0, 1, 3, 1, 0, 1, 0)  # logits over the nine, before the net has a say


class DepthDecoder(nn.Module):
    """Tokens to log depth in the canonical camera, on a grid of four cells a patch.

    Each cell gives an offset and a gate on the depth of a flat road in its row. The gate lets
    the road carry on into rows that no training camera saw. Cells choose among the nine
    patches around them, by image edges, so that a depth edge need not be a patch wide.
    """

    def __init__(self, width: int = 64, dropout: float = 0.15) -> None:
        super().__init__()
        self.project = TokenProjection(width, dropout)
        self.place = nn.Conv2d(3, width, 1)
        self.context = nn.Sequential(
            ContextBlock(width, 1),
            ContextBlock(width, 2),
            AttentionBlock(width),
            ContextBlock(width, 4),
            ContextBlock(width, 1),
        )
        self.coarse = nn.Conv2d(width, 2, 1)
        self.split = nn.Sequential(nn.Conv2d(2 * width, 4 * 16, 1), nn.PixelShuffle(2))
        self.stem = ColourStem()
        self.fine = nn.Sequential(conv(16 + ColourStem.WIDTH, 16), nn.Conv2d(16, 9 + 1, 1))
        self.preference = nn.Buffer(torch.Tensor(PREFERENCE).view(1, 9, 1, 1), persistent=False)

    def decode(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        """Returns B x 1 x 4h x 4w log depth, and two feature maps of FEATURES channels in all."""
        local = self.project(tokens)
        maps = self.context(local + self.place(geometry(camera, local, PATCH_PX)))
        edges = self.stem(colour)
        detail = resize_like(self.split(torch.cat([local, maps], dim=1)), edges)
        hidden = self.fine[0](torch.cat([detail, edges], dim=1))
        fine = self.fine[1](hidden)
        choice = (4 * fine[:, :9] + self.preference).softmax(dim=1)
        offset, gate = (
            (choice * resize_like(_neighbours(part), edges)).sum(dim=1, keepdim=True)
            for part in (0.3 * self.coarse(maps)).split(1, dim=1)
        )
        road = geometry(camera, edges, PATCH_PX / 4)[:, 2:]
        centre = LOG_TYPICAL_DEPTH_M + offset + 0.3 * fine[:, 9:] + torch.sigmoid(4 * gate) * road
        return centre, hidden, detail


def _neighbours(maps: Tensor) -> Tensor:
    """Gathers each cell's 3 x 3 neighbourhood, from B x 1 x h x w to B x 9 x h x w."""
    shifts = torch.eye(9, device=maps.device).view(9, 1, 3, 3)
    return F.conv2d(F.pad(maps, (1, 1, 1, 1), mode="replicate"), shifts)
