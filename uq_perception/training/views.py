"""A training view: one frame as another camera might have seen it, at network size."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.data.sample import IGNORE, Sample
from uq_perception.geometry.camera import Camera, Size, horizon_row, scaled
from uq_perception.geometry.images import resize_image
from uq_perception.model.graph import Tensors, log_metres_factor, stretch
from uq_perception.training.outliers import paste_outliers
from uq_perception.training.photometric import relight

CANONICAL_FOCAL_PX = 374.0
CANONICAL_HEIGHT_M = 1.65
MAX_DEPTH_M = 80.0
POINTS = 4096
WIDE, TALL = (644, 196), (462, 280)  # two shapes only, so that views stack into batches


@dataclass(frozen=True)
class Recipe:
    """What is done to a frame. A plain view is what the estimator would make of it."""

    plain: bool = False
    flip: bool = False
    tall: bool = False
    degrade: bool = False
    outliers: bool = False


RECIPES = (
    Recipe(plain=True),
    Recipe(flip=True, degrade=True),
    Recipe(tall=True, outliers=True),
    Recipe(flip=True, tall=True),
    Recipe(flip=True, outliers=True),
    Recipe(degrade=True),
    Recipe(flip=True, plain=True),
    Recipe(tall=True, degrade=True),
)


def make_view(sample: Sample, recipe: Recipe, rng: Generator) -> Tensors:
    """Makes the arrays of one training view.

    `image` and `camera` are the graph's inputs, `sky` and `outlier` are label maps, and `points`
    is POINTS x 3: x and y from -1 to 1 across the view, and log metres.
    """
    height, width = sample.rgb.shape[:2]
    size = TALL if recipe.tall else min(WIDE, TALL, key=lambda s: stretch(s, (width, height)))
    scale, placement = _placement(width, height, size, recipe, rng)
    resized = resize_image(sample.rgb, (round(width * scale[0]), round(height * scale[1])))
    scale = np.array([resized.shape[1] / width, resized.shape[0] / height])
    image = cv2.warpAffine(resized, placement, size, borderMode=cv2.BORDER_REPLICATE)
    warp = placement @ [
        [scale[0], 0, scale[0] / 2 - 0.5],
        [0, scale[1], scale[1] / 2 - 0.5],
        [0, 0, 1],
    ]

    numbers = np.zeros(image.shape[:2], np.uint8)
    if recipe.outliers:
        image, numbers = paste_outliers(image, rng)
    if not recipe.plain:
        image = relight(image, rng, degrade=recipe.degrade)
    view = {"image": image, "outlier": (numbers > 0).astype(np.uint8)}
    if sample.sky is not None:
        view["sky"] = cv2.warpAffine(
            sample.sky, warp, size, flags=cv2.INTER_NEAREST, borderValue=(IGNORE,)
        )
        view["sky"][numbers > 0] = 0
    if sample.depth_m is not None and sample.camera is not None:
        points = _points(sample.depth_m, warp, numbers, rng)
        if points is not None:
            view |= {"points": points, "camera": _camera_row(sample.camera, warp, scale)}
    return view


def _placement(
    width: int, height: int, size: Size, recipe: Recipe, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Resize factors in x and y, and the 2 x 3 flip, roll and shift that follow the resize."""
    scale = np.array([size[0] / width, size[1] / height])
    shift, roll_deg = np.zeros(2), 0.0
    if not recipe.plain:
        zoom = scale.max() * np.exp(rng.uniform(-0.25, 0.3))
        scale = np.array([zoom * np.exp(rng.uniform(-0.1, 0.1)), zoom])
        spare = size - scale * (width, height)
        # Keep to the lower part: it holds the road and the truth, and padding passes for sky.
        shift = (spare * [rng.random(), 1 if spare[1] > 0 else rng.uniform(0.4, 1)]).round()
        roll_deg = rng.normal(0, 1)
    placement: np.ndarray = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), roll_deg, 1)
    placement[:, 2] += placement[:, :2] @ shift
    if recipe.flip:
        placement[0] = [0, 0, size[0] - 1] - placement[0]
    return scale, placement


def _camera_row(camera: Camera, warp: np.ndarray, scale: np.ndarray) -> np.ndarray:
    cx, cy = warp @ [camera.cx, horizon_row(camera), 1]
    factor = log_metres_factor(scaled(camera, *scale), CANONICAL_FOCAL_PX, CANONICAL_HEIGHT_M)
    return np.array([cx, cy, factor], np.float32)


def frame_points(depth_m: np.ndarray, rng: Generator) -> np.ndarray | None:
    """Draws a view's `points` from a whole frame that is only resized."""
    return _points(depth_m, np.eye(2, 3), np.zeros(depth_m.shape, np.uint8), rng)


def _points(
    depth_m: np.ndarray, warp: np.ndarray, numbers: np.ndarray, rng: Generator
) -> np.ndarray | None:
    rows, columns = np.nonzero((depth_m > 0) & (depth_m <= MAX_DEPTH_M))
    xy = np.column_stack([columns, rows, np.ones(len(rows))]) @ warp.T
    size = np.array(numbers.shape[::-1])
    inside = np.flatnonzero(((xy >= 0) & (xy <= size - 1)).all(axis=1))
    if len(inside) < 100:
        return None
    chosen = rng.choice(inside, POINTS, replace=len(inside) < POINTS)
    xy, log_depth = xy[chosen], np.log(depth_m[rows[chosen], columns[chosen]])
    hidden_by = numbers[xy[:, 1].round().astype(int), xy[:, 0].round().astype(int)]
    for number in np.unique(hidden_by[hidden_by > 0]):  # an object stands at its nearest ground
        log_depth[hidden_by == number] = np.quantile(log_depth[hidden_by == number], 0.05)
    return np.column_stack([(xy + 0.5) / size * 2 - 1, log_depth]).astype(np.float32)
