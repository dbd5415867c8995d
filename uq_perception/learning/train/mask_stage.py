"""Training of the heads for sky, obstacles and soil."""

from collections.abc import Callable, Sequence

import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from uq_perception.io.sample import IGNORE
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.nets.encoder import normalise
from uq_perception.nets.layers import TokenProjection
from uq_perception.nets.masks import MaskHead


def mask_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus a soft IoU, which keeps a rare class from being ignored.

    `logits` are B x 1 x h x w; `labels` are B x H x W, a whole multiple of that.
    """
    stride = labels.shape[1] // logits.shape[2]
    known, truth = (
        F.avg_pool2d(m[:, None].float(), stride) for m in (labels != IGNORE, labels == 1)
    )
    entropy = F.binary_cross_entropy_with_logits(logits, truth, known)
    said = logits.sigmoid() * known
    overlap = (said * truth).sum()
    return entropy + 0.3 * (1 - (overlap + 1) / ((said + truth).sum() - overlap + 1))


def train_mask(
    run: Run,
    stage: str,
    label: str,
    make: Callable[[], MaskHead],
    views: Sequence[View],
    steps: int,
) -> MaskHead:
    """Trains a mask head on the views' label map that `label` names."""
    run.rng(stage)
    head = make()

    def loss(chosen: list[View], _: Generator) -> Tensor:
        batch = load_batch(chosen, ("tokens", "image", label), run.device)
        return mask_loss(head(batch["tokens"], normalise(batch["image"])), batch[label])

    # Muon raises the tokens' faint channels, as standardising does, and harms where that does.
    muon = all(part.standardise for part in head.modules() if isinstance(part, TokenProjection))
    optimise(run, stage, head, views, loss, steps, rate=2e-3, muon=muon)
    return head
