"""Which views `train` and `compare` learn from, and where a run keeps its work."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
from numpy.random import Generator

from uq_perception.io.sample import Sample, Source
from uq_perception.learning.train.augment.cutouts import Cutouts, collect_cutouts
from uq_perception.learning.train.cache import Order, View, ViewCache, digest
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
    ViewSizes,
)
from uq_perception.learning.train.folds import can_measure
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.views import Recipe, draw_recipe, make_view
from uq_perception.nets.network import best_device
from uq_perception.system.file_cache import cache_folder, writable

# Raise the number when cached views or checkpoints would no longer be what the code makes.
WORK = "training_r2"
MAX_VIEWS = 7000  # of 2.7 MB each, though every frame gets one
MAX_PER_FRAME = 8
MIN_FRAMES = 50  # of each source, however short the run
# Of the views that a frame with measured depth gets.
RENDERED_SHARE = 2.0
LABELLED_SHARE = 0.65
UNLABELLED_SHARE = 0.15
WET_SHARE = 0.12  # without these, pasted objects teach that whatever is blurred is near
PLAIN_SHARE = 0.25  # of frames, where each gets a single view

log = logging.getLogger(__name__)


class TrainingPlan:
    """Orders each frame's views by random recipes, whose mix is the same for any amount of data."""

    def __init__(
        self, per_frame: int, cutouts: Cutouts, sizes: ViewSizes = DEFAULT_CONFIG.sizes
    ) -> None:
        self._make_view = partial(make_view, sizes=sizes)
        self._per_frame = per_frame
        self._cutouts = cutouts
        self._cutouts_key = digest((), chain(*cutouts.values()))
        self._measured_drives: set[str] = set()

    def __call__(self, sample: Sample, rng: Generator) -> Iterator[Order]:
        share = RENDERED_SHARE if sample.truth == "rendered" else 1.0  # the only exact edges
        if sample.depth_m is None:
            labelled = sample.sky is not None or sample.label_ids is not None
            share = LABELLED_SHARE if labelled else UNLABELLED_SHARE
        count = max(1, round(share * self._per_frame))
        plain = rng.random() < PLAIN_SHARE
        recipes = [draw_recipe(rng) for _ in range(count)]
        if sample.depth_m is not None and can_measure(sample.drive, sample.truth):
            plain |= count > 1 or sample.drive not in self._measured_drives
            self._measured_drives.add(sample.drive)
        if plain:
            recipes[0] = Recipe(plain=True)
        if sample.depth_m is not None and rng.random() < WET_SHARE * self._per_frame:
            recipes.append(Recipe(flip=rng.random() < 0.5, wet=True))
        for number, recipe in enumerate(recipes):
            tag = f"{number} {self._cutouts_key if recipe.things else ''}"
            yield Order(tag, recipe, partial(self._make_view, sample, recipe, self._cutouts))


def start_run(
    sources: Sequence[Source], steps: int, seed: int, config: TrainingConfig = DEFAULT_CONFIG
) -> tuple[Run, list[View]]:
    """Encodes the views that the steps can draw. Equal arguments give the same run folder."""
    device = best_device()
    work = writable(cache_folder()) / WORK
    if config != DEFAULT_CONFIG:
        work /= digest(config)
    drawn = steps * config.batch_size
    share = drawn / sum(map(len, sources))
    sources = [one.thinned(max(MIN_FRAMES, round(share * len(one)))) for one in sources]
    per_frame = np.clip(min(MAX_VIEWS, drawn) // sum(map(len, sources)), 1, MAX_PER_FRAME)
    log.info("training on %s; views and checkpoints are kept in %s", device, work)
    plan = TrainingPlan(int(per_frame), collect_cutouts(chain(*sources)), config.sizes)
    views = ViewCache(work / "views", seed, device).encode(sources, plan)
    identity = [(view.path.name, view.drive, view.vehicle, view.truth) for view in views]
    return Run(work / digest((steps, identity)), seed, device, config), views
