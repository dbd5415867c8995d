"""Anomaly and novelty detection: how far a patch, and a frame, is from the training data."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from uq_perception.model.manifest import ARCHITECTURE, PROTOTYPES
from uq_perception.nets.encoder import WIDTH, deepest
from uq_perception.nets.layers import resize_like
from uq_perception.nets.masks import CERTAINLY_NOT_LOGIT, MaskHead
from uq_perception.nets.obstacles import ObstacleHead


class Vote(NamedTuple):
    """How the obstacle head's logit adds to the distance."""

    weight: float
    floor: float  # the logit from which on it does


COARSE_VOTE = Vote(0.018, CERTAINLY_NOT_LOGIT)  # of architectures 1 and 2
FINE_VOTE = Vote(0.03, -20.0)  # chosen on the validation sets


class Anomaly(nn.Module):
    """Cosine distance to the nearest prototype, plus a learnt vote for objects on the road.

    Distance finds large unfamiliar objects of any kind. It misses small ones, which a patch mixes
    with the road around them; the obstacle head, trained on pasted objects, finds those.
    """

    def __init__(self, architecture: int = ARCHITECTURE) -> None:
        super().__init__()
        self.set_prototypes(*(torch.zeros(count, WIDTH) for count in PROTOTYPES))
        is_fine = architecture >= 3
        self.obstacles = ObstacleHead() if is_fine else MaskHead(stride_px=2, standardise=False)
        self.vote = FINE_VOTE if is_fine else COARSE_VOTE

    def set_prototypes(self, with_depth: Tensor, others: Tensor) -> None:
        """Unit vectors: those of the frames with depth truth, and those of the rest."""
        self.counts = len(with_depth), len(others)
        self.prototypes = nn.Buffer(torch.cat([with_depth, others]))

    def forward(self, tokens: Tensor, colour: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the graph's `anomaly_score` and `novelty`."""
        similarity = deepest(tokens) @ self.prototypes.T
        from_depth = 1 - similarity[..., : self.counts[0]].amax(dim=3)
        distance = torch.minimum(from_depth, 1 - similarity[..., self.counts[0] :].amax(dim=3))
        logits = self.obstacles(tokens, colour)
        vote = self.vote.weight * (logits - self.vote.floor).relu()
        smooth = nn.functional.avg_pool2d(distance[:, None], 3, 1, 1, count_include_pad=False)
        score = resize_like(smooth, logits) + vote
        return score, torch.stack([distance, from_depth], dim=1).mean(dim=(2, 3))
