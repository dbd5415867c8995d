"""Uncertainties that need no training, for the plain depth net. They are only compared."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uq_perception.learning.train.cache import Batch
from uq_perception.nets.encoder import normalise
from uq_perception.nets.layers import resize_like
from uq_perception.uq.interface import LOG_TYPICAL_SCALE, PredictiveDistribution

FLOOR = 0.01  # of the scale: two guesses that agree are still not exact
INJECTED_RATE = 0.2
INJECTED_PASSES = 8


def _depth(net: nn.Module, batch: Batch) -> Tensor:
    return net(batch["tokens"], normalise(batch["image"]), batch["camera"]).value


def _mirrored_depth(net: nn.Module, batch: Batch) -> Tensor:
    camera = batch["camera"].clone()
    camera[:, 0] = batch["image"].shape[2] - 1 - camera[:, 0]
    return net(batch["mirrored"].float(), normalise(batch["image"]).flip(3), camera).value.flip(3)


@contextmanager
def _changing_features(net: nn.Module, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Catches the features at the end of the decoder's patch-level blocks."""
    with net.get_submodule("context").register_forward_hook(lambda _, __, maps: change(maps)):
        yield


def flip(net: nn.Module, batch: Batch) -> PredictiveDistribution:
    """Measures how far the depth of the mirrored frame disagrees."""
    depth = _depth(net, batch)
    disagreement = (depth - _mirrored_depth(net, batch)).abs()
    return PredictiveDistribution(depth, torch.log(disagreement + FLOOR))


def injected_dropout(net: nn.Module, batch: Batch) -> PredictiveDistribution:
    """Measures the spread under dropout in a layer trained with none (Mi et al., 2022)."""
    with _changing_features(net, lambda maps: F.dropout(maps, INJECTED_RATE)):
        samples = torch.stack([_depth(net, batch) for _ in range(INJECTED_PASSES)])
    return PredictiveDistribution(_depth(net, batch), torch.log(samples.std(dim=0) + FLOOR))


def gradient(net: nn.Module, batch: Batch) -> PredictiveDistribution:
    """Gradient-based uncertainty (Hornauer and Belagiannis, 2022), from the flip disagreement.

    It has no unit, so each frame's is scaled to a typical mean.
    """
    reference = _mirrored_depth(net, batch)
    features = []

    def watched(maps: Tensor) -> Tensor:
        features.append(maps.detach().requires_grad_())
        return features[0]

    with torch.enable_grad(), _changing_features(net, watched):
        depth = _depth(net, batch)
        (gradients,) = torch.autograd.grad((depth - reference).square().sum(), features)
    score = resize_like(gradients.abs().amax(dim=1, keepdim=True), depth)
    relative = score / (score.mean(dim=(2, 3), keepdim=True) + 1e-12)
    return PredictiveDistribution(depth.detach(), LOG_TYPICAL_SCALE + torch.log(relative + 0.1))


class Baseline(NamedTuple):
    run: Callable[[nn.Module, Batch], PredictiveDistribution]
    encoder_passes: int


BASELINES = {
    "flip": Baseline(flip, 2),
    "injected-dropout": Baseline(injected_dropout, 1),
    "gradient": Baseline(gradient, 2),
}
