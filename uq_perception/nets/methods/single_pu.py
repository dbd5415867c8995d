"""Single predictive uncertainty (Kendall and Gal, 2017): the net learns its own variance."""

from torch import Tensor

from uq_perception.nets.methods.interface import Axis, Belief, Cells, Family, Head, quiet_linear
from uq_perception.nets.methods.slurp_gaussian import Gaussian


class SinglePu(Head):
    family: Family = Gaussian()

    def __init__(self, width: int, axis: Axis) -> None:
        super().__init__(width, axis)
        self.last = quiet_linear(width, 1 + self.family.outputs)

    def _value_and_raw(self, cells: Cells) -> tuple[Tensor, Tensor]:
        outputs = self.last(cells.features)
        return cells.centre + outputs[..., 0], outputs[..., 1:]

    def forward(self, cells: Cells) -> Belief:
        value, raw = self._value_and_raw(cells)
        return Belief(value, self.family.log_scale(raw), self.family.log_epistemic(raw))

    def loss(self, cells: Cells, target: Tensor) -> Tensor:
        value, raw = self._value_and_raw(cells)
        return self.family.loss(raw, target - value).mean()
