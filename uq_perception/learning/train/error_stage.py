"""Training of SLURP and DIDO, on errors that a depth net made on drives it had not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from tqdm import tqdm

from uq_perception.learning.train.cache import View, load_batch, patch_numbers
from uq_perception.learning.train.depth_stage import ARRAYS, targets
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.learning.train.prototypes import k_means, sample_features
from uq_perception.nets.encoder import normalise
from uq_perception.nets.error_heads import ErrorHeadOutput, ErrorHeads
from uq_perception.nets.layers import at_points
from uq_perception.nets.methods.registry import Method
from uq_perception.nets.scene import OrientationHead
from uq_perception.uq import dido
from uq_perception.uq.interface import PredictiveDistribution

NATURAL_ODDS = 2.0  # of a view with nothing pasted, whose errors are those met on the road
DIDO_POINTS = 256  # a view; its maps are only patch-fine


@dataclass(frozen=True)
class DepthCache:
    """A frozen depth net's prediction for each view, on disk."""

    folder: Path
    log_correction: float = 0.0  # that `fit` adds to its log depth

    def store(self, view: View, predicted: PredictiveDistribution, camera: Tensor) -> None:
        """`camera` is the 1 x 3 one that the net was told."""
        self.folder.mkdir(parents=True, exist_ok=True)
        named = predicted._asdict() | {"camera": camera}
        parts = {name: v.contiguous().clone() for name, v in named.items() if v is not None}
        save_file(parts, self.folder / view.path.name)

    def load(
        self, views: Sequence[View], device: torch.device
    ) -> tuple[PredictiveDistribution, Tensor]:
        files = [load_file(self.folder / view.path.name) for view in views]
        parts = {name: torch.cat([f[name] for f in files]).to(device) for name in files[0]}
        camera = parts.pop("camera")
        return PredictiveDistribution(**parts), camera

    @torch.no_grad()
    def predict(
        self,
        net: nn.Module,
        views: Sequence[View],
        device: torch.device,
        orientation: OrientationHead | None = None,
    ) -> None:
        """Stores the net's depth. With `orientation`, the net is not told the pitch."""
        for view in tqdm(views, "held-out depth", unit="view"):
            batch = load_batch([view], ARRAYS, device)
            camera = batch["camera"]
            if orientation:
                _, above, _, below = map(math.tan, view.view_rad)
                level_row = batch["image"].shape[1] * (above / (above + below))  # the optical axis
                camera = camera.new_tensor([[camera[0, 0], level_row - 0.5, camera[0, 2], 1]])
                camera, _ = orientation.level(batch["tokens"], camera)
            self.store(view, net(batch["tokens"], normalise(batch["image"]), camera), camera)


class ErrorBatch(NamedTuple):
    error: Tensor  # B x N: log(truth / held-out depth) at each point
    head_output: ErrorHeadOutput
    points: Tensor  # B x N x 3


def run_error_heads(
    run: Run, heads: ErrorHeads, depths: DepthCache, views: Sequence[View]
) -> ErrorBatch:
    batch = load_batch(views, ("tokens", "camera", "points"), run.device)
    predicted, camera = depths.load(views, run.device)
    points = batch["points"]
    error = targets(batch) - depths.log_correction - at_points(predicted.value, points)[:, 0]
    return ErrorBatch(error, heads(batch["tokens"], predicted, camera), points)


def _dido_loss(maps: Tensor, error: Tensor, points: Tensor, unmeasured_weight: float) -> Tensor:
    """Returns DIDO's loss. Where there is no truth, only its KL term is left."""
    alpha = at_points(maps, points[:, :DIDO_POINTS]).transpose(1, 2)
    bins = dido.equal_count_bins(error[:, :DIDO_POINTS].abs(), dido.BINS)
    patches = maps.flatten(2).transpose(1, 2)
    measured = patch_numbers(points, *maps.shape[2:])
    unmeasured = torch.ones_like(patches[..., 0]).scatter(1, measured, 0)
    prior = (unmeasured * dido.kl_from_flat(patches)).mean()
    misfit = dido.dirichlet_loss(alpha, bins, dido.KL_WEIGHT).mean()
    return misfit + unmeasured_weight * dido.KL_WEIGHT * prior


def _far_weights(points: Tensor) -> Tensor:
    """Weighs each view's points by their depth, as the far ones carry its error in metres."""
    return points[..., 2].softmax(dim=1) * points.shape[1]


def evidence_prototypes(run: Run, views: Sequence[View]) -> Tensor:
    """Returns DIDO's prototypes: k-means centres of the patches that hold depth truth."""
    rng = run.rng("evidence")
    features = sample_features(views, rng, run.device, run.config.k_means, measured_only=True)
    return k_means(features, dido.PROTOTYPES, rng, run.config.k_means)


def new_error_heads(run: Run, stage: str, method: Method, evidence: Tensor) -> ErrorHeads:
    run.rng(stage)
    heads = ErrorHeads(method)
    if heads.dido:
        heads.dido.move_to(evidence)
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
    """Trains SLURP by its likelihood and DIDO by its Dirichlet loss, where the method has them."""

    def loss(chosen: list[View], _: Generator) -> Tensor:
        error, head_output, points = run_error_heads(run, heads, depths, chosen)
        total = error.new_zeros(())
        if heads.likelihood and head_output.raw is not None:
            raw = at_points(head_output.raw, points).transpose(1, 2)
            total += (_far_weights(points) * heads.likelihood.loss(raw, error)).mean()
        if heads.dido and head_output.alpha is not None:
            total += _dido_loss(head_output.alpha, error, points, heads.dido.UNMEASURED_WEIGHT)
        return total

    def odds(view: View) -> float:
        return NATURAL_ODDS if view.recipe.natural else 1

    if heads.likelihood or heads.dido:
        optimise(run, stage, heads, views, loss, steps, rate=rate, fresh=fresh, odds=odds)
