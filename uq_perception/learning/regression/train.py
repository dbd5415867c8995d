"""Trains a side net on a frozen function's errors, and calibrates it on others."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from sklearn.cluster import KMeans
from torch import Tensor, nn

from uq_perception.learning.regression import side_net
from uq_perception.learning.regression.cases import Case
from uq_perception.learning.regression.side_net import Inputs, SideNet
from uq_perception.learning.train.optimiser import Optimiser, cosine_schedule
from uq_perception.uq import dido
from uq_perception.uq.conformal import PROBABILITIES, sigma_and_quantiles
from uq_perception.uq.interface import LOG_TYPICAL_SCALE

RATE = 4e-3
WEIGHT_DECAY = 0.05
VECTORS_A_STEP = 64
MAPS_A_STEP = 2
CLUSTERED = 10_000
POINTS_A_PROTOTYPE = 8
# Nineteen in twenty unseen points lie within this many bandwidths of a prototype.
FAMILIAR_SHARE = 0.95
FAMILIAR_DISTANCE = 0.65
CALIBRATING_ERRORS = 4096  # of each case

Measured = tuple[Case, np.ndarray]  # with its H x W x D error


class _Batch(NamedTuple):
    cues: Tensor
    features: Tensor
    error: Tensor  # B x D x H x W, in the net's unit; NaN where not measured
    bins: Tensor  # B x h x w: of the error in each of DIDO's cells, or -1


def train_side_net(cases: Sequence[Measured], form: str, steps: int, seed: int) -> SideNet:
    with torch.random.fork_rng(devices=[]), torch.enable_grad():  # as the caller had them, after
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        net = SideNet(cases[0][0].layout, form)
        batches = _prepare(net, cases)
        _place_kernels(net, batches, rng)
        whole = _Batch(*map(torch.cat, zip(*batches, strict=True))) if _is_whole(cases) else None
        optimiser = Optimiser(net, WEIGHT_DECAY)
        for step in range(steps):
            net.zero_grad()
            picks = rng.integers(len(batches), size=VECTORS_A_STEP if whole else MAPS_A_STEP)
            drawn = [_Batch(*(v[picks] for v in whole))] if whole else [batches[n] for n in picks]
            for batch in drawn:
                _loss(net, batch).backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimiser.step(cosine_schedule(RATE, step, steps))
    return net.eval()


def _is_whole(cases: Sequence[Measured]) -> bool:
    """Says whether a result is of a whole input, and not of each pixel."""
    return len(cases[0][0].shape) < 2


def _prepare(net: SideNet, cases: Sequence[Measured]) -> list[_Batch]:
    """Measures the data's scales into the net, and gives each case as a batch of one."""
    inputs = [side_net.inputs_of(case) for case, _ in cases]
    net.scale_cues.measure([one.cues for one in inputs])
    net.scale_features.measure([one.features for one in inputs])
    errors = [side_net.batch_of(error) for _, error in cases]
    typical = torch.stack([one.abs().nanmean(dim=(0, 2, 3)) for one in errors]).mean(dim=0)
    net.error_unit.copy_(typical.clamp(min=1e-20)[:, None, None] / math.exp(LOG_TYPICAL_SCALE))
    errors = [error / net.error_unit for error in errors]
    # As in the thesis, errors are ranked within a map, or else over the whole set.
    bins = _bins(torch.cat(errors)).split(1) if _is_whole(cases) else list(map(_bins, errors))
    return [
        _Batch(*net.standardised(one), error, ranks)
        for one, error, ranks in zip(inputs, errors, bins, strict=True)
    ]


def _bins(error: Tensor) -> Tensor:
    sizes = error.norm(dim=1, keepdim=True).nan_to_num(-1)
    largest = F.max_pool2d(sizes, side_net.COARSE_PX, ceil_mode=True)[:, 0]
    bins = torch.full(largest.shape, -1)
    bins[largest >= 0] = dido.equal_count_bins(largest[largest >= 0], dido.BINS)
    return bins


def _place_kernels(net: SideNet, batches: Sequence[_Batch], rng: Generator) -> None:
    """Clusters most measured points, and sets the kernels' width by the rest."""
    each = math.ceil(CLUSTERED / len(batches))
    samples = []
    for batch in batches:
        cells = side_net.coarse_features(Inputs(batch.cues, batch.features))
        samples.append(rng.permutation(cells.permute(0, 2, 3, 1)[batch.bins >= 0].numpy())[:each])
    points = rng.permutation(np.concatenate(samples))
    unseen, seen = np.split(points, [len(points) // 4])
    distinct = len(np.unique(seen.round(2), axis=0))
    count = min(dido.PROTOTYPES, math.ceil(len(seen) / POINTS_A_PROTOTYPE), distinct)
    clusters = KMeans(count, n_init=1, random_state=rng.integers(2**31)).fit(seen)
    distance = np.quantile(clusters.transform(unseen).min(axis=1), FAMILIAR_SHARE)
    prototypes = torch.from_numpy(clusters.cluster_centers_[np.arange(dido.PROTOTYPES) % count])
    net.place_kernels(prototypes, max(float(distance), 0.01) / FAMILIAR_DISTANCE)


def _loss(net: SideNet, batch: _Batch) -> Tensor:
    raw, alpha = net(Inputs(batch.cues, batch.features))
    measured = ~batch.error.isnan()
    misfit = (net.likelihood.loss(raw, batch.error.nan_to_num()) * measured).sum() / measured.sum()
    alpha = alpha.permute(0, 2, 3, 1)
    binned = batch.bins >= 0
    evidence = dido.dirichlet_loss(alpha[binned], batch.bins[binned], dido.KL_WEIGHT).mean()
    prior = dido.kl_from_flat(alpha[~binned]).sum() / binned.numel()
    return misfit + evidence + net.dido.UNMEASURED_WEIGHT * dido.KL_WEIGHT * prior


def calibrate(net: SideNet, cases: Sequence[Measured]) -> tuple[float, list[float], list[float]]:
    """Returns the sigma of a unit of scale, and a table of probabilities and quantiles in sigmas.

    Of n errors, a new one lies beyond the outermost with a chance of 1 / (n + 1). So the table
    ends there, and reads each quantile a little further out. It also sets DIDO's scale in `net`.
    """
    rng = np.random.default_rng(0)
    ratios = []
    logits = []
    for case, error in cases:
        scale, logit = net.predict(case)
        known = ~np.isnan(error[..., 0])
        drawn = rng.permutation(int(known.sum()))[:CALIBRATING_ERRORS]
        ratios.append((error / scale)[known][drawn])
        logits.append(logit[known][drawn])
    net.to_unit.calibrate(*np.quantile(np.concatenate(logits), (0.5, 0.99)).tolist())
    count = sum(map(len, ratios))
    tails = np.minimum(PROBABILITIES, 1 - PROBABILITIES)
    probabilities = PROBABILITIES[tails * (count + 1) >= 1 - 1e-9]
    levels = (probabilities * (count + 1) - (probabilities < 0.5)) / count
    sigma, quantiles = sigma_and_quantiles(ratios, range(len(ratios)), levels)
    return sigma, probabilities.tolist(), quantiles.tolist()
