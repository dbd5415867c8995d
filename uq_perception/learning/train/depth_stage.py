"""Training of the depth decoder."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor, nn

from uq_perception.learning.train.cache import Batch, View, load_batch
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.learning.train.views import CANONICAL_FOCAL_PX, CANONICAL_HEIGHT_M
from uq_perception.nets.depth import DepthNet
from uq_perception.nets.encoder import normalise
from uq_perception.nets.methods.bayesian import Sampler
from uq_perception.nets.methods.registry import Method

ARRAYS = ("tokens", "image", "camera", "points")
RATE, WEIGHT_DECAY = 2e-3, 0.15
PITCH_JITTER_PX = 3.0
STANDING_SHARE, STANDING_ODDS = 0.25, 2.0  # a point this share of the camera's height up stands
SMOOTHNESS = 0.03
POSTERIOR_VIEWS = 500


def targets(batch: Batch) -> Tensor:
    """Returns the true canonical log depth at each point, as B x N."""
    return batch["points"][..., 2] - batch["camera"][:, 2:3]


def _favouring_standing(batch: Batch) -> Tensor:
    """Draws the batch's points again, with better odds for those above the road."""
    points, rows = batch["points"], batch["image"].shape[1]
    below_px = (points[..., 1] + 1) / 2 * rows - 0.5 - batch["camera"][:, 1:2]
    drop = targets(batch).exp() * below_px / (CANONICAL_FOCAL_PX * CANONICAL_HEIGHT_M)
    odds = torch.where(drop < 1 - STANDING_SHARE, STANDING_ODDS, 1.0)
    return points.take_along_dim(odds.multinomial(points.shape[1], True)[..., None], dim=1)


def _roughness(log_depth: Tensor) -> Tensor:
    """Keeps the rows that no LiDAR beam reaches from ringing; slopes cost nothing."""
    return sum(log_depth.diff(n=2, dim=axis).abs().mean() for axis in (2, 3)) / torch.tensor(2)


def _train(run: Run, stage: str, net: DepthNet, views: Sequence[View], steps: int) -> None:
    def loss(chosen: list[View], rng: Generator) -> Tensor:
        batch = load_batch(chosen, ARRAYS, run.device)
        batch["points"] = _favouring_standing(batch)
        # A vehicle pitches and roads slope, so the horizon is not always where the mount says.
        jitter_px = rng.normal(0, PITCH_JITTER_PX, len(chosen)) * rng.integers(2, size=len(chosen))
        batch["camera"][:, 1] += torch.from_numpy(jitter_px).to(batch["camera"])
        decoded = net.decode(batch["tokens"], normalise(batch["image"]), batch["camera"])
        misfit = net.loss(decoded, batch["points"], targets(batch))
        return misfit + SMOOTHNESS * _roughness(decoded[0])

    optimise(run, stage, net, views, loss, steps, rate=RATE, weight_decay=WEIGHT_DECAY)


def train_depth(
    run: Run, stage: str, method: Method, views: Sequence[View], steps: int
) -> nn.Module:
    """Methods that are built on the same net share its checkpoint."""
    run.rng(stage)
    whole, views = method.depth().to(run.device), [view for view in views if view.has_depth]
    for number, net in enumerate(part for part in whole.modules() if isinstance(part, DepthNet)):
        name = f"{stage}_{type(net.head).__name__}_{number}" if net.head else stage
        _train(run, name, net, views, steps)
    if isinstance(whole, Sampler):
        with torch.no_grad():
            batches = (
                load_batch([v], ARRAYS, run.device)
                for v in views[:: 1 + len(views) // POSTERIOR_VIEWS]
            )
            whole.fit_posterior(
                (b["tokens"], normalise(b["image"]), b["camera"], b["points"]) for b in batches
            )
    return whole.eval()
