"""ConfidNet (Corbiere et al., 2019): regress a confidence from the main net's features alone."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.nets.layers import ContextBlock, TokenProjection, geometry, resize_like
from uq_perception.nets.slurp import WIDTH
from uq_perception.uq.interface import Likelihood

TOLERANCE = 0.2  # the error at which confidence has fallen to 1/e


class Confidence(Likelihood):
    """exp(-|error| / TOLERANCE) stands in for a classifier's probability of the true class."""

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        return (torch.sigmoid(raw[..., 0]) - torch.exp(-error.abs() / TOLERANCE)).square()

    def log_scale(self, raw: Tensor) -> Tensor:
        """Returns the log size of the error that has this confidence."""
        return math.log(TOLERANCE) + torch.log(F.softplus(-raw[..., 0]) + 1e-6)


class ConfidNet(nn.Module):
    """ConfidNet's side net. Unlike SLURP, it never sees the prediction."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.image = TokenProjection(WIDTH, 0.5)
        self.place = nn.Conv2d(3, WIDTH, 1)
        self.body = nn.Sequential(ContextBlock(WIDTH, 1), ContextBlock(WIDTH, 2), nn.ReLU())
        self.split = nn.Sequential(nn.Conv2d(WIDTH, 4 * outputs, 1), nn.PixelShuffle(2))

    def forward(self, tokens: Tensor, log_depth: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the raw confidence and the patch features, as `Slurp` does."""
        local = self.image(tokens)
        context = self.body(local + self.place(geometry(camera, local, PATCH_PX)))
        return resize_like(self.split(context), log_depth), context
