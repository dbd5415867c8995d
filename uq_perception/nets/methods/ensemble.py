"""Deep ensembles (Lakshminarayanan et al., 2017), of decoders."""

import torch
from torch import Tensor, nn

from uq_perception.nets.depth import SHAPE, Shape
from uq_perception.nets.depth_net import DepthNet
from uq_perception.uq.interface import PredictiveDistribution
from uq_perception.uq.sampling import Sampler, mixture
from uq_perception.uq.single_pu import SinglePu

MEMBERS = 3


class Ensemble(Sampler):
    def __init__(self, shape: Shape = SHAPE) -> None:
        super().__init__()
        self.members = nn.ModuleList(DepthNet(SinglePu, shape) for _ in range(MEMBERS))

    def forward(self, tokens: Tensor, colour: Tensor, camera: Tensor) -> PredictiveDistribution:
        values, log_sigmas, _ = zip(
            *(net(tokens, colour, camera) for net in self.members), strict=True
        )
        return mixture(torch.stack(values), torch.stack(log_sigmas))
