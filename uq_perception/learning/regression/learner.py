"""Calibrated intervals and an out-of-distribution score for any frozen regressor.

torch is imported only on use, as the package must import on a vehicle that has none.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, PositiveInt

from uq_perception.errors import PerceptionError
from uq_perception.learning.regression.cases import Case, Function, error_of, run_frozen
from uq_perception.model.interval_table import STORED, central_interval
from uq_perception.system.staging import staged

if TYPE_CHECKING:
    from uq_perception.learning.regression.side_net import SideNet

MIN_VALUES = 19  # with fewer, no 90 % interval can be promised


class _Record(BaseModel):
    """All that is learnt or chosen beside the weights. A saved file holds it as metadata."""

    model_config = STORED

    format_version: Literal[1] = 1
    layout: tuple[int, PositiveInt, PositiveInt]
    dido: str
    sigma_per_scale: float
    probabilities: list[float] = Field(min_length=2)
    quantiles: list[float] = Field(min_length=2)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The frozen function's result for one input, and how wrong it may be."""

    value: np.ndarray  # float32, shaped as the function gave it: (), D, H x W or H x W x D
    uncertainty: np.ndarray  # the standard deviation of its error, in the same shape and unit
    epistemic: np.ndarray  # () or H x W: DIDO's score, from 0 to 1; over 0.5 is unfamiliar
    _record: _Record = field(repr=False)

    def interval(self, confidence: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Returns bounds that hold each number of the truth with this probability."""
        low, high = central_interval(self._record.probabilities, self._record.quantiles, confidence)
        return self.value + low * self.uncertainty, self.value + high * self.uncertainty


class SideLearner:
    """A frozen function with SLURP and DIDO beside it. Make one with `fit` or `load`."""

    def __init__(
        self, frozen: Function, features: Function | None, net: "SideNet", record: _Record
    ) -> None:
        self._frozen = frozen
        self._features = features
        self._net = net
        self._record = record

    @classmethod
    def fit(
        cls,
        frozen: Function,
        training: Iterable[tuple[Any, Any]],
        calibration: Iterable[tuple[Any, Any]],
        *,
        features: Function | None = None,
        dido: str = "kernel",
        steps: int = 300,
        seed: int = 0,
    ) -> "SideLearner":
        """Learns the errors of `frozen` from two sets of (input, truth) that it has not seen.

        `frozen` maps an input to a number, a vector, an H x W map or an H x W x D map. A truth
        has the same shape, with NaN where it is not known. `features` maps an input to a vector
        or an h x w x F map, best from inside the frozen net; without it, the input itself is read.
        `dido` is "kernel" for our form, or "thesis" for exp(logits) + 1.
        """
        from uq_perception.learning.regression.train import calibrate, train_side_net

        for name, number, least in (("steps", steps, 1), ("seed", seed, 0)):
            if not isinstance(number, Integral) or number < least:
                raise PerceptionError(f"{name} must be a whole number from {least}, not {number!r}")
        learnt = _measure("training", frozen, features, training)
        held_out = _measure("calibration", frozen, features, calibration)
        layout = learnt[0][0].layout
        for case, _ in (*learnt, *held_out):
            _require_layout(case, layout)
        net = train_side_net(learnt, dido, steps, seed)
        sigma, probabilities, quantiles = calibrate(net, held_out)
        record = _Record(
            layout=layout,
            dido=dido,
            sigma_per_scale=sigma,
            probabilities=probabilities,
            quantiles=quantiles,
        )
        return cls(frozen, features, net, record)

    def __call__(self, given: Any) -> Estimate:
        case = run_frozen(self._frozen, self._features, given)
        _require_layout(case, self._record.layout)
        scale, logits = self._net.predict(case)
        score = self._net.epistemic(logits)
        return Estimate(
            value=case.value.reshape(case.shape),
            uncertainty=(self._record.sigma_per_scale * scale).reshape(case.shape),
            epistemic=score if len(case.shape) >= 2 else score.reshape(()),
            _record=self._record,
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Writes all that was learnt as one safetensors file. The two functions are not in it."""
        from safetensors.torch import save_file

        with staged(Path(path)) as scratch:
            save_file(self._net.state_dict(), scratch, {"record": self._record.model_dump_json()})

    @classmethod
    def load(
        cls, path: str | PathLike[str], frozen: Function, *, features: Function | None = None
    ) -> "SideLearner":
        """Reads what `save` wrote. Give it the same functions that `fit` had."""
        from safetensors import SafetensorError, safe_open
        from safetensors.torch import load_file

        from uq_perception.learning.regression.side_net import SideNet

        try:
            with safe_open(Path(path), "pt") as file:
                record = _Record.model_validate_json((file.metadata() or {}).get("record", "{}"))
            net = SideNet(record.layout, record.dido)
            net.load_state_dict(load_file(Path(path)))
        except (OSError, SafetensorError, ValueError, RuntimeError) as error:
            raise PerceptionError(f"cannot read {path} as a SideLearner: {error}") from None
        return cls(frozen, features, net.eval(), record)


def _measure(
    name: str, frozen: Function, features: Function | None, pairs: Iterable[tuple[Any, Any]]
) -> list[tuple[Case, np.ndarray]]:
    """Runs the functions once on each pair, and keeps those that have some truth."""
    measured = []
    values = 0
    for pair in pairs:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise PerceptionError(f"{name} must hold pairs of an input and its truth")
        case = run_frozen(frozen, features, pair[0])
        error = error_of(case, pair[1])
        if known := np.count_nonzero(~np.isnan(error[..., 0])):
            measured.append((case, error))
            values += int(known)
    if values < MIN_VALUES:
        raise PerceptionError(
            f"{name} needs at least {MIN_VALUES} inputs or pixels with a truth, and has {values}"
        )
    return measured


def _require_layout(case: Case, layout: tuple[int, int, int]) -> None:
    if case.layout != layout:
        raise PerceptionError(
            f"every input must give the same axes, components and features, {layout}, "
            f"but one gives {case.layout}"
        )
