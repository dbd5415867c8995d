"""SLURP (Yu, Franchi and Aldea, BMVC 2021): a side net that predicts a frozen net's error."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.depth import LOG_TYPICAL_DEPTH_M
from uq_perception.nets.layers import ContextBlock, TokenProjection, conv, geometry, resize_like

WIDTH = 24


class SideEncoder(nn.Module):
    """Image features, and a pyramid of the predicted depth."""

    def __init__(self, dropout: float = 0.5) -> None:
        super().__init__()
        self.image = TokenProjection(16, dropout)
        self.depth_fine = conv(6, 8)
        self.depth_middle = conv(8, 16, stride=2)
        self.depth_coarse = conv(16, WIDTH, stride=2)
        self.fuse_coarse = nn.Sequential(conv(16 + WIDTH, WIDTH), ContextBlock(WIDTH, 2))

    def encode(self, tokens: Tensor, log_depth: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        """Features on the grid of canonical `log_depth`, on one of half that, and on patches."""
        depth = log_depth - LOG_TYPICAL_DEPTH_M
        place = geometry(camera, depth, PATCH_PX / 4)
        behind = F.max_pool2d(depth, 3, 1, 1) - depth
        before = F.max_pool2d(-depth, 3, 1, 1) + depth
        cues = [depth, depth - place[:, 2:], 5 * behind, 5 * before, place[:, :2]]
        fine = self.depth_fine(torch.cat(cues, dim=1))
        middle = self.depth_middle(fine)
        coarse = self.fuse_coarse(torch.cat([self.image(tokens), self.depth_coarse(middle)], dim=1))
        return fine, middle, coarse


class Slurp(SideEncoder):
    """Fuses the encoder's levels from coarse to fine."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.fuse_middle = conv(WIDTH + 16, 8)
        self.fuse_fine = conv(8 + 8, 8)
        self.sides = nn.ModuleList(nn.Conv2d(width, outputs, 1) for width in (WIDTH, 8, 8))

    def forward(self, tokens: Tensor, log_depth: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the error distribution's raw parameters for each cell, and patch features."""
        fine, middle, coarse = self.encode(tokens, log_depth, camera)
        middle = self.fuse_middle(torch.cat([resize_like(coarse, middle), middle], dim=1))
        fine = self.fuse_fine(torch.cat([resize_like(middle, fine), fine], dim=1))
        sides = [
            resize_like(side(level), fine)
            for side, level in zip(self.sides, (coarse, middle, fine), strict=True)
        ]
        return sides[0] + sides[1] + sides[2], coarse
