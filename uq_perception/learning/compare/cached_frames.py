"""The frames that methods are scored on, encoded once for all of them."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import count

import numpy as np
from numpy.random import Generator

from uq_perception.io.sample import Sample
from uq_perception.learning.train.cache import Order
from uq_perception.learning.train.folds import can_measure
from uq_perception.learning.train.views import Recipe, draw_points
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import Tensors
from uq_perception.model.inputs import graph_inputs
from uq_perception.tools.evaluate.corruptions import NAMES, Condition, corrupt
from uq_perception.tools.evaluate.depth_scores import scored_pixels
from uq_perception.tools.evaluate.run import with_some_camera

VALIDATION = "validation"
CLEAN = "test"
SKY = "sky"
UNLABELLED = "unlabelled"
SEVERITIES = (1, 3, 5)


def at_severity(severity: int) -> str:
    return f"severity {severity}"


def group_of(tag: str) -> str:
    return tag.partition(",")[0]


class ScoringPlans:
    """Orders views with their tokens, plain and mirrored, and the points that are scored."""

    def __init__(self, seed: int, validation_drives: Collection[str]) -> None:
        self._seed = seed
        self._drives = validation_drives
        self._numbers = count()
        self._manifest = ModelFolder().manifest  # for the input sizes, which all methods share

    def validation(self, sample: Sample, _: Generator) -> Iterator[Order]:
        measured = sample.depth_m is not None and can_measure(sample.drive, sample.truth)
        if measured and sample.drive in self._drives:
            yield self._order(VALIDATION, sample, _scored_m(sample))

    def test(self, sample: Sample, _: Generator) -> Iterator[Order]:
        """Frames with depth take turns at KITTI-C's corruptions, each at every severity."""
        name = NAMES[next(self._numbers) % len(NAMES)]
        if sample.depth_m is not None:
            yield self._order(CLEAN, sample, _scored_m(sample))
            for severity in SEVERITIES:
                tag = f"{at_severity(severity)},{name}"
                yield self._order(tag, sample, _scored_m(sample), (name, severity))
        if sample.sky is not None:
            yield self._order(SKY, sample, (sample.sky == 1).astype(np.float32))
        if sample.depth_m is None and sample.sky is None:
            yield self._order(UNLABELLED, sample, np.ones(sample.rgb.shape[:2], np.float32))

    def _order(
        self, tag: str, sample: Sample, where_m: np.ndarray, condition: Condition | None = None
    ) -> Order:
        return Order(tag, Recipe(plain=True), partial(self._view, sample, where_m, condition))

    def _view(
        self, sample: Sample, where_m: np.ndarray, condition: Condition | None, rng: Generator
    ) -> Tensors | None:
        if (points := draw_points(where_m, rng)) is None:
            return None
        rgb = corrupt(sample.rgb, condition, self._seed) if condition else sample.rgb
        inputs = graph_inputs(self._manifest, rgb, with_some_camera(sample).required_camera)
        image = inputs["image"][0]
        camera = inputs["camera"][0, :3]
        mirrored = image[:, ::-1].copy()
        return {"image": image, "mirrored_image": mirrored, "camera": camera, "points": points}


def _scored_m(sample: Sample) -> np.ndarray:
    assert sample.depth_m is not None
    return np.where(scored_pixels(sample.depth_m, kitti=sample.kitti), sample.depth_m, 0)
