"""`train`: the stages in order, from data sets to a model folder."""

import hashlib
import logging
import math
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from uq_perception.data.sample import Source
from uq_perception.model.folder import ModelFolder
from uq_perception.model.graph import OUTPUTS, PATCH_PX
from uq_perception.model.manifest import PROTOTYPES, Manifest
from uq_perception.nets import anomaly, encoder
from uq_perception.nets.error_heads import ErrorHeads
from uq_perception.nets.methods.registry import DEFAULT, Method
from uq_perception.nets.network import Heads, best_device, load_heads, sky_head
from uq_perception.system.file_cache import cache_folder
from uq_perception.system.staging import new_folder, require_unused
from uq_perception.training.cache import View, cache_views
from uq_perception.training.calibration import HeldOut, calibrate, calibrate_epistemic, thresholds
from uq_perception.training.depth_stage import train_depth
from uq_perception.training.error_stage import (
    DepthCache,
    evidence_prototypes,
    measure,
    new_error_heads,
    train_error_heads,
)
from uq_perception.training.folds import split
from uq_perception.training.loop import BATCH, Run
from uq_perception.training.mask_stage import train_mask
from uq_perception.training.prototypes import k_means, sample_features
from uq_perception.training.store import write_model
from uq_perception.training.views import CANONICAL_FOCAL_PX, CANONICAL_HEIGHT_M, RECIPES

# Columns by rows: each usual aspect ratio for a wide lens, and again for a narrow one.
INPUT_PATCHES = (
    *((52, 12), (46, 14), (44, 16), (44, 19), (42, 21), (41, 23), (38, 24), (35, 26), (29, 29)),
    *((44, 10), (39, 12), (36, 14), (34, 16), (32, 18), (29, 19), (25, 19), (20, 20), (23, 35)),
)
# Raise the number when cached views or checkpoints would no longer be what the code makes.
WORK = "training_r1"
MAX_VIEWS = 6000  # of 2.5 MB each, though every frame gets one
# The other stages' lengths, as shares of --steps.
FOLD_SHARE, ERROR_SHARE, SKY_SHARE, OBSTACLE_SHARE = 0.35, 0.16, 0.2, 0.075

log = logging.getLogger(__name__)


def start_run(sources: Sequence[Source], steps: int, seed: int) -> tuple[Run, list[View]]:
    """Encode the views. The run's folder is the same whenever the data, steps and seed are."""
    frames, device, work = sum(map(len, sources)), best_device(), cache_folder() / WORK
    per_frame = max(1, min(len(RECIPES), MAX_VIEWS // frames, steps * BATCH // frames))
    log.info("training on %s; views and checkpoints are kept in %s", device, work)
    views = cache_views(sources, work / "views", per_frame, seed, device)
    identity = repr((steps, [(view.path.name, view.drive, view.truth) for view in views]))
    return Run(work / hashlib.sha256(identity.encode()).hexdigest()[:16], seed, device), views


def train_model(
    sources: Sequence[Source],
    out: Path,
    method: Method,
    steps: int,
    seed: int,
    record: dict[str, str],
) -> None:
    """Trains a model into `out`. The cache holds checkpoints, so the same call resumes."""
    require_unused(out)
    run, views = start_run(sources, steps, seed)
    folds, device = split(views), run.device

    def share(fraction: float) -> int:
        return math.ceil(fraction * steps)

    heads, depths = (
        Heads(method).to(device).eval(),
        DepthCache(run.folder / "held_out" / method.name),
    )
    for number, fold in enumerate(folds):
        net = train_depth(run, f"depth_fold{number}", method, fold.seen, share(FOLD_SHARE))
        depths.predict(net, fold.held_out, device)
    heads.depth = train_depth(run, "depth", method, views, steps)
    _train_masks(run, heads, views, share(SKY_SHARE), share(OBSTACLE_SHARE))

    measured = [view for fold in folds for view in fold.held_out]
    evidence = evidence_prototypes(run, measured)
    suffix = "" if method.name == DEFAULT else f"_{method.name}"  # a stage's name is its seed too

    def error_heads(stage: str, chosen: list[View], *, train: bool) -> ErrorHeads:
        errors = new_error_heads(run, stage, method, evidence)
        if train:
            train_error_heads(run, stage + suffix, errors, depths, chosen, share(ERROR_SHARE))
        return errors

    results: list[HeldOut] = []
    for number, fold in enumerate(folds):
        others = [view for other in folds if other is not fold for view in other.held_out]
        # DIDO alone has no part in the calibration.
        errors = error_heads(f"errors_fold{number}", others, train=method.likelihood is not None)
        heads.anomaly.set_prototypes(*_prototypes(run, fold.seen))
        results += measure(run, errors, depths, heads.anomaly, fold.held_out)
    heads.errors = error_heads("errors", measured, train=True)
    calibrate_epistemic(heads.errors, results)
    heads.anomaly.set_prototypes(*_prototypes(run, views))

    data = [{"name": source.name, "frames": len(source)} for source in sources]
    _write(out, method, heads, results, {**record, "data": data})


def _train_masks(
    run: Run, heads: Heads, views: list[View], sky_steps: int, obstacle_steps: int
) -> None:
    """Trains the mask heads. The default model's stand in where labels are missing."""
    if with_sky := [view for view in views if view.has_sky]:
        heads.sky = train_mask(run, "sky", sky_head, with_sky, sky_steps)
    else:
        log.warning("the data has no sky labels: keeping the default model's sky head")
        heads.sky = load_heads(ModelFolder()).sky
    if pasted := [view for view in views if view.recipe.outliers]:
        chosen = pasted + [view for view in views if not view.recipe.outliers][::7]
        make = anomaly.obstacle_head
        heads.anomaly.obstacles = train_mask(run, "outlier", make, chosen, obstacle_steps)
    else:
        log.warning("too few views a frame to paste obstacles in: keeping the default model's head")
        heads.anomaly.obstacles = load_heads(ModelFolder()).anomaly.obstacles.to(run.device)


def _prototypes(run: Run, views: Sequence[View]) -> list[Tensor]:
    rng, natural = run.rng("prototypes"), [view for view in views if not view.recipe.outliers]
    with_depth = [view for view in natural if view.has_depth]
    others = [view for view in natural if not view.has_depth] or with_depth
    return [
        k_means(sample_features(group, rng, run.device), count, rng)
        for group, count in zip((with_depth, others), PROTOTYPES, strict=True)
    ]


def _write(
    out: Path, method: Method, heads: Heads, results: list[HeldOut], training: dict[str, object]
) -> None:
    anomaly_threshold, novelty_threshold = thresholds(results)
    with new_folder(out) as folder:
        manifest = Manifest(
            method=method.name,
            epistemic_method=method.epistemic,
            encoder=encoder.ENCODER,
            encoder_revision=encoder.REVISION,
            focal_px=CANONICAL_FOCAL_PX,
            height_m=CANONICAL_HEIGHT_M,
            input_sizes=[(columns * PATCH_PX, rows * PATCH_PX) for columns, rows in INPUT_PATCHES],
            outputs=list(OUTPUTS),
            calibration=calibrate(results),
            anomaly_threshold=anomaly_threshold,
            novelty_threshold=novelty_threshold,
            training=training,
            checksums={},
        )
        write_model(folder, heads, manifest)
