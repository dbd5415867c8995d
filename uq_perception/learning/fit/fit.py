"""`fit`: from a user's recording to a model folder."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from uq_perception.errors import PerceptionError
from uq_perception.geometry.images import image_size
from uq_perception.geometry.mount import UNKNOWN_MOUNT
from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.io.image_files import encode_rgb
from uq_perception.io.rectified import as_network_sees
from uq_perception.io.sample import Sample, Source, evenly
from uq_perception.learning.fit import scale
from uq_perception.learning.fit.caution import HALF_WEIGHT_PLACES
from uq_perception.learning.fit.encode import RECIPES, FitPlan, store_depths
from uq_perception.learning.fit.motion_truth import MOTION
from uq_perception.learning.fit.own_base import FITTED_SHARE, train_own_base
from uq_perception.learning.fit.refit import STRETCHES, Refit
from uq_perception.learning.fit.report import OVERLAY, draw_overlay, means, write_report
from uq_perception.learning.onnx_import.convention import PRESETS, Convention
from uq_perception.learning.onnx_import.hub_net import export_hub_net
from uq_perception.learning.onnx_import.third_party import read_onnx, wrap
from uq_perception.learning.train import licence
from uq_perception.learning.train.cache import Order, View, ViewCache, drives_of
from uq_perception.learning.train.config import (
    DEFAULT_CONFIG,
    TrainingConfig,
)
from uq_perception.learning.train.error_stage import DepthCache
from uq_perception.learning.train.folds import TRAINING_ONLY_TRUTH
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.store import add_graphs, write_model
from uq_perception.model.folder import DEPTH_NET, SHORTCUT, ModelFolder, seal
from uq_perception.model.manifest import DepthNetUse, Manifest
from uq_perception.nets.methods.registry import method_named
from uq_perception.nets.network import Heads, best_device, load_heads
from uq_perception.system.file_cache import cache_folder, writable
from uq_perception.system.scratch import Scratch
from uq_perception.system.staging import keep, new_folder
from uq_perception.tools.evaluate.report.findings import percent

MIN_FRAMES = 10
AMPLE_FRAMES = 100
OVERLAY_FRAMES = 3
TRACED_FRAMES = 3  # one to trace a hub net on, and the rest to check that
POOR_D1 = 0.6
REPEATS_NOTE = (
    f"The frames show too few different scenes for a fair test: {{}}, and {STRETCHES} are needed. "
    "The held-out stretches are not independent, so the figures flatter the model."
)
MOTION_NOTE = (
    "The truth was measured by the vehicle's motion. It is only as good as the speed, "
    "and has no point on a vehicle or a person."
)
NO_TRUTH_REMEDY = (
    ". Stereo depth does not count; with a LiDAR, check that TF leads to the camera's optical frame"
)


@dataclass(frozen=True)
class Options:
    steps: int
    seed: int
    depth_model: str | None
    convention: Convention
    correct_scale: bool  # of a third-party net; ours always is
    record: dict[str, str]


class Encoded(NamedTuple):
    heads: Heads  # the base model's, on the depth net that is to be used
    depths: DepthCache
    views: list[View]
    agreements: list[float]  # of a relative net, for each frame
    picture: bytes | None  # the overlay, as a JPEG


def fit_model(
    sources: Sequence[Source],
    base: ModelFolder | None,
    out: Path,
    options: Options,
    config: TrainingConfig = DEFAULT_CONFIG,
) -> dict[str, Any]:
    """Writes the exported model, and returns the report. With no `base`, it trains one first."""
    least = MIN_FRAMES if base else math.ceil(MIN_FRAMES / FITTED_SHARE)
    _require_frames(sum(map(len, sources)), "frames", least=least)
    # Not in /tmp, which may be memory: a frame's views take 5 MB or more.
    with new_folder(out) as folder, Scratch(writable(cache_folder())) as scratch:
        run = Run(scratch, options.seed, best_device(), config)
        use = _depth_net(sources, options, folder, run.folder) if options.depth_model else None
        if base is None:
            base, sources = train_own_base(
                sources, run.folder / "base", options.steps, options.seed, options.record, config
            )
        start = _start(base, use, folder)
        encoded = _encode(sources, base, start, folder, run)
        was_corrected = not use and base.manifest.depth_scale != 1
        by_our_decoder = bool(start.depth_net_relative) or not start.depth_net_size
        corrected = options.correct_scale or was_corrected or by_our_decoder
        with _pointing_to(encoded.picture):
            views = _usable(encoded.views, truth_expected=bool(encoded.picture or use))
            notes = _check_depth_net(start, encoded, views, corrected=corrected)

        heads = encoded.heads
        refit = Refit(run, heads, start, encoded.depths, views, options.steps, corrected, not use)
        before = refit.before()
        results = refit.held_out()
        judged = refit.judged(results)
        report: dict[str, Any] = {
            "frames": len(before),
            "places": refit.places,
            "before": means(before),
            "after": means(refit.after(judged)),
        }
        data = [{"name": source.name, "frames": len(source)} for source in sources]
        training: dict[str, Any] = {
            "data": data,
            "drives": drives_of(views),
            "held_out": report["after"],
        }
        training["base"] = start.training
        manifest = refit.finish(results).changed(training=options.record | training)
        manifest = licence.derived(manifest, base.manifest, _depth_net_terms(options))
        caveats = [REPEATS_NOTE.format(refit.scenes)] if refit.scenes < STRETCHES else []
        if any(view.truth == MOTION for view in views):
            caveats.append(MOTION_NOTE)
        notes += caveats + start.training.get("notes", [])
        report["notes"] = _notes(report, manifest.depth_scale if corrected else None) + notes
        report["licences"] = manifest.licences
        licence.copy_terms(manifest, folder, base)
        write_model(folder, heads.cpu(), manifest)
        keep(folder)
        add_graphs(folder)
        write_report(folder, report, judged, caveats, encoded.picture)
    return report


def _start(base: ModelFolder, use: DepthNetUse | None, folder: Path) -> Manifest:
    """Copies the base model's files that stay, and returns its manifest with any new depth net."""
    manifest = base.manifest
    if manifest.fast:
        shutil.copyfile(base.file(SHORTCUT), folder / SHORTCUT)
    if use is None:
        if manifest.depth_net_size:
            shutil.copyfile(base.file(DEPTH_NET), folder / DEPTH_NET)
        return manifest
    if method_named(manifest.method).likelihood is None:
        raise PerceptionError(f"{manifest.method} cannot be put on another depth net")
    if use.relative and manifest.depth_net_size and not manifest.depth_net_relative:
        raise PerceptionError(
            f"relative depth is scaled by our own decoder, which {base.path} no longer has; "
            "give another --model"
        )
    return manifest.with_depth_net(use)


def _encode(
    sources: Sequence[Source], base: ModelFolder, start: Manifest, folder: Path, run: Run
) -> Encoded:
    # The scale is found from the net's own, whatever the base model or the data say of height.
    neutral = start.changed(depth_scale=1.0, mount=UNKNOWN_MOUNT)
    seal(folder, neutral)
    heads = load_heads(base)
    heads.use_depth_net(neutral)
    heads.to(run.device)

    frames = sum(map(len, sources))
    per_frame = min(max(run.config.fit_views // frames, 2), len(RECIPES))
    plan = FitPlan(neutral, DepthNetFirst(ModelFolder(folder)), per_frame)
    due = evenly(frames, OVERLAY_FRAMES)
    numbers = count()
    overlays: list[np.ndarray] = []

    def plan_and_draw(sample: Sample, rng: Generator) -> Iterator[Order]:
        """Keeps an overlay of a few frames, from end to end."""
        if due and next(numbers) >= due[0] and sample.depth_m is not None:
            overlays.append(draw_overlay(sample))
            due.pop(0)
        return plan(sample, rng)

    views = ViewCache(run.folder, run.seed, run.device, base).encode(sources, plan_and_draw)
    depths = DepthCache(run.folder / "depth")
    agreements = store_depths(heads, neutral, views, depths, run.device)
    picture = encode_rgb(np.vstack(overlays), ".jpg") if overlays else None
    return Encoded(heads, depths, views, agreements, picture)


def _check_depth_net(
    manifest: Manifest, encoded: Encoded, views: list[View], *, corrected: bool
) -> list[str]:
    """Refuses a third-party net that is not what it was said to be, and returns any notes."""
    if not (manifest.depth_net_size and views[0].has_depth):
        return []
    frames = [scale.agreement(encoded.depths, view) for view in views if view.recipe.plain]
    if not manifest.depth_net_relative:
        scale.check_metric(frames, corrected=corrected)
        return []
    without = scale.check_relative(frames, encoded.agreements)
    return [
        f"The net's depth is relative, so each frame is scaled anew. No scale fits {without:.0%} "
        "of these frames; such frames, and those that show no road, will not be trusted."
    ]


@contextmanager
def _pointing_to(picture: bytes | None) -> Iterator[None]:
    """Adds the overlay's path to a refusal, as it may show the cause."""
    try:
        yield
    except PerceptionError as error:
        if picture is None:
            raise
        kept = cache_folder() / OVERLAY
        kept.write_bytes(picture)
        raise PerceptionError(f"{error}; the truth is drawn in {kept}") from None


def _require_frames(count: int, what: str, remedy: str = "", least: int = MIN_FRAMES) -> None:
    if count < least:
        raise PerceptionError(
            f"fit needs at least {least} {what}, and the data has {count}; "
            f"{AMPLE_FRAMES} or more from varied streets are better{remedy}"
        )


def _depth_net(
    sources: Sequence[Source], options: Options, folder: Path, scratch: Path
) -> DepthNetUse:
    """Puts the third-party net in `folder`, wrapped for the shape of the data's first frame."""
    name = str(options.depth_model)
    convention = options.convention
    if (first := next(iter(sources[0]), None)) is None:
        raise PerceptionError(f"no frame of {sources[0].name} could be decoded")
    path = Path(name).expanduser()
    frame = image_size(as_network_sees(first).rgb)
    if not (path.is_file() or path.suffix.lower() == ".onnx"):
        if convention.preset:
            raise PerceptionError(f"--depth-preset is for an ONNX file, and {name} is none")
        source = str(path) if path.exists() else name
        path = scratch / "hub.onnx"
        frames = [as_network_sees(one).rgb for one in sources[0].thinned(TRACED_FRAMES)]
        convention = export_hub_net(source, frames, convention, path)
    return wrap(read_onnx(path), convention, frame, folder / DEPTH_NET)


def _depth_net_terms(options: Options) -> str | None:
    if options.depth_model is None:
        return None
    terms = f"those of {Path(options.depth_model).name} apply"
    preset = options.convention.preset
    return f"{terms} ({preset}: {PRESETS[preset].licence})" if preset else terms


def _usable(views: list[View], *, truth_expected: bool) -> list[View]:
    """Keeps the views that have truth, or all of them if the data has none."""
    if not truth_expected:
        _require_frames(sum(view.recipe.plain for view in views), "frames that can be decoded")
        return views
    views = [v for v in views if v.has_depth and v.truth not in TRAINING_ONLY_TRUTH]
    frames = sum(view.recipe.plain for view in views)
    _require_frames(frames, "frames with measured depth in view", NO_TRUTH_REMEDY)
    return views


def _notes(report: dict[str, Any], depth_scale: float | None) -> list[str]:
    if "d1" not in report["after"]:
        return [
            "The data has no depth, so only the anomaly model was refitted: "
            "the intervals are not calibrated for this camera."
        ]
    notes = [f"Depth is scaled by {depth_scale:.3f}." if depth_scale else "Depth is unchanged."]
    if (d1 := report["after"]["d1"]) < POOR_D1:
        notes.append(
            f"Warning: the depth follows the truth poorly. Only {percent(d1, POOR_D1)} of it is "
            f"within 25% of the truth, and under {POOR_D1:.0%} points to a mistake. Suspect the "
            "extrinsics, the intrinsics or a third-party net's input convention."
        )
    if report["places"] < HALF_WEIGHT_PLACES:
        notes.append(
            f"The recording shows too few places to narrow the intervals much: {report['places']}, "
            f"and it takes {HALF_WEIGHT_PLACES} to weigh as much as the base model. Ten minutes of "
            "varied streets are better."
        )
    return notes
