"""Training of SLURP and DIDO, on errors that a decoder made on drives it had not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from uq_perception.nets.depth import DepthDecoder
from uq_perception.nets.dido import BINS, KL_WEIGHT, dirichlet_loss, equal_count_bins, kl_from_flat
from uq_perception.nets.encoder import normalise
from uq_perception.nets.model import ErrorHeads
from uq_perception.nets.slurp import laplace_loss
from uq_perception.training.cache import View, load_batch, patch_numbers
from uq_perception.training.depth_stage import ARRAYS, at_points, log_errors
from uq_perception.training.loop import Run, optimise

DIDO_POINTS = 256  # a view; its maps are only patch-fine
UNMEASURED_WEIGHT = 4.0


@torch.no_grad()
def store_held_out_depth(run: Run, decoder: DepthDecoder, views: Sequence[View]) -> None:
    folder = run.folder / "held_out"
    folder.mkdir(parents=True, exist_ok=True)
    for view in tqdm(views, "held-out depth", unit="view"):
        batch = load_batch([view], ARRAYS, run.device)
        log_depth = decoder(batch["tokens"], normalise(batch["image"]), batch["camera"])
        save_file({"log_depth": log_depth.contiguous()}, folder / view.path.name)


class Judgement(NamedTuple):
    error: Tensor  # B x N: log(truth / held-out depth) at each point
    log_scale: Tensor  # B x N
    alpha: Tensor  # B x K x h x w
    points: Tensor  # B x N x 3


def judge(run: Run, heads: ErrorHeads, views: Sequence[View]) -> Judgement:
    batch = load_batch(views, ("tokens", "camera", "points"), run.device)
    stored = [load_file(run.folder / "held_out" / view.path.name)["log_depth"] for view in views]
    log_depth, points = torch.cat(stored).to(run.device), batch["points"]
    log_scale, alpha = heads(batch["tokens"], log_depth, batch["camera"])
    return Judgement(
        log_errors(log_depth, batch), at_points(log_scale, points)[:, 0], alpha, points
    )


def _dido_loss(seen: Judgement) -> Tensor:
    """Where there is no truth, the evidence lower bound is left with its KL term alone."""
    alpha = at_points(seen.alpha, seen.points[:, :DIDO_POINTS]).transpose(1, 2)
    bins = equal_count_bins(seen.error[:, :DIDO_POINTS].abs(), BINS)
    patches = seen.alpha.flatten(2).transpose(1, 2)
    measured = patch_numbers(seen.points, *seen.alpha.shape[2:])
    unmeasured = torch.ones_like(patches[..., 0]).scatter(1, measured, 0)
    prior = (unmeasured * kl_from_flat(patches)).mean()
    return dirichlet_loss(alpha, bins, KL_WEIGHT).mean() + UNMEASURED_WEIGHT * KL_WEIGHT * prior


def train_error_heads(
    run: Run, stage: str, views: Sequence[View], prototypes: Tensor, steps: int
) -> ErrorHeads:
    run.rng(stage)
    heads = ErrorHeads()
    heads.dido.prototypes.copy_(prototypes)

    def loss(chosen: list[View], _: Generator) -> Tensor:
        seen = judge(run, heads, chosen)
        return laplace_loss(seen.log_scale, seen.error).mean() + _dido_loss(seen)

    optimise(run, stage, heads, views, loss, steps, rate=4e-3)
    return heads
