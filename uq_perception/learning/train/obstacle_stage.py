"""Training of the obstacle head, on what `augment.outliers` strews on the road."""

from collections.abc import Sequence

import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from uq_perception.io.sample import IGNORE
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.nets.encoder import normalise
from uq_perception.nets.layers import resize_like
from uq_perception.nets.obstacles import ObstacleHead

WINDOW = 15  # cells a side, in which an obstacle's share says how small it is
MAX_WEIGHT = 12.0
OTHER_STEP = 3  # one in so many of the views that have no obstacle


def obstacle_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy in which a small obstacle counts nearly as much as a large one.

    `logits` are B x 1 x h x w, and `labels` are B x H x W of 0, 1 or IGNORE.
    """
    known, truth = (
        resize_like(m[:, None].float(), logits) for m in (labels != IGNORE, labels == 1)
    )
    share = truth
    for window in ((WINDOW, 1), (1, WINDOW)):
        share = F.avg_pool2d(share, window, 1, (window[0] // 2, window[1] // 2))
    smallness = 1 / (share + 1 / MAX_WEIGHT)
    weights = known * (1 + truth * (smallness - 1))
    entropy = F.binary_cross_entropy_with_logits(logits, truth, weights)
    predicted = logits.sigmoid() * weights
    overlap = (predicted * truth).sum()
    union = (predicted + truth * weights).sum() - overlap
    return 5 * entropy + 0.3 * (1 - (overlap + 10) / (union + 10))


def train_obstacles(run: Run, views: Sequence[View], steps: int) -> ObstacleHead:
    run.rng("obstacles")
    head = ObstacleHead()

    def loss(chosen: list[View], _: Generator) -> Tensor:
        batch = load_batch(chosen, ("tokens", "image", "outlier"), run.device)
        return obstacle_loss(head(batch["tokens"], normalise(batch["image"])), batch["outlier"])

    strewn = [view for view in views if view.recipe.outliers]
    others = [v for v in views if not (v.recipe.outliers or v.recipe.plain or v.recipe.turned)]
    optimise(run, "obstacles", head, strewn + others[::OTHER_STEP], loss, steps)
    return head
