"""Monte Carlo dropout (Gal and Ghahramani, 2016), where training has it: on the token channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.nets.depth import SHAPE, Shape
from uq_perception.nets.depth_net import DepthNet
from uq_perception.nets.encoder import CHANNELS
from uq_perception.uq.interface import PredictiveDistribution
from uq_perception.uq.sampling import Sampler, mixture
from uq_perception.uq.single_pu import SinglePu

PASSES = 8


class McDropout(Sampler):
    """The masks are drawn once and stored, so that a frame always gets the same answer."""

    def __init__(self, shape: Shape = SHAPE) -> None:
        super().__init__()
        self.net = DepthNet(SinglePu, shape)
        self.masks = nn.Buffer(
            F.dropout(torch.ones(PASSES, 1, 1, 1, CHANNELS), self.net.project.dropout)
        )

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        mean = self.net.project.mean  # what a dropped channel reads as
        dropped = (mean + self.masks * (tokens - mean)).flatten(0, 1)
        predicted = self.net(dropped, colour.repeat(PASSES, 1, 1, 1), camera.repeat(PASSES, 1))
        return mixture(*(torch.stack(part.chunk(PASSES)) for part in predicted[:2]))
