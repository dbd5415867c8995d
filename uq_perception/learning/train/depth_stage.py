"""Training of the depth decoder."""

from collections.abc import Sequence

import torch
from numpy.random import Generator
from torch import Tensor, nn

from uq_perception.learning.train.box_depth import BOXES
from uq_perception.learning.train.cache import Batch, View, load_batch
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.learning.train.views import CANONICAL_FOCAL_PX, CANONICAL_HEIGHT_M
from uq_perception.nets.depth import DepthNet
from uq_perception.nets.encoder import normalise
from uq_perception.nets.methods.bayesian import Sampler
from uq_perception.nets.methods.registry import Method

ARRAYS = ("tokens", "image", "camera", "points")
RATE = 2e-3
CONTINUED_RATE = 1.2e-3
WEIGHT_DECAY = 0.15
PITCH_JITTER_PX = 3.0
STANDING_SHARE = 0.25  # of the camera's height, above which a point is off the road
STANDING_ODDS = 2.0
BOX_ODDS = 0.35  # of a view whose only truth is on its vehicles and people
SMOOTHNESS = 0.03
POSTERIOR_VIEWS = 500


def targets(batch: Batch) -> Tensor:
    """Returns the true canonical log depth at each point, as B x N."""
    return batch["points"][..., 2] - batch["camera"][:, 2:3]


def _favouring_standing(batch: Batch) -> Tensor:
    """Draws the batch's points again, with better odds for those above the road."""
    points = batch["points"]
    below_px = (points[..., 1] + 1) / 2 * batch["image"].shape[1] - 0.5 - batch["camera"][:, 1:2]
    drop = targets(batch).exp() * below_px / (CANONICAL_FOCAL_PX * CANONICAL_HEIGHT_M)
    odds = torch.where(drop < 1 - STANDING_SHARE, STANDING_ODDS, 1.0)
    return points.take_along_dim(odds.multinomial(points.shape[1], True)[..., None], dim=1)


def _roughness(log_depth: Tensor) -> Tensor:
    """A second-order smoothness loss, which keeps the rows between LiDAR beams from ringing."""
    return sum(log_depth.diff(n=2, dim=axis).abs().mean() for axis in (2, 3)) / torch.tensor(2)


def _train(
    run: Run, stage: str, net: DepthNet, views: Sequence[View], steps: int, *, fresh: bool
) -> None:
    def loss(chosen: list[View], rng: Generator) -> Tensor:
        batch = load_batch(chosen, ARRAYS, run.device)
        batch["points"] = _favouring_standing(batch)
        # A vehicle pitches and roads slope, so the horizon is not always where the mount says.
        jitter_px = rng.normal(0, PITCH_JITTER_PX, len(chosen)) * rng.integers(2, size=len(chosen))
        batch["camera"][:, 1] += torch.from_numpy(jitter_px).to(batch["camera"])
        decoded = net.decode(batch["tokens"], normalise(batch["image"]), batch["camera"])
        misfit = net.loss(decoded, batch["points"], targets(batch))
        return misfit + SMOOTHNESS * _roughness(decoded[0])

    rate = RATE if fresh else CONTINUED_RATE
    optimise(
        run,
        stage,
        net,
        views,
        loss,
        steps,
        rate=rate,
        weight_decay=WEIGHT_DECAY,
        fresh=fresh,
        odds=lambda view: BOX_ODDS if view.truth == BOXES else 1,
    )


def train_depth(
    run: Run,
    stage: str,
    method: Method,
    views: list[View],
    steps: int,
    start: nn.Module | None = None,
) -> nn.Module:
    """Trains a method's depth net, afresh or from `start`.

    Methods that are built on the same net share its checkpoint.
    """
    run.rng(stage)
    whole = (start or method.depth()).to(run.device)
    views = [view for view in views if view.has_depth]
    for number, net in enumerate(part for part in whole.modules() if isinstance(part, DepthNet)):
        name = f"{stage}_{type(net.head).__name__}_{number}" if net.head else stage
        _train(run, name, net, views, steps, fresh=start is None)
    if isinstance(whole, Sampler):
        with torch.no_grad():
            some = views[:: 1 + len(views) // POSTERIOR_VIEWS]
            batches = (load_batch([view], ARRAYS, run.device) for view in some)
            whole.fit_posterior(
                (b["tokens"], normalise(b["image"]), b["camera"], b["points"]) for b in batches
            )
    return whole.eval()
