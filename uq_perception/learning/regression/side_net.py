"""The depth model's side net, Laplace likelihood and DIDO head, fed with any task's maps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.learning.regression.cases import Case, with_contrast
from uq_perception.nets import slurp
from uq_perception.nets.error_heads import UnitScale
from uq_perception.nets.layers import resize_like
from uq_perception.uq.dido import Dido, ThesisDido
from uq_perception.uq.slurp import Laplace

FORMS = {"kernel": Dido, "thesis": ThesisDido}
FINE_WIDTH = 16
COARSE_PX = 4  # the side of one of DIDO's cells
DROPOUT_FROM = 32  # features; fewer have no channel to spare
MIN_EVIDENCE = 1e-9
MAX_RAW = 12.0  # keeps a scale finite on an input that is unlike any


class Inputs(NamedTuple):
    """A batch of cases, as B x C x rows x columns."""

    cues: Tensor  # of the prediction, on its grid
    features: Tensor  # on their own


class Standardise(nn.Module):
    """Gives each channel zero mean and unit variance, and compresses its tails."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(channels, 1, 1))
        self.spread = nn.Buffer(torch.ones(channels, 1, 1))

    def measure(self, maps: Sequence[Tensor]) -> None:
        """Takes 1 x C x h x w maps, of any sizes."""
        mean = torch.stack([one.double().mean(dim=(0, 2, 3)) for one in maps]).mean(dim=0)
        self.mean.copy_(mean[:, None, None])
        variance = sum((one - self.mean).double().square().mean(dim=(0, 2, 3)) for one in maps)
        spread = torch.sqrt(torch.as_tensor(variance) / len(maps))[:, None, None]
        self.spread.copy_(torch.where(spread > 0, spread, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.asinh((maps - self.mean) / self.spread)


class SideNet(nn.Module):
    """Predicts a Laplace scale for each of D components, and DIDO's concentrations."""

    likelihood = Laplace()

    def __init__(self, layout: tuple[int, int, int], dido: str) -> None:
        super().__init__()
        if dido not in FORMS:
            raise PerceptionError(f"dido must be {' or '.join(map(repr, FORMS))}, not {dido!r}")
        axes, components, width = layout
        cues = components * (3 if axes >= 2 else 1)
        self.scale_cues = Standardise(cues)
        self.scale_features = Standardise(width)
        self.dropout = nn.Dropout2d(slurp.DROPOUT if width >= DROPOUT_FROM else 0.0)
        self.fine = nn.Conv2d(width, FINE_WIDTH, 1)
        image = nn.Conv2d(width, slurp.IMAGE_WIDTH, 1)
        self.slurp = slurp.Fusion(components, image, cues + FINE_WIDTH)
        self.dido = FORMS[dido](width + 2, slurp.WIDTH)
        self.bandwidth = nn.Buffer(torch.ones(()))  # of DIDO's kernels, in standardised features
        self.to_unit = UnitScale()  # K/S ranks well, but its level differs from task to task
        self.error_unit = nn.Buffer(torch.ones(components, 1, 1))

    def standardised(self, inputs: Inputs) -> Inputs:
        return Inputs(self.scale_cues(inputs.cues), self.scale_features(inputs.features))

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Maps standardised inputs to B x D x H x W x 1 raw scales, and B x K x h x w alphas."""
        cues, features = inputs
        coarse = coarse_features(inputs)
        fine = resize_like(self.fine(self.dropout(features)), cues)
        raw, context = self.slurp.fuse(self.dropout(coarse), torch.cat([cues, fine], dim=1))
        points = coarse.permute(0, 2, 3, 1) / self.bandwidth
        alpha = self.dido(_lifted(points, prototype=False), context)
        return raw.clamp(-MAX_RAW, MAX_RAW)[..., None], alpha

    def place_kernels(self, prototypes: Tensor, bandwidth: float) -> None:
        self.bandwidth.fill_(bandwidth)
        self.dido.move_to(_lifted(prototypes / bandwidth, prototype=True))

    @torch.no_grad()
    def predict(self, case: Case) -> tuple[np.ndarray, np.ndarray]:
        """Returns the H x W x D scale of the error in its own unit, and the H x W logit of K/S."""
        inputs = self.standardised(inputs_of(case))
        raw, alpha = self(inputs)
        scale = self.likelihood.log_scale(raw)[0].exp() * self.error_unit
        evidence = (alpha - 1).mean(dim=1, keepdim=True).clamp(min=MIN_EVIDENCE)
        logit = resize_like(-evidence.log(), inputs.cues)[0, 0]
        return scale.permute(1, 2, 0).numpy(), logit.numpy()

    def epistemic(self, logits: np.ndarray) -> np.ndarray:
        return self.to_unit(torch.from_numpy(logits)).numpy()


def batch_of(values: np.ndarray) -> Tensor:
    """Turns H x W x C into 1 x C x H x W."""
    return torch.from_numpy(values)[None].permute(0, 3, 1, 2)


def inputs_of(case: Case) -> Inputs:
    cues = with_contrast(case.value) if len(case.shape) >= 2 else case.value
    return Inputs(batch_of(cues), batch_of(case.features))


def coarse_features(inputs: Inputs) -> Tensor:
    size = [-(-side // COARSE_PX) for side in inputs.cues.shape[2:]]
    return F.adaptive_avg_pool2d(inputs.features, (size[0], size[1]))


def _lifted(points: Tensor, *, prototype: bool) -> Tensor:
    """Adds two numbers, so that a point times a prototype is 1 - distance² / 2.

    That is the cosine of unit vectors, which DIDO expects, but it keeps falling with distance.
    """
    half = points.square().sum(dim=-1, keepdim=True) / 2
    ends = (torch.ones_like(half), -half) if prototype else (1 - half, torch.ones_like(half))
    return torch.cat([points, *ends], dim=-1)
