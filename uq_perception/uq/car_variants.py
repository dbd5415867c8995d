"""Published ways to train and decode the bins of classification for regression."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.uq.car import SCORES, CarHead
from uq_perception.uq.interface import Axis, Cells, zero_linear


class Li(CarHead):
    """Li et al. (2018): one-hot targets and plain cross-entropy."""

    BINS = 150

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(cells).flatten(0, 1), self.bin_of(target).flatten())


class Cao(CarHead):
    """Cao et al. (2017): cross-entropy that gives the true bin's neighbours some credit."""

    BINS = 50
    FALL_OFF = 0.5

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        apart = torch.arange(self.BINS, device=target.device) - self.bin_of(target)[..., None]
        credit = torch.exp(-self.FALL_OFF * apart.square())
        return -(credit * self.logits(cells).log_softmax(dim=-1)).sum(dim=-1).mean()


class Sorn(CarHead):
    """SORN (Diaz and Marathe, 2019): soft ordinal labels, a KL loss, and the likeliest bin."""

    BINS = 120

    def decode(self, logits: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        value = self.axis.low + self.step * (logits.argmax(dim=-1).float() + 0.5)
        return value, logits.softmax(dim=-1)

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        # In bins: by the log distance itself a label spans the axis, and hides the error's spread.
        labels = (-(self.even_centres - target[..., None]).abs() / self.step).softmax(dim=-1)
        log_probabilities = self.logits(cells).log_softmax(dim=-1).flatten(0, 1)
        return F.kl_div(log_probabilities, labels.flatten(0, 1), reduction="batchmean")


class Yang(CarHead):
    """Yang et al. (2019): binary cross-entropy of each bin, against a Gaussian target."""

    BINS = 128
    SIGMA_BINS = 1.5

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        sigmas = (self.even_centres - target[..., None]) / (self.SIGMA_BINS * self.step)
        bump = torch.exp(-sigmas.square() / 2)
        return self.BINS * F.binary_cross_entropy_with_logits(self.logits(cells), bump)


class DsSide(CarHead):
    """DS-SIDENet (Ren et al., 2019): a regression loss on the bins' weighted sum."""

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        value, _ = self.decode(self.logits(cells), self.even_centres)
        return F.smooth_l1_loss(value, target, beta=self.step)


class Dorn(CarHead):
    """DORN (Fu et al., 2018): ordinal regression, with a binary classifier at each bin edge."""

    def logits(self, cells: Cells) -> Tensor:
        """Returns B x N x K-1 logits. One logit an edge is the same as a softmax over two."""
        edges = self.even_centres[:-1] + self.step / 2
        return self.free(cells.features)[..., :-1] + self.beyond(cells, edges)

    def decode(self, logits: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        value = self.axis.low + self.step * ((logits > 0).float().sum(dim=-1) + 0.5)
        beyond = torch.sigmoid(logits)
        certain = torch.ones_like(logits[..., :1])
        mass = torch.cat([certain, beyond], dim=-1) - torch.cat([beyond, 0 * certain], dim=-1)
        return value, mass.relu() / mass.relu().sum(dim=-1, keepdim=True)

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        beyond = self.bin_of(target)[..., None] > torch.arange(self.BINS - 1, device=target.device)
        per_edge = F.binary_cross_entropy_with_logits(self.logits(cells), beyond.float())
        return (self.BINS - 1) * per_edge


def silog_loss(error: Tensor, share: float = 0.85) -> Tensor:
    """Returns the scale-invariant loss of log errors, forgiving `share` of a common offset."""
    return 10 * torch.sqrt(error.square().mean() - share * error.mean().square() + 1e-8)


def chamfer(centres: Tensor, targets: Tensor) -> Tensor:
    """Returns the Chamfer distance between B x 1 x K centres and B x N targets."""
    squared = (centres - targets[..., None]).square()
    return squared.amin(dim=2).mean() + squared.amin(dim=1).mean()


class AdaBins(CarHead):
    """AdaBins (Bhat et al., 2021): adaptive bin widths, by a perceptron and no transformer."""

    BINS = 256
    CHAMFER_WEIGHT = 0.1

    def __init__(self, width: int, axis: Axis, score: str = SCORES[0]) -> None:
        super().__init__(width, axis, score)
        self.widths = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), zero_linear(64, self.BINS))
        to_middles = torch.ones(self.BINS, self.BINS).triu() - torch.eye(self.BINS) / 2
        self.to_middles = nn.Buffer(to_middles, persistent=False)

    def centres(self, cells: Cells) -> Tensor:
        widths = (1 + self.widths(cells.whole)).relu() + 0.1
        shares = (widths / widths.sum(dim=1, keepdim=True)) @ self.to_middles
        return self.axis.low + (self.axis.high - self.axis.low) * shares[:, None]

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        centres = self.centres(cells)
        value, _ = self.decode(self.logits(cells), centres)
        return silog_loss(target - value) + self.CHAMFER_WEIGHT * chamfer(centres, target)
