"""Training of the side nets, on errors that a depth net made on places it had not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from tqdm import tqdm

from uq_perception.nets.encoder import normalise
from uq_perception.nets.error_heads import ErrorHeadOutput, ErrorHeads
from uq_perception.nets.layers import at_points
from uq_perception.nets.methods.registry import Method
from uq_perception.training.cache import View, load_batch, patch_numbers
from uq_perception.training.calibration import AtPoints, HeldOut
from uq_perception.training.depth_stage import ARRAYS, targets
from uq_perception.training.loop import Run, optimise
from uq_perception.training.prototypes import k_means, sample_features
from uq_perception.uq.dido import BINS, KL_WEIGHT, dirichlet_loss, equal_count_bins, kl_from_flat
from uq_perception.uq.interface import PredictiveDistribution

DIDO_POINTS = 256  # a view; its maps are only patch-fine
UNMEASURED_WEIGHT = 4.0
KEPT_POINTS = 1024  # a view, for calibration


@dataclass(frozen=True)
class DepthCache:
    """What a frozen depth net made of each view, on disk."""

    folder: Path
    log_correction: float = 0.0  # that `fit` adds to its log depth

    def store(self, view: View, predicted: PredictiveDistribution) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        parts = {
            name: v.contiguous().clone() for name, v in predicted._asdict().items() if v is not None
        }
        save_file(parts, self.folder / view.path.name)

    def load(self, views: Sequence[View], device: torch.device) -> PredictiveDistribution:
        files = [load_file(self.folder / view.path.name) for view in views]
        return PredictiveDistribution(
            **{name: torch.cat([f[name] for f in files]).to(device) for name in files[0]}
        )

    @torch.no_grad()
    def predict(self, net: nn.Module, views: Sequence[View], device: torch.device) -> None:
        for view in tqdm(views, "held-out depth", unit="view"):
            batch = load_batch([view], ARRAYS, device)
            self.store(view, net(batch["tokens"], normalise(batch["image"]), batch["camera"]))


class ErrorBatch(NamedTuple):
    error: Tensor  # B x N: log(truth / held-out depth) at each point
    head_output: ErrorHeadOutput
    points: Tensor  # B x N x 3


def run_error_heads(
    run: Run, heads: ErrorHeads, depths: DepthCache, views: Sequence[View]
) -> ErrorBatch:
    batch = load_batch(views, ("tokens", "camera", "points"), run.device)
    predicted, points = depths.load(views, run.device), batch["points"]
    error = targets(batch) - depths.log_correction - at_points(predicted.value, points)[:, 0]
    return ErrorBatch(error, heads(batch["tokens"], predicted, batch["camera"]), points)


def _dido_loss(maps: Tensor, error: Tensor, points: Tensor) -> Tensor:
    """Returns DIDO's loss. Where there is no truth, only its KL term is left."""
    alpha = at_points(maps, points[:, :DIDO_POINTS]).transpose(1, 2)
    bins = equal_count_bins(error[:, :DIDO_POINTS].abs(), BINS)
    patches = maps.flatten(2).transpose(1, 2)
    measured = patch_numbers(points, *maps.shape[2:])
    unmeasured = torch.ones_like(patches[..., 0]).scatter(1, measured, 0)
    prior = (unmeasured * kl_from_flat(patches)).mean()
    return dirichlet_loss(alpha, bins, KL_WEIGHT).mean() + UNMEASURED_WEIGHT * KL_WEIGHT * prior


def evidence_prototypes(run: Run, views: Sequence[View], count: int = 256) -> Tensor:
    """DIDO's: of the patches that hold depth truth."""
    rng = run.rng("evidence")
    return k_means(sample_features(views, rng, run.device, measured_only=True), count, rng)


def new_error_heads(run: Run, stage: str, method: Method, evidence: Tensor) -> ErrorHeads:
    run.rng(stage)
    heads = ErrorHeads(method)
    if heads.dido:
        heads.dido.prototypes.copy_(evidence)
    return heads.to(run.device).eval()


def train_error_heads(
    run: Run,
    stage: str,
    heads: ErrorHeads,
    depths: DepthCache,
    views: Sequence[View],
    steps: int,
    *,
    rate: float = 4e-3,
    fresh: bool = True,
) -> None:
    def loss(chosen: list[View], _: Generator) -> Tensor:
        error, head_output, points = run_error_heads(run, heads, depths, chosen)
        total = error.new_zeros(())
        if heads.likelihood and head_output.raw is not None:
            total += heads.likelihood.loss(
                at_points(head_output.raw, points).transpose(1, 2), error
            ).mean()
        if head_output.alpha is not None:
            total += _dido_loss(head_output.alpha, error, points)
        return total

    if heads.likelihood or heads.dido:
        optimise(run, stage, heads, views, loss, steps, rate=rate, fresh=fresh)


@torch.no_grad()
def measure(
    run: Run, errors: ErrorHeads, depths: DepthCache, detector: nn.Module, views: Sequence[View]
) -> Iterator[HeldOut]:
    for view in tqdm(views, "calibrating", unit="view"):
        error, head_output, points = run_error_heads(run, errors, depths, [view])
        log_scale, epistemic = (at_points(maps, points)[0, 0] for maps in head_output[:2])
        kept = torch.stack([error[0], log_scale.exp(), epistemic, points[0, :, 2]])
        found = AtPoints(*kept[:, :KEPT_POINTS].cpu().numpy().copy())
        yield measure_scene(run, detector, view, found)


@torch.no_grad()
def measure_scene(run: Run, detector: nn.Module, view: View, points: AtPoints) -> HeldOut:
    """Adds how strange the view is to what was found at its points."""
    batch = load_batch([view], ("tokens", "image"), run.device)
    scores, novelty = detector(batch["tokens"], normalise(batch["image"]))
    some = scores[0, 0, 2::5, 2::5].cpu().numpy().copy()
    degraded = view.recipe.degrade
    return HeldOut(view.drive, view.view_rad, degraded, points, some, *novelty[0].tolist())
