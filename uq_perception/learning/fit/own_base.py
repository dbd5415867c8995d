"""A base model for `fit` that is trained on one part of the user's own data."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from uq_perception.io.sample import Sample, Source
from uq_perception.learning.train.config import (
    TrainingConfig,
)
from uq_perception.learning.train.folds import FOLDS
from uq_perception.learning.train.train import Ingredients, train_model
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.methods.registry import DEFAULT, method_named

TRAINED_SHARE = 0.45
FITTED_SHARE = 0.5  # the frames between the two parts show the places of both

log = logging.getLogger(__name__)


def train_own_base(
    sources: Sequence[Source],
    out: Path,
    steps: int,
    seed: int,
    record: dict[str, str],
    config: TrainingConfig,
) -> tuple[ModelFolder, list[Source]]:
    """Trains on the start of each source, and also returns the ends, which it has not seen."""
    log.info("training a base model on the first half of the data, to fit it on the second")
    starts = []
    ends = []
    for source in sources:
        trained, fitted = (round(share * len(source)) for share in (TRAINED_SHARE, FITTED_SHARE))
        starts.append(Source(f"{source.name}, start", trained, partial(_start, source, trained)))
        rest = partial(islice, source, len(source) - fitted, None)
        ends.append(Source(f"{source.name}, end", fitted, rest))
    steps *= config.base_steps_per_fit_step
    method = method_named(DEFAULT)
    starts, ends = ([part for part in parts if len(part)] for parts in (starts, ends))
    train_model(
        starts, out, method, steps, seed, record, Ingredients(own_data_only=True), config=config
    )
    return ModelFolder(out), ends


def _start(source: Source, count: int) -> Iterator[Sample]:
    """Yields the first frames in stretches that count as drives, since `train` needs several."""
    for number, sample in enumerate(islice(source, count)):
        yield replace(sample, drive=f"{sample.drive}/{FOLDS * number // count}")
