"""Prototypes of the encoder's last-layer features, by spherical k-means."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from uq_perception.learning.train.cache import View, load_batch, patch_numbers
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    KMeansConfig,
)
from uq_perception.nets.encoder import deepest


def sample_features(
    views: Sequence[View],
    rng: Generator,
    device: torch.device,
    config: KMeansConfig = DEFAULT_CONFIG.k_means,
    *,
    measured_only: bool = False,
) -> Tensor:
    """Draws N x 384 unit feature vectors; if asked, only from patches with depth truth."""
    chosen = [views[index] for index in rng.permutation(len(views))[: config.max_views]]
    samples = []
    for view in chosen:
        batch = load_batch([view], ("tokens", "points") if measured_only else ("tokens",), device)
        features = deepest(batch["tokens"][0])
        rows, columns = features.shape[:2]
        patches = torch.arange(rows * columns, device=device)
        if measured_only:
            patches = patch_numbers(batch["points"][0], rows, columns).unique()
        picks = torch.from_numpy(rng.permutation(len(patches))[: config.features // len(chosen)])
        samples.append(features.flatten(0, 1)[patches[picks.to(device)]])
    return torch.cat(samples)


def k_means(
    features: Tensor, count: int, rng: Generator, config: KMeansConfig = DEFAULT_CONFIG.k_means
) -> Tensor:
    """Clusters unit vectors into count x 384 prototypes."""
    centres = features[rng.choice(len(features), count, replace=len(features) < count)]
    for _ in range(config.iterations):
        nearest = torch.cat([(chunk @ centres.T).argmax(dim=1) for chunk in features.split(4096)])
        centres = F.normalize((1e-3 * centres).index_add_(0, nearest, features), dim=1)
    return centres
