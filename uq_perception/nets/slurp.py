"""SLURP (Yu, Franchi and Aldea, BMVC 2021): a side net that predicts a frozen net's error.

It encodes the prediction, joins it with the frozen image features, and fuses the two from coarse
to fine into the parameters of one of the error distributions in `uq/slurp.py`.

"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.depth import LOG_TYPICAL_DEPTH_M
from uq_perception.nets.layers import ContextBlock, TokenProjection, conv, geometry, resize_like

WIDTH = 24
IMAGE_WIDTH = 16
DEPTH_CUES = 6
DROPOUT = 0.5  # of the image features' channels


class SideEncoder(nn.Module):
    """SLURP's encoder, which joins image features with a pyramid of cues from the prediction.

    By default the prediction is depth, after which stored models name the layers. For another
    task, give the number of `cues`, and an `image` layer that makes IMAGE_WIDTH channels.
    """

    def __init__(self, image: nn.Module | None = None, cues: int = DEPTH_CUES) -> None:
        super().__init__()
        self.image = image or TokenProjection(IMAGE_WIDTH, DROPOUT)
        self.depth_fine = conv(cues, 8)
        self.depth_middle = conv(8, 16, stride=2)
        self.depth_coarse = conv(16, WIDTH, stride=2)
        self.fuse_coarse = nn.Sequential(conv(IMAGE_WIDTH + WIDTH, WIDTH), ContextBlock(WIDTH, 2))

    def encode(self, features: Tensor, cues: Tensor) -> tuple[Tensor, ...]:
        """Gives maps on the grid of `cues`, on half of it, and on a quarter, as `features` are."""
        fine = self.depth_fine(cues)
        middle = self.depth_middle(fine)
        both = [self.image(features), self.depth_coarse(middle)]
        return fine, middle, self.fuse_coarse(torch.cat(both, dim=1))


class Fusion(SideEncoder):
    """SLURP's fusion block, which sums an output from each of the encoder's three levels."""

    def __init__(
        self, outputs: int, image: nn.Module | None = None, cues: int = DEPTH_CUES
    ) -> None:
        super().__init__(image, cues)
        self.fuse_middle = conv(WIDTH + 16, 8)
        self.fuse_fine = conv(8 + 8, 8)
        self.sides = nn.ModuleList(nn.Conv2d(width, outputs, 1) for width in (WIDTH, 8, 8))

    def fuse(self, features: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the error distribution's raw parameters for each cell, and the coarse level."""
        fine, middle, coarse = self.encode(features, cues)
        middle = self.fuse_middle(torch.cat([resize_like(coarse, middle), middle], dim=1))
        fine = self.fuse_fine(torch.cat([resize_like(middle, fine), fine], dim=1))
        sides = [
            resize_like(side(level), fine)
            for side, level in zip(self.sides, (coarse, middle, fine), strict=True)
        ]
        return sides[0] + sides[1] + sides[2], coarse


class Slurp(Fusion):
    """SLURP for depth: tokens and a log depth in, the parameters of its error out."""

    def forward(self, tokens: Tensor, log_depth: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
        return self.fuse(tokens, depth_cues(log_depth, camera))


def depth_cues(log_depth: Tensor, camera: Tensor) -> Tensor:
    """Describes canonical log depth by its value, gap to a flat road, steps and position."""
    depth = log_depth - LOG_TYPICAL_DEPTH_M
    position = geometry(camera, depth, PATCH_PX / 4)
    behind = F.max_pool2d(depth, 3, 1, 1) - depth
    before = F.max_pool2d(-depth, 3, 1, 1) + depth
    return torch.cat(
        [depth, depth - position[:, 2:], 5 * behind, 5 * before, position[:, :2]], dim=1
    )
