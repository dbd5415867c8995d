"""DS-SIDENet (Ren et al., 2019): bins inside, but a regression loss on their weighted sum."""

import torch.nn.functional as F
from torch import Tensor

from uq_perception.uq.car import Car
from uq_perception.uq.interface import Cells


class DsSide(Car):
    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        value, _ = self.decode(self.logits(cells), self.even_centres)
        return F.smooth_l1_loss(value, target, beta=self.step)
