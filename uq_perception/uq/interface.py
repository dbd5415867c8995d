"""What an uncertainty method is made of. Nothing here knows that the target is log depth."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

LOG_TYPICAL_SCALE = math.log(0.08)  # of the error; where every untrained head starts


class PredictiveDistribution(NamedTuple):
    """A prediction, and what is known of its error. The three have one shape."""

    value: Tensor
    log_scale: Tensor | None = None  # of the error, up to a factor that calibration finds
    log_epistemic: Tensor | None = None  # on any scale


class Likelihood:
    """A distribution of the error, with ... x `outputs` free numbers for its parameters."""

    outputs = 1

    def loss(self, raw: Tensor, error: Tensor) -> Tensor:
        """Returns the loss of each error."""
        raise NotImplementedError

    def log_scale(self, raw: Tensor) -> Tensor:
        return LOG_TYPICAL_SCALE + raw[..., 0]

    def log_epistemic(self, raw: Tensor) -> Tensor | None:
        return None


class Cells(NamedTuple):
    """What a backbone has found out about N cells in each of B inputs."""

    features: Tensor  # B x N x F
    centre: Tensor  # B x N: its own guess at the target, which no loss supervises directly
    whole: Tensor  # B x F: the mean feature of the whole input


@dataclass(frozen=True)
class Axis:
    """The range of the target, and whether it is the log of the quantity that matters."""

    low: float
    high: float
    logarithmic: bool = False


class Head(nn.Module):
    """The last layers of a net that predicts both its value and its own uncertainty."""

    def __init__(self, width: int, axis: Axis) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, cells: Cells) -> PredictiveDistribution:
        """Predicts B x N values, with their uncertainties."""
        raise NotImplementedError

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        """Returns one loss for B x N targets."""
        raise NotImplementedError


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Makes a linear layer whose weights start at zero."""
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
