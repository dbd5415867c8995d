"""Heads with which the main net predicts the distribution of its own error."""

from torch import Tensor

from uq_perception.uq.interface import Axis, Cells, Head, PredictiveDistribution, zero_linear
from uq_perception.uq.slurp import Gaussian, NormalInverseGamma


class SinglePu(Head):
    """Single predictive uncertainty (Kendall and Gal, 2017): a learnt Gaussian variance."""

    likelihood: Gaussian | NormalInverseGamma = Gaussian()

    def __init__(self, width: int, axis: Axis) -> None:
        super().__init__(width, axis)
        self.last = zero_linear(width, 1 + self.likelihood.outputs)

    def _value_and_raw(self, cells: Cells) -> tuple[Tensor, Tensor]:
        outputs = self.last(cells.features)
        return cells.centre + outputs[..., 0], outputs[..., 1:]

    def forward(self, cells: Cells) -> PredictiveDistribution:
        value, raw = self._value_and_raw(cells)
        return PredictiveDistribution(
            value, self.likelihood.log_scale(raw), self.likelihood.log_epistemic(raw)
        )

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        value, raw = self._value_and_raw(cells)
        return self.likelihood.loss(raw, target - value).mean()


class Evidential(SinglePu):
    """Deep evidential regression (Amini et al., 2020): a learnt normal-inverse-gamma prior."""

    likelihood = NormalInverseGamma()
