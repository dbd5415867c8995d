"""Which views `train` and `compare` learn from, and where a run keeps its work."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np
from numpy.random import Generator

from uq_perception.io.sample import Sample, Source
from uq_perception.learning.train.augment.cutouts import Cutouts, collect_cutouts
from uq_perception.learning.train.box_depth import BOXES, with_box_depth
from uq_perception.learning.train.cache import Order, View, ViewCache, digest
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
)
from uq_perception.learning.train.folds import can_measure, require_drives
from uq_perception.learning.train.ground_guess import GroundGuess
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.views import Recipe, draw_recipe, make_view
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.network import best_device
from uq_perception.system.file_cache import cache_folder, writable

# Raise the number when cached views or checkpoints would no longer be what the code makes.
WORK = "training_r3"
MAX_VIEWS = 7000  # of 2.7 MB each, though every frame gets one
MAX_PER_FRAME = 8
MIN_FRAMES = 50  # of each source, however short the run
# Of the views that a frame with measured depth gets.
SHARES = {"rendered": 2.0, BOXES: 1.3}  # the only exact edges, and the only true objects
LABELLED_SHARE = 0.65
UNLABELLED_SHARE = 0.15
WET_SHARE = 0.12  # without these, pasted objects teach that whatever is blurred is near
PLAIN_SHARE = 0.25  # of frames, where each gets a single view

log = logging.getLogger(__name__)


class TrainingPlan:
    """Orders each frame's views by random recipes, whose mix is the same for any amount of data."""

    def __init__(
        self,
        per_frame: int,
        cutouts: Cutouts,
        config: TrainingConfig = DEFAULT_CONFIG,
        guess: GroundGuess | None = None,
    ) -> None:
        self._config = config
        self._per_frame = per_frame
        self._cutouts = cutouts
        self._guess = guess
        self._pasting_key = digest(guess is None, chain(*cutouts.values()))
        self._measured_drives: set[str] = set()

    def __call__(self, sample: Sample, rng: Generator) -> Iterator[Order]:
        guess = cache(partial(self._guess, sample.rgb)) if self._guess else None
        for number, recipe in enumerate(self._recipes(sample, rng)):
            tag = f"{number} {self._pasting_key if recipe.things or recipe.outliers else ''}"
            make = partial(
                make_view,
                sample,
                recipe,
                self._cutouts,
                sizes=self._config.sizes,
                guess_classes=guess,
            )
            yield Order(tag, recipe, make)

    def _recipes(self, sample: Sample, rng: Generator) -> list[Recipe]:
        share = SHARES.get(sample.truth, 1.0)
        if sample.depth_m is None:
            labelled = any(one is not None for one in (sample.sky, sample.label_ids, sample.boxes))
            share = LABELLED_SHARE if labelled else UNLABELLED_SHARE
        count = max(1, round(share * self._per_frame))
        plain = rng.random() < PLAIN_SHARE
        recipes = [draw_recipe(rng, self._config.edits) for _ in range(count)]
        has_depth = sample.depth_m is not None and sample.truth != BOXES
        has_cuboids = any(label.cuboid for label in sample.boxes or ())
        if has_cuboids or (has_depth and can_measure(sample.drive, sample.truth)):
            plain |= count > 1 or sample.drive not in self._measured_drives
            if has_depth:
                self._measured_drives.add(sample.drive)
        if plain:
            recipes[0] = Recipe(plain=True)
        if has_depth and rng.random() < WET_SHARE * self._per_frame:
            recipes.append(Recipe(flip=rng.random() < 0.5, wet=True))
        return recipes


def start_run(
    sources: Sequence[Source],
    steps: int,
    seed: int,
    config: TrainingConfig = DEFAULT_CONFIG,
    cutouts: Cutouts | None = None,
    guide: ModelFolder | None = None,
) -> tuple[Run, list[View]]:
    """Encodes the views that the steps can draw. Equal arguments give the same run folder.

    `cutouts` are pasted beside those from the frames, and the `guide` finds the road for them.
    """
    device = best_device()
    work = writable(cache_folder()) / WORK
    if config != DEFAULT_CONFIG:
        work /= digest(config)
    drawn = steps * config.batch_size
    share = drawn / sum(map(len, sources))
    sources = [one.thinned(max(MIN_FRAMES, round(share * len(one)))) for one in sources]
    per_frame = np.clip(min(MAX_VIEWS, drawn) // sum(map(len, sources)), 1, MAX_PER_FRAME)
    log.info("training on %s; views and checkpoints are kept in %s", device, work)
    require_drives(chain(*sources))
    cutouts = collect_cutouts(chain(*sources), cutouts)
    guess = GroundGuess(guide, device) if guide else None
    plan = TrainingPlan(int(per_frame), cutouts, config, guess)
    views = ViewCache(work / "views", seed, device).encode([*map(with_box_depth, sources)], plan)
    identity = [(view.path.name, view.drive, view.vehicle, view.truth) for view in views]
    return Run(work / digest((steps, identity)), seed, device, config), views
