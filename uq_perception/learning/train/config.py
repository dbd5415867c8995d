"""The tunables that set what training costs. The defaults made the shipped models."""

from dataclasses import dataclass
from typing import NamedTuple

from uq_perception.geometry.camera import Size
from uq_perception.model.graph import PATCH_PX

# Columns by rows: each usual aspect ratio for a wide lens, and again for a narrow one. None is
# flatter than KITTI: a wider frame is read better stretched than at its own shape.
INPUT_PATCHES = (
    *((46, 14), (44, 16), (44, 19), (42, 21), (41, 23), (38, 24), (35, 26), (29, 29)),
    *((39, 12), (36, 14), (34, 16), (32, 18), (29, 19), (25, 19), (20, 20), (23, 35)),
)


@dataclass(frozen=True)
class ViewSizes:
    plain: tuple[Size, ...] = tuple((x * PATCH_PX, y * PATCH_PX) for x, y in INPUT_PATCHES)
    augmented: tuple[Size, ...] = ((728, 168), (644, 196), (476, 266), (350, 350))  # few, to batch


class EditOdds(NamedTuple):
    """How often a view gets each of a `Recipe`'s edits."""

    things: float = 0.3
    outliers: float = 0.3
    soil: float = 0.05
    turned: float = 0.04
    none: float = 0.31


@dataclass(frozen=True)
class KMeansConfig:
    features: int = 100_000  # that are clustered
    max_views: int = 1200  # that they are drawn from
    iterations: int = 6


@dataclass(frozen=True)
class StageShares:
    """Each stage's steps, over the depth decoder's. The first four are run for every fold."""

    fold_depth: float = 0.25
    fold_taught_depth: float = 0.1
    fold_orientation: float = 0.1
    errors: float = 0.3
    objects: float = 0.9
    all_objects: float = 0.25  # after its calibration
    obstacles: float = 0.4
    continued_depth: float = 0.4  # where it goes on from a base model's
    taught_depth: float = 0.25  # with its own labels
    sky: float = 0.25
    classes: float = 0.4
    orientation: float = 0.5
    soil: float = 0.1


@dataclass(frozen=True)
class TrainingConfig:
    batch_size: int = 6
    checkpoint_steps: int = 200
    fit_views: int = 400  # that `fit` fills a small recording up to, by augmentation
    base_steps_per_fit_step: int = 10  # where `fit` first trains a base model
    sizes: ViewSizes = ViewSizes()
    edits: EditOdds = EditOdds()  # noqa: RUF009
    k_means: KMeansConfig = KMeansConfig()
    shares: StageShares = StageShares()


DEFAULT_CONFIG = TrainingConfig()
