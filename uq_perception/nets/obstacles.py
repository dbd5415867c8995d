"""The head that finds small and thin things on the road, down to a few pixels."""

import torch
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets import layers
from uq_perception.nets.masks import CERTAINLY_NOT_LOGIT

RARE_LOGIT = -5.0


class ObstacleHead(nn.Module):
    """Convolutions on the image's own pixels, which the tokens tell what lies around them."""

    def __init__(self, width: int = 64, fine: int = 16) -> None:
        super().__init__()
        self.project = layers.TokenProjection(width, 0.25)
        self.context = nn.Sequential(layers.ContextBlock(width, 1), layers.ContextBlock(width, 2))
        self.split = nn.Sequential(nn.Conv2d(2 * width, 4 * fine, 1), nn.PixelShuffle(2))
        self.stem = nn.Sequential(nn.Conv2d(3, fine, 6, 4, 1), nn.ReLU(), nn.Conv2d(fine, fine, 1))
        self.fine = nn.Sequential(layers.conv(fine, fine), layers.conv(fine, fine, dilation=2))
        self.logits = nn.Conv2d(fine, 4, 1)

    def silenced(self) -> "ObstacleHead":
        """Makes it answer no everywhere, for when there is nothing to train it on."""
        with torch.no_grad():
            self.logits.weight.zero_()
            self.logits.get_parameter("bias").fill_(CERTAINLY_NOT_LOGIT)
        return self

    def forward(self, tokens: Tensor, colour: Tensor) -> Tensor:
        """Returns B x 1 x 8h x 8w logits."""
        rows, columns = colour.shape[2] // PATCH_PX, colour.shape[3] // PATCH_PX
        pixels = layers.resize(colour, 16 * rows, 16 * columns)
        edges = self.stem(pixels.contiguous(memory_format=torch.channels_last))
        local = self.project(tokens)
        around = self.split(torch.cat([local, self.context(local)], dim=1))
        joined = layers.resize_like(around, edges) + edges
        return nn.functional.pixel_shuffle(self.logits(joined + self.fine(joined)), 2) + RARE_LOGIT
