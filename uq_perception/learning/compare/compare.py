"""Trains and scores each method on one split of the drives, with the same budget.

The drives are split three ways. Every depth net learns from the first part, and every side net from
the plain net's errors on the second. The third calibrates the intervals, and is the one to choose a
method by. Parameter counts leave out the shared encoder, and times include it.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uq_perception.errors import PerceptionError
from uq_perception.io.sample import Source
from uq_perception.learning.compare.baselines import BASELINES
from uq_perception.learning.compare.cached_frames import ScoringPlans
from uq_perception.learning.compare.scores import Predictor, frame_batch, score
from uq_perception.learning.train import error_stage
from uq_perception.learning.train.cache import Batch, View, ViewCache, digest
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
)
from uq_perception.learning.train.depth_stage import train_depth
from uq_perception.learning.train.folds import depth_folds
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.plan import WORK, start_run
from uq_perception.nets.encoder import normalise
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.methods.bayesian import Sampler
from uq_perception.nets.methods.registry import DEFAULT, METHODS
from uq_perception.system.file_cache import cache_folder, writable
from uq_perception.system.staging import staged
from uq_perception.tools.benchmark.run import interleaved_ms
from uq_perception.uq.interface import PredictiveDistribution

NAMES = (*METHODS, *BASELINES)
SIDE_SHARE = 0.5  # of --steps, for a side net
TIMING_ROUNDS = 9


def _predict(net: nn.Module, errors: ErrorHeads | None, batch: Batch) -> PredictiveDistribution:
    predicted = net(batch["tokens"], normalise(batch["image"]), batch["camera"])
    if errors is None:
        return predicted
    found = errors(batch["tokens"], predicted, batch["camera"])
    return PredictiveDistribution(predicted.value, found.log_scale, found.epistemic)


def three_way_split(views: Sequence[View]) -> tuple[list[View], list[View], list[View]]:
    """Returns views of separate drives: for the depth nets, the side nets, and validation."""
    validation, side, _ = depth_folds(views)
    also_seen = set(side.seen)
    return [v for v in validation.seen if v in also_seen], side.held_out, validation.held_out


@dataclass
class _Trainer:
    run: Run
    depth_views: list[View]
    side_views: list[View]  # of drives that no depth net sees
    steps: int

    @cached_property
    def _plain(self) -> nn.Module:
        return train_depth(self.run, "compared", METHODS[DEFAULT], self.depth_views, self.steps)

    @cached_property
    def _side_data(self) -> tuple[error_stage.DepthCache, Tensor]:
        depths = error_stage.DepthCache(self.run.folder / "held_out" / "compared")
        depths.predict(self._plain, self.side_views, self.run.device)
        return depths, error_stage.evidence_prototypes(self.run, self.side_views)

    def __call__(self, name: str) -> tuple[Predictor, bool]:
        """Trains a method, and says whether it samples. Only a side net gets DIDO."""
        if name in BASELINES:
            return partial(BASELINES[name].run, self._plain), False
        method = METHODS[name]
        if method.likelihood is None:
            net = train_depth(self.run, "compared", method, self.depth_views, self.steps)
            return partial(_predict, net, None), isinstance(net, Sampler)
        depths, evidence = self._side_data
        steps = math.ceil(SIDE_SHARE * self.steps)
        errors = error_stage.new_error_heads(self.run, "compared", method, evidence)
        stage = f"compared_{name}"
        error_stage.train_error_heads(self.run, stage, errors, depths, self.side_views, steps)
        return partial(_predict, self._plain, errors), False


@torch.no_grad()
def _costs(names: Sequence[str], encoder: nn.Module, batch: Batch) -> dict[str, dict[str, float]]:
    """Times and counts each method as deployed, less the masks, in eager torch."""
    device = batch["tokens"].device
    costs = {}
    calls: dict[str, Callable[[], object]] = {"": lambda: encoder(normalise(batch["image"])).cpu()}
    for name in names:
        method = METHODS.get(name, METHODS[DEFAULT])
        parts = nn.ModuleList([method.depth(), ErrorHeads(method)]).to(device).eval()
        predict: Predictor = partial(_predict, *parts)
        if name in BASELINES:
            predict = partial(BASELINES[name].run, parts[0])
            del parts[1]
        calls[name] = partial(lambda p: p(batch).value.cpu(), predict)
        costs[name] = {"parameters": float(sum(p.numel() for p in parts.parameters()))}
    times_ms = {n: float(np.median(t)) for n, t in interleaved_ms(calls, TIMING_ROUNDS, 0).items()}
    for name in names:
        passes = BASELINES[name].encoder_passes if name in BASELINES else 1
        costs[name]["latency_ms"] = passes * times_ms[""] + times_ms[name]
    return costs


def compare_methods(
    data: Sequence[Source],
    tests: Sequence[Source],
    names: Sequence[str],
    steps: int,
    seed: int,
    config: TrainingConfig = DEFAULT_CONFIG,
) -> dict[str, Any]:
    """Trains and scores the named methods, or all. The same call resumes from the cache."""
    if unknown := [name for name in names if name not in NAMES]:
        raise PerceptionError(f"unknown method {unknown[0]!r}; choose from {', '.join(NAMES)}")
    names = [name for name in NAMES if name in names or not names]
    run, views = start_run(data, steps, seed, config)
    depth_views, side_views, validation = three_way_split(views)
    trainer = _Trainer(run, depth_views, side_views, steps)

    cache = ViewCache(writable(cache_folder()) / WORK / "scored", seed, run.device)
    plans = ScoringPlans(seed, {view.drive for view in validation})
    frames = cache.encode(data, plans.validation) + cache.encode(tests, plans.test)
    identity = [(frame.path.name, frame.drive, frame.vehicle) for frame in frames]
    folder = run.folder / f"scores_{digest(identity)}"

    results = {}
    for name in names:
        if not (path := folder / f"{name}.json").exists():
            predict, sampled = trainer(name)
            run.rng("scoring")
            scores = score(name, predict, frames, run.device, sampled=sampled)
            with staged(path) as scratch:
                scratch.write_text(json.dumps(scores))
        results[name] = json.loads(path.read_text())
    costs = _costs(names, cache.encoder, frame_batch(frames[0], run.device))
    seen = {"depth": depth_views, "side": side_views}
    return {
        "steps": steps,
        "device": str(run.device),
        "frames": {name: len({view.frame for view in part}) for name, part in seen.items()},
        "methods": {name: results[name] | costs[name] for name in names},
    }
