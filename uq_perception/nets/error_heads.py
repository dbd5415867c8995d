"""SLURP and DIDO beside a depth net: they give its aleatoric and its epistemic uncertainty."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uq_perception.nets import encoder, slurp
from uq_perception.nets.depth import SHAPE
from uq_perception.nets.layers import resize
from uq_perception.nets.methods.registry import DIDO, Method
from uq_perception.uq.dido import vacuity
from uq_perception.uq.interface import PredictiveDistribution, zero_linear

HINT_GAIN = 3.0


class ErrorHeadOutput(NamedTuple):
    """B x C x h x w maps. `raw` and `alpha` are there for the losses, where the method has them."""

    log_scale: Tensor
    epistemic: Tensor  # DIDO's K/S, or the log of the method's own score
    raw: Tensor | None
    alpha: Tensor | None


class UnitScale(nn.Module):
    """Maps a log score to 0-1. Held-out pixels get a median of 0.1, and 1 % are over 0.5."""

    def __init__(self) -> None:
        super().__init__()
        self.middle = nn.Buffer(torch.zeros(1))
        self.slope = nn.Buffer(torch.ones(1))

    def calibrate(self, median: float, percentile_99: float) -> None:
        self.middle.fill_(percentile_99)
        self.slope.fill_(math.log(9) / max(percentile_99 - median, 0.05))

    def forward(self, log_score: Tensor) -> Tensor:
        return torch.sigmoid(self.slope * (log_score - self.middle))


class ErrorHeads(nn.Module):
    """A method's side net and DIDO head. Where it lacks one, the depth net's own score is used."""

    def __init__(self, method: Method, *, hinted: bool = SHAPE.own_scale) -> None:
        super().__init__()
        self.likelihood = method.likelihood
        with_dido = method.epistemic == DIDO
        self.slurp = method.side(self.likelihood.outputs) if self.likelihood else None
        self.hint = zero_linear(1, self.likelihood.outputs) if self.likelihood and hinted else None
        self.dido = method.dido(encoder.WIDTH, slurp.WIDTH) if with_dido else None
        apart = with_dido and (method.dido_apart or not self.likelihood)
        self.dido_side = slurp.SideEncoder() if apart else None
        self.to_unit = nn.Identity() if with_dido else UnitScale()

    def forward(
        self, tokens: Tensor, predicted: PredictiveDistribution, camera: Tensor
    ) -> ErrorHeadOutput:
        """Predicts the error of a canonical log depth, which may lie on any grid."""
        _, log_scale, epistemic = predicted
        log_depth = resize(predicted.value, 4 * tokens.shape[1], 4 * tokens.shape[2])
        raw = alpha = context = None
        if self.likelihood and self.slurp:
            raw, context = self.slurp(tokens, log_depth, camera)
            if self.hint and log_scale is not None:
                # Only the pattern of the net's own scale: its level was learnt on familiar frames.
                pattern = HINT_GAIN * (log_scale - log_scale.mean(dim=(2, 3), keepdim=True))
                raw = raw + self.hint(pattern.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            cells = raw.permute(0, 2, 3, 1)
            log_scale = self.likelihood.log_scale(cells)[:, None]
            own = self.likelihood.log_epistemic(cells)
            epistemic = None if own is None else own[:, None]
        if self.dido_side:
            context = self.dido_side.encode(tokens, slurp.depth_cues(log_depth, camera))[-1]
        if self.dido:
            alpha = self.dido(encoder.deepest(tokens), context)
            epistemic = vacuity(alpha)
        assert log_scale is not None and epistemic is not None  # noqa: PT018
        return ErrorHeadOutput(log_scale, epistemic, raw, alpha)
