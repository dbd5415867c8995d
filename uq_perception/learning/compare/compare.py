"""Trains and scores each method on one split of the drives, with the same budget."""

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
from uq_perception.learning.train.cache import Batch, View, ViewCache, digest
from uq_perception.learning.train.depth_stage import train_depth
from uq_perception.learning.train.error_stage import (
    DepthCache,
    evidence_prototypes,
    new_error_heads,
    train_error_heads,
)
from uq_perception.learning.train.folds import depth_folds
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.plan import WORK, start_run
from uq_perception.nets.encoder import normalise
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.methods.bayesian import Sampler
from uq_perception.nets.methods.registry import DEFAULT, METHODS
from uq_perception.system.file_cache import cache_folder
from uq_perception.system.staging import staged
from uq_perception.tools.benchmark.run import interleaved_ms
from uq_perception.uq.interface import PredictiveDistribution

NAMES = (*METHODS, *BASELINES)
SIDE_SHARE = 0.5  # of --steps, for a side net
TIMING_ROUNDS = 9


def _with_side_net(
    net: nn.Module, errors: ErrorHeads | None, batch: Batch
) -> PredictiveDistribution:
    predicted = net(batch["tokens"], normalise(batch["image"]), batch["camera"])
    if errors is None:
        return predicted
    return PredictiveDistribution(
        predicted.value, *errors(batch["tokens"], predicted, batch["camera"])[:2]
    )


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
    def _side_data(self) -> tuple[DepthCache, Tensor]:
        depths = DepthCache(self.run.folder / "held_out" / "compared")
        depths.predict(self._plain, self.side_views, self.run.device)
        return depths, evidence_prototypes(self.run, self.side_views)

    def __call__(self, name: str) -> tuple[Predictor, bool]:
        """Trains a method, and says whether it samples. Only a side net gets DIDO."""
        if name in BASELINES:
            return partial(BASELINES[name].run, self._plain), False
        method = METHODS[name]
        if method.likelihood is None:
            net = train_depth(self.run, "compared", method, self.depth_views, self.steps)
            return partial(_with_side_net, net, None), isinstance(net, Sampler)
        (depths, evidence), steps = self._side_data, math.ceil(SIDE_SHARE * self.steps)
        errors = new_error_heads(self.run, "compared", method, evidence)
        train_error_heads(self.run, f"compared_{name}", errors, depths, self.side_views, steps)
        return partial(_with_side_net, self._plain, errors), False


@torch.no_grad()
def _costs(names: Sequence[str], encoder: nn.Module, batch: Batch) -> dict[str, dict[str, float]]:
    """Times and counts each method as deployed, less the masks, in eager torch."""
    device, costs = batch["tokens"].device, {}
    calls: dict[str, Callable[[], object]] = {"": lambda: encoder(normalise(batch["image"])).cpu()}
    for name in names:
        method = METHODS.get(name, METHODS[DEFAULT])
        net, errors = method.depth().to(device).eval(), ErrorHeads(method).to(device).eval()
        predict: Predictor = partial(_with_side_net, net, errors)
        parts = nn.ModuleList([net, errors])
        if name in BASELINES:
            predict, parts = partial(BASELINES[name].run, net), nn.ModuleList([net])
        calls[name] = partial(lambda p: p(batch).value.cpu(), predict)
        costs[name] = {"parameters": float(sum(p.numel() for p in parts.parameters()))}
    times_ms = {n: float(np.median(t)) for n, t in interleaved_ms(calls, TIMING_ROUNDS, 0).items()}
    for name in names:
        passes = BASELINES[name].encoder_passes if name in BASELINES else 1
        costs[name]["latency_ms"] = passes * times_ms[""] + times_ms[name]
    return costs


def compare_methods(
    data: Sequence[Source], tests: Sequence[Source], names: Sequence[str], steps: int, seed: int
) -> dict[str, Any]:
    """Views, checkpoints and each method's scores stay in the cache, so the same call resumes."""
    if unknown := [name for name in names if name not in NAMES]:
        raise PerceptionError(f"unknown method {unknown[0]!r}; choose from {', '.join(NAMES)}")
    names = [name for name in NAMES if name in names or not names]
    run, views = start_run(data, steps, seed)
    validation, side, _ = depth_folds(views)
    also_seen = set(side.seen)
    depth_views = [view for view in validation.seen if view in also_seen]
    trainer = _Trainer(run, depth_views, side.held_out, steps)

    cache = ViewCache(cache_folder() / WORK / "scored", seed, run.device)
    plans = ScoringPlans(seed, {view.drive for view in validation.held_out})
    frames = cache.encode(data, plans.validation) + cache.encode(tests, plans.test)
    identity = [(frame.path.name, frame.drive, frame.vehicle) for frame in frames]
    folder = run.folder / f"scores_{digest(identity)}"

    results = {}
    for name in names:
        if not (path := folder / f"{name}.json").exists():
            predict, sampled = trainer(name)
            run.rng("scoring")
            with staged(path) as scratch:
                scratch.write_text(
                    json.dumps(score(name, predict, frames, run.device, sampled=sampled))
                )
        results[name] = json.loads(path.read_text())
    costs = _costs(names, cache.encoder, frame_batch(frames[0], run.device))
    seen = {"depth": trainer.depth_views, "side": trainer.side_views}
    return {
        "steps": steps,
        "device": str(run.device),
        "frames": {name: len({view.frame for view in part}) for name, part in seen.items()},
        "methods": {name: results[name] | costs[name] for name in names},
    }
