"""`distil`: knowledge distillation of a model's encoder into a fast one, under the same heads."""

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
from uq_perception.io.sample import Source, evenly
from uq_perception.learning.train import licence
from uq_perception.learning.train.cache import View, drives_of, load_batch
from uq_perception.learning.train.calibration import ANOMALY_SHARE, SHIFT_QUANTILE
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
)
from uq_perception.learning.train.folds import depth_folds
from uq_perception.learning.train.held_out_scores import CONFIDENCE
from uq_perception.learning.train.loop import Run, optimise
from uq_perception.learning.train.plan import start_run
from uq_perception.learning.train.range_calibration import range_errors, widened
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
KEY_VIEWS = 32  # that the merging keys start from
RANGE_VIEWS = 64  # that the INT8 ranges are measured on
BOXED_VIEWS = 60
RATE = 1e-3
# How much a patch matters, by what it shows: `classes.NAMES` less the sky.
CLASS_IMPORTANCE = {classes.OTHER: 0.2, classes.VEHICLE: 0.6, classes.PERSON: 2.0}
DEPTH_WEIGHT = 3.0
CLASS_WEIGHT = 1.0
IMPORTANCE_WEIGHT = 0.3


def distil_model(
    sources: Sequence[Source],
    base: ModelFolder,
    out: Path,
    steps: int,
    seed: int,
    record: dict[str, str],
    config: TrainingConfig = DEFAULT_CONFIG,
) -> None:
    """Writes the fast twin of `base`. The cache holds checkpoints, so the same call resumes."""
    require_unused(out)
    manifest = base.manifest
    if not manifest.is_as_trained:
        raise PerceptionError(
            f"distil needs a model that today's `train` made, and {base.path} is not one; "
            "to fit a fast model, distil first"
        )
    run, views = start_run(sources, max(1, steps // DRAWS_PER_VIEW), seed, config)
    seen, held_out = depth_folds(views)[0]
    heads = load_heads(base).requires_grad_(False).to(run.device)
    stage = f"shortcut_{manifest.checksums[WEIGHTS][:16]}_{steps}"
    student = _train(run, stage, heads, seen, steps)

    data = [{"name": source.name, "frames": len(source)} for source in sources]
    training = {**record, "data": data, "drives": drives_of(views), "base": manifest.training}
    manifest = licence.derived(manifest.changed(fast=True, training=training), manifest)
    with new_folder(out) as folder:
        licence.copy_terms(manifest, folder, base)
        shutil.copyfile(base.file(WEIGHTS), folder / WEIGHTS)
        write_weights(student.shortcut, folder / SHORTCUT)
        seal(folder, manifest)
        keep(folder)
        stored = load_encoder(ModelFolder(folder), int8=True).to(run.device)
        manifest = calibrate_student(manifest, heads, stored, held_out, views, run.device)
        add_reference(folder, load_network(ModelFolder(folder)), manifest)


def calibrate_student(
    manifest: Manifest,
    heads: Heads,
    student: encoder.Encoder,
    held_out: Sequence[View],
    views: Sequence[View],
    device: torch.device,
) -> Manifest:
    """Measures depth on the `held_out` views, and ranges on those of all that have 3-D boxes."""
    plain = [view for view in held_out if view.recipe.plain]
    teacher = [_measure(heads, view, device) for view in plain]
    ours = [_measure(heads, view, device, student) for view in tqdm(plain, "calibrating")]
    manifest = recalibrated(manifest, teacher, ours)
    if not (heads.objects and manifest.range_weights):
        return manifest
    boxed = [view for view in views if view.has_cuboids and view.recipe.plain]
    boxed = [boxed[number] for number in evenly(len(boxed), BOXED_VIEWS)]
    errors = (range_errors(heads.objects, boxed, device, one) for one in (None, student))
    return manifest.changed(range_weights=widened(manifest.range_weights, *errors))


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

    shortcut = student.shortcut
    optimise(run, stage, shortcut, views, loss, steps, rate=RATE, weight_decay=0.01, fresh=False)
    with torch.no_grad(), shortcut.ranges.measuring(student.blocks):
        for colour in colours:
            student(colour)
    return student


def _loss(student: FastEncoder, heads: Heads, colour: Tensor, teacher: Tensor) -> Tensor:
    """Compares tokens, depth and classes with the teacher's, most of all where a planner looks."""
    assert heads.scene is not None
    assert isinstance(heads.depth, DepthDecoder)
    camera = colour.new_tensor([[colour.shape[3] / 2, 0.46 * colour.shape[2], 0]])
    with training_precision(colour.device):
        hidden = student.embed(colour, *teacher.shape[1:3])
        taps = student.taps(hidden, *teacher.shape[1:3])
        tokens = torch.cat(list(map(student.norm, taps)), dim=2).reshape(teacher.shape)
        (depth, logits), (true_depth, true_logits) = (
            (heads.depth.decode(one, colour, camera)[0], heads.scene.classes(one, colour).float())
            for one in (tokens, teacher)
        )
        ground = resize_like(heads.sky(teacher, colour), true_depth) < 0
    shares = true_logits.softmax(dim=1)
    importance = ground * sum(v * shares[:, [n]] for n, v in CLASS_IMPORTANCE.items())
    step = F.max_pool2d(true_depth, 4) + F.max_pool2d(-true_depth, 4)
    of_patches = F.max_pool2d(importance, 4) + F.avg_pool2d(ground.float(), 4) * step.clamp(max=0.6)

    # In the units that the decoder reads them in, where no channel dwarfs the rest.
    gaps = ((tokens - teacher) * heads.depth.project.gain / 0.4).square().mean(dim=3)
    weights = ground * (0.5 + 2 * importance)
    divergence = F.kl_div(logits.log_softmax(dim=1), shares, reduction="none").sum(1, keepdim=True)
    guessed = student.shortcut.describe(taps[0].float())[1]
    return (
        (gaps * (0.5 + of_patches[:, 0])).mean()
        + DEPTH_WEIGHT * (weights * (depth - true_depth).abs()).mean()
        + CLASS_WEIGHT * (weights * divergence).mean()
        + IMPORTANCE_WEIGHT * F.mse_loss(guessed, of_patches.flatten(1))
    )


class EncoderScores(NamedTuple):
    """What the heads make of one view, on the teacher's tokens or on the student's."""

    drive: str
    errors: np.ndarray  # absolute, in units of the predicted scale
    anomaly_scores: np.ndarray
    novelty: np.ndarray
    shift: np.ndarray


@torch.no_grad()
def _measure(
    heads: Heads, view: View, device: torch.device, student: encoder.Encoder | None = None
) -> EncoderScores:
    batch = load_batch([view], ("image", "tokens", "camera", "points"), device)
    colour = encoder.normalise(batch["image"])
    tokens = student(colour) if student else batch["tokens"]
    camera = F.pad(batch["camera"], (0, 1))
    log_depth, log_scale, _, _, anomaly, novelty, *_ = heads(tokens, colour, camera)
    error = batch["points"][0, :, 2] - at_points(log_depth, batch["points"])[0, 0]
    ratio = error.abs() / at_points(log_scale, batch["points"])[0, 0].exp()
    parts = ratio, anomaly[0, 0, 2::5, 2::5], *novelty.T
    return EncoderScores(view.drive, *(part.cpu().numpy().copy() for part in parts))


def recalibrated(
    manifest: Manifest, teacher: Sequence[EncoderScores], student: Sequence[EncoderScores]
) -> Manifest:
    """Moves each limit by as much as the student moves the quantile that it was set by.

    The student never saw these views, but the heads did. So the teacher's errors are too small
    here, and the intervals widen by more than they need to.
    """

    def quantile(scores: Sequence[EncoderScores], name: str, level: float) -> float:
        values = [getattr(one, name) for one in scores]
        return quantiles_by_group(values, [one.drive for one in scores], np.array([level])).item()

    def moved(limit: float, name: str, level: float) -> float:
        return round(limit + quantile(student, name, level) - quantile(teacher, name, level), 4)

    growth = quantile(student, "errors", CONFIDENCE) / quantile(teacher, "errors", CONFIDENCE)
    calibration = manifest.calibration
    changes = {
        "sigma_per_scale": round(calibration.sigma_per_scale * max(1, growth), 4),
        "shift_start": moved(calibration.shift_start, "shift", SHIFT_QUANTILE),
    }
    return manifest.changed(
        calibration=calibration.model_copy(update=changes),
        anomaly_threshold=moved(manifest.anomaly_threshold, "anomaly_scores", 1 - ANOMALY_SHARE),
        novelty_threshold=moved(manifest.novelty_threshold, "novelty", SHIFT_QUANTILE),
    )
