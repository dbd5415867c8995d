"""A seeded optimisation loop that resumes where it was stopped."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from tqdm import tqdm

from uq_perception.errors import PerceptionError
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
)
from uq_perception.learning.train.folds import is_unknown
from uq_perception.learning.train.optimiser import Optimiser, cosine_schedule
from uq_perception.nets.layers import TokenProjection
from uq_perception.system.staging import staged

VEHICLE_POWER = 0.75  # a vehicle is drawn as often as its number of views to this power


@dataclass(frozen=True)
class Run:
    """What every stage of one training run shares."""

    folder: Path  # of checkpoints
    seed: int
    device: torch.device
    config: TrainingConfig = DEFAULT_CONFIG

    def rng(self, stage: str, step: int = 0) -> Generator:
        """Seeds torch and returns a NumPy generator, for this step of this stage alone."""
        rng = np.random.default_rng([self.seed, zlib.crc32(stage.encode()), step])
        torch.manual_seed(rng.integers(2**31))
        return rng


def sampling_weights(views: Sequence[View]) -> np.ndarray:
    """Returns each view's odds of being drawn, which fall with its drive's and vehicle's size."""
    sizes = Counter(view.drive for view in views)
    typical = np.median(list(sizes.values()))
    weights = np.array([typical if is_unknown(v.drive) else sizes[v.drive] for v in views]) ** -0.5
    vehicles = np.unique([view.vehicle for view in views], return_inverse=True)[1]
    shares = np.bincount(vehicles) ** VEHICLE_POWER / np.bincount(vehicles, weights)
    return weights * shares[vehicles]


def _sampler(
    views: Sequence[View], batch_size: int, odds: Callable[[View], float]
) -> Callable[[Generator], list[View]]:
    """Returns a function that draws a batch of views of one shape."""
    weights = sampling_weights(views) * [odds(view) for view in views]
    shapes = np.unique([view.shape for view in views], axis=0, return_inverse=True)[1].ravel()

    def draw(rng: Generator) -> list[View]:
        alike = weights * (shapes == rng.choice(shapes, p=weights / weights.sum()))
        return [views[i] for i in rng.choice(len(views), batch_size, p=alike / alike.sum())]

    return draw


def _standardise(module: nn.Module, batches: Iterable[Tensor]) -> None:
    """Sets the scaling of the module's inputs, from some batches of tokens."""
    tokens = torch.cat([batch.flatten(0, 2)[::7].clone() for batch in batches])
    for part in module.modules():
        if isinstance(part, TokenProjection) and part.standardise:
            part.standardise_for(tokens)


def optimise(
    run: Run,
    stage: str,
    module: nn.Module,
    views: Sequence[View],
    loss: Callable[[list[View], Generator], Tensor],
    steps: int,
    *,
    rate: float = 3e-3,
    weight_decay: float = 0.05,
    fresh: bool = True,
    odds: Callable[[View], float] = lambda _: 1.0,
) -> None:
    """Trains `module` in place on a cosine schedule, and leaves it in eval mode.

    A module that is not `fresh` keeps the scaling of its inputs, which its weights depend on.
    `odds` makes a view more or less likely to be drawn.
    """
    module.to(run.device).train()
    draw = _sampler(views, run.config.batch_size, odds)
    if fresh:
        rng = run.rng(stage)
        batches = (load_batch(draw(rng), ["tokens"], run.device)["tokens"] for _ in range(16))
        _standardise(module, batches)
    optimiser = Optimiser(module, weight_decay)
    checkpoint = run.folder / f"{stage}.safetensors"
    start = _restore(checkpoint, module, optimiser) if checkpoint.exists() else 0
    progress = tqdm(range(start, steps), stage, steps, initial=start, unit="step")
    for step in progress:
        rng = run.rng(stage, step + 1)
        value = loss(draw(rng), rng)
        if not value.isfinite():
            raise PerceptionError(
                f"training diverged at step {step} of {stage}; try another --seed"
            )
        module.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimiser.step(cosine_schedule(rate, step, steps))
        progress.set_postfix(loss=f"{value.item():.3f}", refresh=False)
        if (step + 1) % run.config.checkpoint_steps == 0 or step + 1 == steps:
            _save(checkpoint, module, optimiser, step + 1)
    module.eval()


def _save(path: Path, module: nn.Module, optimiser: Optimiser, step: int) -> None:
    groups = {"module": module.state_dict(), "run": {"step": torch.tensor(step)}}
    tensors = {
        f"{group}/{name}": value.contiguous()
        for group, named in (groups | optimiser.state()).items()
        for name, value in named.items()
    }
    with staged(path) as scratch:
        save_file(tensors, scratch)


def _restore(path: Path, module: nn.Module, optimiser: Optimiser) -> int:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(path).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = value
    module.load_state_dict(groups["module"])
    optimiser.restore(groups)
    return int(groups["run"]["step"])
