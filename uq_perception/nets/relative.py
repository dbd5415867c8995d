"""Makes a relative net's output metric, by the scale and shift that lay it on our own depth."""

import torch
from torch import Tensor, nn

from uq_perception.model.graph import PATCH_PX
from uq_perception.model.manifest import Relative
from uq_perception.nets.layers import geometry, resize_like
from uq_perception.uq.interface import PredictiveDistribution

RANGE_M = (0.2, 300.0)  # canonical, of the result: a shift may take the ends past zero
ANCHOR_RANGE_M = (4.0, 40.0)  # a cell outside it counts no more than one at its end
ROUNDS = 6
OUTLIER_GAP = 0.2  # in log depth: the scale of the Geman-McClure loss
AGREEING_GAP = 0.25
LARGEST = 1e6
TINY = 1e-20


class RelativeDepth(nn.Module):
    """Aligns a relative net's output to our decoder's, which knows the mount."""

    def __init__(self, anchor: nn.Module, relative: Relative) -> None:
        super().__init__()
        self.anchor = anchor
        self.sign = -1.0 if relative == "inverse" else 1.0

    def forward(
        self, tokens: Tensor, colour: Tensor, camera: Tensor, output: Tensor
    ) -> PredictiveDistribution:
        return self.align(tokens, colour, camera, output)[0]

    def align(
        self, tokens: Tensor, colour: Tensor, camera: Tensor, output: Tensor
    ) -> tuple[PredictiveDistribution, Tensor]:
        """Returns canonical log depth on the grid of `output`, and the graph's `agreement`."""
        anchor = self.anchor(tokens, colour, camera).value
        # Under the horizon there is no sky, and our decoder goes by the road.
        below = (geometry(camera, anchor, PATCH_PX / 4)[:, :1] > 0).float()
        log_depth, agreement = aligned(output, anchor, below, self.sign)
        return PredictiveDistribution(log_depth), agreement


def aligned(output: Tensor, anchor: Tensor, usable: Tensor, sign: float) -> tuple[Tensor, Tensor]:
    """Fits a map that is linear in depth ** `sign` to the `usable` cells of a log depth."""

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        total = (values * weights).sum(dim=(2, 3), keepdim=True)
        return total / (weights.sum(dim=(2, 3), keepdim=True) + TINY)

    def log_depth(linear: Tensor) -> Tensor:
        return sign * linear.clamp(*sorted(end**sign for end in RANGE_M)).log()

    bounded = output.clamp(-LARGEST, LARGEST)
    theirs = resize_like(bounded, anchor)
    ours = (sign * anchor).exp()
    weights = prior = usable * anchor.exp().clamp(*ANCHOR_RANGE_M) ** -sign
    for _ in range(ROUNDS):
        # Both maps err, so their spreads are matched: least squares would flatten the result.
        middles = [mean(maps, weights) for maps in (theirs, ours)]
        spreads = [
            mean((maps - middle).abs(), weights)
            for maps, middle in zip((theirs, ours), middles, strict=True)
        ]
        scale = spreads[1] / (spreads[0] + 1e-4 * middles[0].abs() + TINY)
        gap = log_depth(scale * (theirs - middles[0]) + middles[1]) - anchor
        weights = prior / (1 + (gap / OUTLIER_GAP).square()).square()
    result = log_depth(scale * (bounded - middles[0]) + middles[1])
    agreement = mean((gap.abs() < AGREEING_GAP).float(), usable)
    # A clamp may turn NaN into a number, which would hide the fault.
    return torch.where(output.isnan(), output, result), agreement.flatten(1)
