"""DORN (Fu et al., 2018): for each edge between bins, is the target beyond it?"""

import torch
import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.car import Car
from uq_perception.uq.interface import Cells


class Dorn(Car):
    def logits(self, cells: Cells) -> Tensor:
        """Returns B x N x K-1 logits. One logit an edge is the same as a softmax over two."""
        edges = self.even_centres[:-1] + self.step / 2
        return self.free(cells.features)[..., :-1] + self.beyond(cells, edges)

    def decode(self, logits: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        value = self.axis.low + self.step * ((logits > 0).float().sum(dim=-1) + 0.5)
        beyond, certain = torch.sigmoid(logits), torch.ones_like(logits[..., :1])
        mass = torch.cat([certain, beyond], dim=-1) - torch.cat([beyond, 0 * certain], dim=-1)
        return value, mass.relu() / mass.relu().sum(dim=-1, keepdim=True)

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        beyond = self.bin_of(target)[..., None] > torch.arange(self.BINS - 1, device=target.device)
        return (self.BINS - 1) * F.binary_cross_entropy_with_logits(
            self.logits(cells), beyond.float()
        )
