"""Anomaly and novelty detection: how far a patch, and a frame, is from the training data."""

import torch
from torch import Tensor, nn

from uq_perception.model.manifest import PROTOTYPES
from uq_perception.nets.encoder import WIDTH, deepest
from uq_perception.nets.layers import resize_like
from uq_perception.nets.masks import CERTAINLY_NOT_LOGIT, MaskHead

OBSTACLE_STRIDE_PX = 2
OBSTACLE_WEIGHT = 0.018


def obstacle_head() -> MaskHead:
    """Unstandardised: with the faint channels raised, it learns pasting and misses real objects."""
    return MaskHead(OBSTACLE_STRIDE_PX, standardise=False)


class Anomaly(nn.Module):
    """Cosine distance to the nearest prototype, plus a learnt vote for objects on the road.

    Distance finds large unfamiliar objects of any kind. It misses small ones, which a patch mixes
    with the road around them; the obstacle head, trained on pasted objects, finds those.
    """

    def __init__(self) -> None:
        super().__init__()
        self.set_prototypes(*(torch.zeros(count, WIDTH) for count in PROTOTYPES))
        self.obstacles = obstacle_head()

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
        vote = OBSTACLE_WEIGHT * (logits - CERTAINLY_NOT_LOGIT).relu()
        smooth = nn.functional.avg_pool2d(distance[:, None], 3, 1, 1, count_include_pad=False)
        score = resize_like(smooth, logits) + vote
        return score, torch.stack([distance, from_depth], dim=1).mean(dim=(2, 3))
