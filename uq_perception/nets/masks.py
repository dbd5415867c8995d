"""A segmentation head with edges finer than a patch, used for sky and for obstacles."""

import torch
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.layers import ContextBlock, TokenProjection, resize, resize_like

MAX_COLOUR_VOTE = 5.0
CERTAINLY_NOT_LOGIT = -30.0


class MaskHead(nn.Module):
    """A binary segmentation head, in which tokens choose a local linear classifier of colour."""

    def __init__(self, stride_px: int, width: int = 48, *, standardise: bool = True) -> None:
        super().__init__()
        self.stride_px = stride_px
        self.body = nn.Sequential(
            TokenProjection(width, 0.2, standardise=standardise), ContextBlock(width, 1), nn.ReLU()
        )
        self.classifiers = nn.Sequential(nn.Conv2d(width, 4 * 7, 1), nn.PixelShuffle(2))

    def silenced(self) -> "MaskHead":
        """Makes it answer no everywhere, for when there is nothing to train it on."""
        last = self.classifiers[0]
        with torch.no_grad():
            for values in last.parameters():
                values.zero_()
            last.get_parameter("bias")[:4] = CERTAINLY_NOT_LOGIT
        return self

    def forward(self, tokens: Tensor, colour: Tensor) -> Tensor:
        """Logits, B x 1 x H/stride x W/stride."""
        if self.stride_px > 1:
            rows, columns = colour.shape[2] // self.stride_px, colour.shape[3] // self.stride_px
            colour = resize(colour, rows, columns)
        patch_px = PATCH_PX // self.stride_px
        contrast = colour - resize_like(nn.functional.avg_pool2d(colour, patch_px), colour)
        weights = resize_like(self.classifiers(self.body(tokens)), colour)
        cues = torch.cat([colour, 3 * contrast], dim=1)
        # Bounded, so that colour places an edge but a glint on a car never turns into sky.
        vote = torch.tanh((weights[:, 1:] * cues).sum(dim=1, keepdim=True) / MAX_COLOUR_VOTE)
        return weights[:, :1] + MAX_COLOUR_VOTE * vote
