"""A training view: one frame as another camera might have seen it, at network size."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.random import Generator

from uq_perception.core import classes
from uq_perception.geometry.box import Box
from uq_perception.geometry.camera import Camera, horizon_row, mirrored, resized
from uq_perception.geometry.images import image_size
from uq_perception.geometry.limits import MAX_DEPTH_M
from uq_perception.io.sample import IGNORE, Sample
from uq_perception.learning.train.augment.box_targets import as_array, target_of
from uq_perception.learning.train.augment.cutouts import Cutouts
from uq_perception.learning.train.augment.outliers import paste_outliers
from uq_perception.learning.train.augment.paste import Canvas, Road, paste_objects
from uq_perception.learning.train.augment.photometric import relight, soil_lens, wet_lens
from uq_perception.learning.train.augment.viewpoint import Viewpoint, draw_viewpoint, rotated
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    EditOdds,
    ViewSizes,
)
from uq_perception.model.graph import Tensors, input_size, log_metres_factor, stretch
from uq_perception.tools.evaluate.run import with_some_camera

CANONICAL_FOCAL_PX = 374.0
CANONICAL_HEIGHT_M = 1.65
POINTS = 4096  # of depth truth, drawn from each view
MIN_POINTS = 100
ROAD_TRIES = 3  # viewpoints, of which obstacles get the one with most road
MIN_ROAD_PX = 8  # in the row where it ends
MAX_PASTED_SHARE = 0.4  # of a view's points, unless pasted objects hide the rest
EDGE_STEP = 0.15  # of log depth
EDGE_ODDS = 4  # of drawing a pixel beside such a step


@dataclass(frozen=True)
class Recipe:
    """The augmentations of one view. A plain view is what the estimator would make of the frame.

    Its repr names the view's file and seeds its randomness, so the fields keep their names.
    """

    plain: bool = False
    flip: bool = False
    degrade: bool = False
    things: bool = False  # objects are pasted: people, cars, poles and panels
    outliers: bool = False  # obstacles are, and flat marks that are none
    soil: bool = False
    turned: bool = False  # the frame is rotated far from upright
    wet: bool = field(default=False, repr=False)  # water smears the frame, but hides no truth

    @property
    def natural(self) -> bool:
        """Whether the view shows only what was there, the right way up."""
        return not (self.things or self.outliers or self.soil or self.turned)


DEGRADE_SHARE = 0.3


def draw_recipe(rng: Generator, edits: EditOdds = DEFAULT_CONFIG.edits) -> Recipe:
    edit = str(rng.choice(edits._fields, p=np.divide(edits, sum(edits))))
    recipe = Recipe(flip=rng.random() < 0.5, degrade=rng.random() < DEGRADE_SHARE)
    return recipe if edit == "none" else replace(recipe, **{edit: True})


def flipped(sample: Sample) -> Sample:
    """Returns an upright pinhole sample as a mirror shows it."""
    maps = {
        name: values[:, ::-1].copy()
        for name in ("rgb", "depth_m", "sky", "label_ids")
        if (values := getattr(sample, name)) is not None
    }
    width = sample.rgb.shape[1]
    camera = sample.camera and mirrored(sample.camera, width)
    boxes = sample.boxes and tuple(
        one._replace(box=one.box.mirrored(width), cuboid=one.cuboid and one.cuboid.mirrored())
        for one in sample.boxes
    )
    return replace(sample, camera=camera, boxes=boxes, **maps)


def make_view(
    sample: Sample,
    recipe: Recipe,
    cutouts: Cutouts,
    rng: Generator,
    sizes: ViewSizes = DEFAULT_CONFIG.sizes,
    guess_classes: Callable[[], np.ndarray] | None = None,
) -> Tensors:
    """Makes the arrays of one training view, as far as the sample has truth for them.

    `image` and `camera` are the graph's inputs. `sky`, `classes`, `outlier` and `soil` are label
    maps. `points` is POINTS x 3: x and y from -1 to 1 across the view, and log metres.
    `objects` has a row for each `Target`. With no class labels, `guess_classes` finds the road.
    """
    if recipe.turned:
        sample = Sample(sample.name, rotated(sample.rgb, rng))
    sample = with_some_camera(flipped(sample) if recipe.flip else sample)
    ground = None
    if sample.label_ids is not None:
        ground = classes.from_label_ids(sample.label_ids)
    elif guess_classes and (recipe.things or recipe.outliers):
        ground = np.ascontiguousarray(guess_classes()[:, :: -1 if recipe.flip else 1])
    viewpoint = _viewpoint(sample, recipe, sizes, rng)
    if recipe.outliers and ground is not None:
        others = (_viewpoint(sample, recipe, sizes, rng) for _ in range(ROAD_TRIES))
        viewpoint = max(others, key=lambda one: np.sum(one.labels(ground, 0) == classes.ROAD))
    canvas = _canvas(sample, viewpoint, ground)
    if recipe.things or recipe.outliers:
        paste = paste_objects if recipe.things else paste_outliers
        paste(canvas, _road(sample, viewpoint.camera, canvas), cutouts, rng)
    soil = np.zeros_like(canvas.pasted)
    if recipe.soil:
        canvas.rgb, soil = soil_lens(canvas.rgb, rng)
        canvas.depth_m[soil] = 0
        canvas.labels[soil] = IGNORE
    if recipe.wet:
        canvas.rgb = wet_lens(canvas.rgb, rng)
    image = canvas.rgb if recipe.plain else relight(canvas.rgb, rng, degrade=recipe.degrade)

    view = {"image": image, "classes": canvas.labels}
    view |= {"outlier": canvas.obstacles, "soil": soil.view(np.uint8)}
    if sample.boxes is not None:
        view["objects"] = as_array(canvas.targets, Box.whole(viewpoint.size))
    if sample.sky is not None or canvas.pasted.any():
        view["sky"] = np.full_like(canvas.labels, IGNORE)
        if sample.sky is not None:
            view["sky"] = viewpoint.labels(sample.sky, IGNORE)
        view["sky"][canvas.pasted | soil] = 0
    if sample.depth_m is not None:
        odds = None if recipe.plain else _odds(canvas)
        if (points := draw_points(canvas.depth_m, rng, odds)) is not None:
            view |= {"points": points, "camera": _camera_row(viewpoint.camera)}
    return view


def _viewpoint(sample: Sample, recipe: Recipe, sizes: ViewSizes, rng: Generator) -> Viewpoint:
    camera = sample.required_camera
    frame = image_size(sample.rgb)
    if recipe.plain:
        size = input_size(sizes.plain, frame, camera, CANONICAL_FOCAL_PX, levelled=True)
        return Viewpoint(camera, resized(camera, frame, size), size, np.eye(3))
    odds = np.exp([-2 * stretch(size, frame) for size in sizes.augmented])
    size = sizes.augmented[rng.choice(len(sizes.augmented), p=odds / odds.sum())]
    return draw_viewpoint(camera, frame, size, CANONICAL_FOCAL_PX, rng)


def _canvas(sample: Sample, viewpoint: Viewpoint, ground: np.ndarray | None) -> Canvas:
    """`ground` is the frame's classes: its own labels, or else a guess."""
    shape = viewpoint.size[::-1]
    depth_m = np.zeros(shape, np.float32)
    if sample.depth_m is not None:
        depth_m = viewpoint.depth_m(sample.depth_m)
    unknown = np.full(shape, IGNORE, np.uint8)
    ground = unknown if ground is None else viewpoint.labels(ground, IGNORE)
    labels = unknown if sample.label_ids is None else ground
    targets = [target_of(label, viewpoint) for label in sample.boxes or ()]
    return Canvas(viewpoint.picture(sample.rgb), depth_m, labels.copy(), ground, targets)


def _road(sample: Sample, camera: Camera, canvas: Canvas) -> Road:
    """Returns the mount's road. A frame with no depth has no mount, and its labels must do."""
    road = Road(camera.fx, camera.fy, horizon_row(camera), camera.height_m or CANONICAL_HEIGHT_M)
    rows = np.flatnonzero((canvas.ground == classes.ROAD).sum(axis=1) > MIN_ROAD_PX)
    if sample.depth_m is None and len(rows):
        return road._replace(horizon_row=rows[0] - 0.02 * camera.fy)
    return road


def _camera_row(camera: Camera) -> np.ndarray:
    factor = log_metres_factor(camera, CANONICAL_FOCAL_PX, CANONICAL_HEIGHT_M)
    return np.array([camera.cx, horizon_row(camera), factor], np.float32)


def _odds(canvas: Canvas) -> np.ndarray:
    """Returns the H x W odds of drawing a point: more at depth edges, fewer on pasted objects."""
    measured = canvas.depth_m > 0
    log_depth = np.log(canvas.depth_m.clip(min=0.1))
    window = np.ones((5, 5), np.uint8)
    far = cv2.dilate(np.where(measured, log_depth, -10), window)
    near = cv2.erode(np.where(measured, log_depth, 10), window)
    # In a sparse scan, most steps are returns from behind an object.
    dense = cv2.blur(measured.astype(np.float32), (5, 5)) > 0.5
    odds = np.where(dense & (far - near > EDGE_STEP), EDGE_ODDS, 1.0) * measured
    pasted = odds[canvas.pasted].sum()
    real = odds[~canvas.pasted].sum()
    if pasted and real:
        share = min(max(MAX_PASTED_SHARE, canvas.pasted.mean()), 4 * canvas.pasted.mean(), 0.9)
        odds[canvas.pasted] *= share / (1 - share) * real / pasted
    return odds


def draw_points(
    depth_m: np.ndarray, rng: Generator, odds: np.ndarray | None = None
) -> np.ndarray | None:
    """Draws a view's `points` from an H x W map that covers it, if that has enough of them."""
    rows, columns = np.nonzero((depth_m > 0) & (depth_m <= MAX_DEPTH_M))
    if len(rows) < MIN_POINTS:
        return None
    shares = None if odds is None else odds[rows, columns] / odds[rows, columns].sum()
    chosen = rng.choice(len(rows), POINTS, p=shares)
    rows, columns = rows[chosen], columns[chosen]
    xy = (np.c_[columns, rows] + 0.5) / image_size(depth_m) * 2 - 1
    return np.c_[xy, np.log(depth_m[rows, columns])].astype(np.float32)
