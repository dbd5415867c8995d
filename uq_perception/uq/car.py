"""Classification for regression, and its three uncertainties (Yu, Franchi and Aldea, ICIP 2022)."""

import math

import torch
from torch import Tensor, nn

from uq_perception.uq.interface import Axis, Cells, Head, PredictiveDistribution, zero_linear

SCORES = ("e-dist", "1-mcp", "entropy")
FIRST_WIDTH = 0.04  # of the axis: how wide an untrained head's distribution is


def e_dist(probabilities: Tensor, values: Tensor, estimate: Tensor) -> Tensor:
    """Returns E-dist: the expected squared distance of ... x K bin values from the estimate."""
    return (probabilities * (values - estimate[..., None]).square()).sum(dim=-1)


def entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp(min=1e-12).log()).sum(dim=-1)


class CarHead(Head):
    """A classifier over equal bins, decoded by their weighted sum. A variant adds its loss.

    The logits are a free linear map of the features plus a peak at the backbone's own guess, whose
    width is learnt. The peak is ours: it tells the bins their order, which takes a free classifier
    far more frames to find.
    """

    BINS = 80

    def __init__(self, width: int, axis: Axis, score: str = SCORES[0]) -> None:
        super().__init__(width, axis)
        self.score = score
        self.step = (axis.high - axis.low) / self.BINS
        self.free = zero_linear(width, self.BINS)
        self.log_width = zero_linear(width, 1)
        centres = axis.low + self.step * (torch.arange(self.BINS) + 0.5)
        self.even_centres = nn.Buffer(centres, persistent=False)

    def centres(self, cells: Cells) -> Tensor:
        """Returns the bins' centres, in a shape that broadcasts to B x N x K."""
        return self.even_centres

    def bin_of(self, target: Tensor) -> Tensor:
        return ((target - self.axis.low) / self.step).floor().long().clamp(0, self.BINS - 1)

    def beyond(self, cells: Cells, values: Tensor) -> Tensor:
        """Returns how many widths the backbone's guess lies past each value, as B x N x K."""
        first = math.log(FIRST_WIDTH * (self.axis.high - self.axis.low))
        inverse_width = torch.exp(-first - self.log_width(cells.features))
        return (cells.centre[..., None] - values) * inverse_width

    def logits(self, cells: Cells) -> Tensor:
        return self.free(cells.features) - self.beyond(cells, self.centres(cells)).abs()

    def decode(self, logits: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the estimate, and each bin's probability."""
        probabilities = logits.softmax(dim=-1)
        return (probabilities * centres).sum(dim=-1), probabilities

    def forward(self, cells: Cells) -> PredictiveDistribution:
        centres = self.centres(cells)
        value, probabilities = self.decode(self.logits(cells), centres)
        # Entropy and 1-MCP become the scale of the Laplace distribution that has them.
        if self.score == "entropy":
            log_scale = entropy(probabilities) + math.log(self.step / (2 * math.e))
        elif self.score == "1-mcp":
            log_scale = math.log(self.step / 2) - probabilities.amax(dim=-1).log()
        else:
            if self.axis.logarithmic:  # distances in the quantity itself, over its estimate
                squared = e_dist(probabilities, centres.exp(), value.exp()) * torch.exp(-2 * value)
            else:
                squared = e_dist(probabilities, centres, value)
            log_scale = torch.log(squared + self.step**2 / 12) / 2
        return PredictiveDistribution(value, log_scale)
