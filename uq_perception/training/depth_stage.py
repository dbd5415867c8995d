"""Training of the depth decoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from uq_perception.nets.depth import DepthDecoder
from uq_perception.nets.encoder import normalise
from uq_perception.training.cache import Batch, View, load_batch
from uq_perception.training.loop import Run, optimise

ARRAYS = ("tokens", "image", "camera", "points")
PITCH_JITTER_PX = 6.0
SMOOTHNESS = 0.03


def at_points(maps: Tensor, points: Tensor) -> Tensor:
    """B x C x h x w maps read at a view's B x N x 3 points, as B x C x N."""
    return F.grid_sample(maps, points[:, None, :, :2], padding_mode="border", align_corners=False)[
        :, :, 0
    ]


def log_errors(log_depth: Tensor, batch: Batch) -> Tensor:
    """log(truth / prediction) at each point, B x N, for canonical `log_depth`."""
    predicted = at_points(log_depth, batch["points"])[:, 0] + batch["camera"][:, 2:]
    return batch["points"][..., 2] - predicted


def _roughness(log_depth: Tensor) -> Tensor:
    """Keeps the rows that no LiDAR beam reaches from ringing; slopes cost nothing."""
    return sum(log_depth.diff(n=2, dim=axis).abs().mean() for axis in (2, 3)) / torch.tensor(2)


def train_depth(run: Run, stage: str, views: Sequence[View], steps: int) -> DepthDecoder:
    run.rng(stage)
    decoder = DepthDecoder()

    def loss(chosen: list[View], rng: Generator) -> Tensor:
        batch = load_batch(chosen, ARRAYS, run.device)
        # Other cameras are not level, so the horizon is not always where cy says.
        jitter_px = rng.normal(0, PITCH_JITTER_PX, len(chosen)) * rng.integers(2, size=len(chosen))
        batch["camera"][:, 1] += torch.from_numpy(jitter_px).to(batch["camera"])
        log_depth = decoder(batch["tokens"], normalise(batch["image"]), batch["camera"])
        return log_errors(log_depth, batch).abs().mean() + SMOOTHNESS * _roughness(log_depth)

    optimise(run, stage, decoder, [view for view in views if view.has_depth], loss, steps)
    return decoder
