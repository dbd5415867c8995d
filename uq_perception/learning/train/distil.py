"""`distil`: a fast encoder that learns to stand in for a model's own, under the same heads."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor
from tqdm import tqdm

from uq_perception.core import classes
from uq_perception.errors import PerceptionError
from uq_perception.io.sample import Source
from uq_perception.learning.train import licence
from uq_perception.learning.train.cache import View, load_batch
from uq_perception.learning.train.calibration import ANOMALY_SHARE, SHIFT_QUANTILE
from uq_perception.learning.train.folds import depth_folds
from uq_perception.learning.train.held_out_scores import CONFIDENCE
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.learning.train.plan import start_run
from uq_perception.learning.train.store import add_reference, write_weights
from uq_perception.model.folder import SHORTCUT, WEIGHTS, ModelFolder, seal
from uq_perception.model.manifest import Manifest
from uq_perception.nets import encoder
from uq_perception.nets.depth import DepthDecoder
from uq_perception.nets.fast_encoder import FastEncoder
from uq_perception.nets.layers import at_points, resize_like
from uq_perception.nets.network import Heads, load_encoder, load_heads, load_network
from uq_perception.nets.precision import training_precision
from uq_perception.system.staging import keep, new_folder, require_unused
from uq_perception.uq.conformal import quantiles_by_group

DRAWS_PER_VIEW = 3
KEY_VIEWS, RANGE_VIEWS = 32, 64
RATE = 1e-3
# How much a patch matters, by what it shows: `classes.NAMES` less the sky.
CLASS_IMPORTANCE = {classes.OTHER: 0.2, classes.VEHICLE: 0.6, classes.PERSON: 2.0}
DEPTH_WEIGHT, CLASS_WEIGHT, IMPORTANCE_WEIGHT = 3.0, 1.0, 0.3


def distil_model(
    sources: Sequence[Source],
    base: ModelFolder,
    out: Path,
    steps: int,
    seed: int,
    record: dict[str, str],
) -> None:
    """Writes the fast twin of `base`. The cache holds checkpoints, so the same call resumes."""
    require_unused(out)
    manifest = base.manifest
    if manifest.fast or manifest.fitted or manifest.depth_net_size or not manifest.reads_the_scene:
        raise PerceptionError(
            f"distil needs a model that today's `train` made, and {base.path} is not one; "
            "to fit a fast model, distil first"
        )
    run, views = start_run(sources, max(1, steps // DRAWS_PER_VIEW), seed)
    seen, held_out = depth_folds(views)[0]
    heads = load_heads(base).requires_grad_(False).to(run.device)
    student = _train(
        run, f"shortcut_{manifest.checksums[WEIGHTS][:16]}_{steps}", heads, seen, steps
    )

    data = [{"name": source.name, "frames": len(source)} for source in sources]
    training = {**record, "data": data, "base": manifest.training}
    manifest = licence.derived(manifest.changed(fast=True, training=training), manifest)
    with new_folder(out) as folder:
        licence.copy_terms(manifest, folder, base)
        shutil.copyfile(base.file(WEIGHTS), folder / WEIGHTS)
        write_weights(student.shortcut, folder / SHORTCUT)
        seal(folder, manifest)
        keep(folder)
        stored = load_encoder(ModelFolder(folder), int8=True).to(run.device)
        plain = [view for view in held_out if view.recipe.plain]
        manifest = _recalibrated(manifest, _compare(run, heads, stored, plain), plain)
        add_reference(folder, load_network(ModelFolder(folder)), manifest)


def _train(run: Run, stage: str, heads: Heads, views: list[View], steps: int) -> FastEncoder:
    run.rng(stage)
    student = FastEncoder().to(run.device)
    student.attach_changes()
    some = [views[number] for number in run.rng(stage).permutation(len(views))[:RANGE_VIEWS]]
    colours = [encoder.normalise(load_batch([one], ["image"], run.device)["image"]) for one in some]
    student.start_keys(colours[:KEY_VIEWS])

    def loss(chosen: list[View], _: Generator) -> Tensor:
        batch = load_batch(chosen, ("image", "tokens"), run.device)
        return _loss(student, heads, encoder.normalise(batch["image"]), batch["tokens"])

    optimise(
        run, stage, student.shortcut, views, loss, steps, rate=RATE, weight_decay=0.01, fresh=False
    )
    with torch.no_grad(), student.shortcut.ranges.measuring(student.blocks):
        for colour in colours:
            student(colour)
    return student


def _loss(student: FastEncoder, heads: Heads, colour: Tensor, taught: Tensor) -> Tensor:
    """Asks for the teacher's tokens, depth and classes, most of all where a planner looks."""
    assert heads.scene is not None
    assert isinstance(heads.depth, DepthDecoder)
    camera = colour.new_tensor([[colour.shape[3] / 2, 0.46 * colour.shape[2], 0]])
    with training_precision(colour.device):
        hidden = student.embed(colour, *taught.shape[1:3])
        taps = student.taps(hidden, *taught.shape[1:3])
        tokens = torch.cat(list(map(student.norm, taps)), dim=2).reshape(taught.shape)
        (depth, logits), (right_depth, right_logits) = (
            (heads.depth.decode(one, colour, camera)[0], heads.scene.classes(one, colour).float())
            for one in (tokens, taught)
        )
        ground = resize_like(heads.sky(taught, colour), right_depth) < 0
    shares = right_logits.softmax(dim=1)
    importance = ground * sum(v * shares[:, [n]] for n, v in CLASS_IMPORTANCE.items())
    step = F.max_pool2d(right_depth, 4) + F.max_pool2d(-right_depth, 4)
    of_patches = F.max_pool2d(importance, 4) + F.avg_pool2d(ground.float(), 4) * step.clamp(max=0.6)

    # In the units that the decoder reads them in, where no channel dwarfs the rest.
    gaps = ((tokens - taught) * heads.depth.project.gain / 0.4).square().mean(dim=3)
    weights = ground * (0.5 + 2 * importance)
    surprise = F.kl_div(logits.log_softmax(dim=1), shares, reduction="none").sum(1, keepdim=True)
    guessed = student.shortcut.describe(taps[0].float())[1]
    return (
        (gaps * (0.5 + of_patches[:, 0])).mean()
        + DEPTH_WEIGHT * (weights * (depth - right_depth).abs()).mean()
        + CLASS_WEIGHT * (weights * surprise).mean()
        + IMPORTANCE_WEIGHT * F.mse_loss(guessed, of_patches.flatten(1))
    )


class _Measured(NamedTuple):
    """What one encoder makes of one view."""

    errors: np.ndarray  # absolute, in units of the predicted scale
    anomaly_scores: np.ndarray
    novelty: np.ndarray
    shift: np.ndarray


@torch.no_grad()
def _compare(
    run: Run, heads: Heads, student: encoder.Encoder, views: Sequence[View]
) -> tuple[list[_Measured], list[_Measured]]:
    """Returns the teacher's measures, and the student's."""
    results: tuple[list[_Measured], list[_Measured]] = [], []
    for view in tqdm(views, "calibrating", unit="view"):
        batch = load_batch([view], ("image", "tokens", "camera", "points"), run.device)
        colour, points = encoder.normalise(batch["image"]), batch["points"]
        camera = F.pad(batch["camera"], (0, 1))
        for tokens, kept in zip((batch["tokens"], student(colour)), results, strict=True):
            log_depth, log_scale, _, _, anomaly, novelty, *_ = heads(tokens, colour, camera)
            error = points[0, :, 2] - at_points(log_depth, points)[0, 0]
            ratio = error.abs() / at_points(log_scale, points)[0, 0].exp()
            parts = ratio, anomaly[0, 0, 2::5, 2::5], *novelty.T
            kept.append(_Measured(*(part.cpu().numpy().copy() for part in parts)))
    return results


def _recalibrated(
    manifest: Manifest, measured: tuple[list[_Measured], list[_Measured]], views: Sequence[View]
) -> Manifest:
    """Moves each limit by as much as the student moves the quantile that it was set by.

    The student never saw these views, but the heads did. So the teacher's errors are too small
    here, and the intervals widen by more than they need to.
    """
    drives = [view.drive for view in views]

    def pair(name: str, level: float) -> list[float]:
        values = ([getattr(one, name) for one in side] for side in measured)
        return [float(quantiles_by_group(one, drives, np.array([level]))[0]) for one in values]

    def moved(limit: float, name: str, level: float) -> float:
        teacher, student = pair(name, level)
        return round(limit + student - teacher, 4)

    teacher, student = pair("errors", CONFIDENCE)
    calibration = manifest.calibration
    changes = {
        "sigma_per_scale": round(calibration.sigma_per_scale * max(1, student / teacher), 4),
        "shift_start": moved(calibration.shift_start, "shift", SHIFT_QUANTILE),
    }
    return manifest.changed(
        calibration=calibration.model_copy(update=changes),
        anomaly_threshold=moved(manifest.anomaly_threshold, "anomaly_scores", 1 - ANOMALY_SHARE),
        novelty_threshold=moved(manifest.novelty_threshold, "novelty", SHIFT_QUANTILE),
    )
