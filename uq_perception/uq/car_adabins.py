"""AdaBins (Bhat et al., 2021): every input chooses its own bins."""

import torch
from torch import Tensor, nn

from uq_perception.uq.car import SCORES, Car
from uq_perception.uq.interface import Axis, Cells, quiet_linear
from uq_perception.uq.ldu import silog_loss

CHAMFER_WEIGHT = 0.1


def chamfer(centres: Tensor, targets: Tensor) -> Tensor:
    """Adds the mean squared distances, both ways, of B x 1 x K centres and B x N targets."""
    squared = (centres - targets[..., None]).square()
    return squared.amin(dim=2).mean() + squared.amin(dim=1).mean()


class AdaBins(Car):
    """Widths come from a perceptron on the mean feature, where the paper has a transformer."""

    BINS = 256

    def __init__(self, width: int, axis: Axis, score: str = SCORES[0]) -> None:
        super().__init__(width, axis, score)
        self.widths = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), quiet_linear(64, self.BINS))
        to_middles = torch.ones(self.BINS, self.BINS).triu() - torch.eye(self.BINS) / 2
        self.to_middles = nn.Buffer(to_middles, persistent=False)

    def centres(self, cells: Cells) -> Tensor:
        widths = (1 + self.widths(cells.whole)).relu() + 0.1
        shares = (widths / widths.sum(dim=1, keepdim=True)) @ self.to_middles
        return self.axis.low + (self.axis.high - self.axis.low) * shares[:, None]

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        centres = self.centres(cells)
        value, _ = self.decode(self.logits(cells), centres)
        return silog_loss(target - value) + CHAMFER_WEIGHT * chamfer(centres, target)
