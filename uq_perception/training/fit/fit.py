"""`fit`: from a user's recording to a model folder."""

import json
import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from uq_perception.data.image_files import encode_rgb
from uq_perception.data.motion_truth import MOTION
from uq_perception.data.sample import Sample, Source, evenly
from uq_perception.errors import PerceptionError
from uq_perception.geometry.camera import Size
from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.model.folder import DEPTH_NET, SHORTCUT, ModelFolder, seal
from uq_perception.nets.network import Heads, ThirdPartyDepth, best_device, load_heads
from uq_perception.system.file_cache import cache_folder
from uq_perception.system.staging import new_folder
from uq_perception.training.cache import Order, View, ViewCache
from uq_perception.training.error_stage import DepthCache
from uq_perception.training.fit import scale
from uq_perception.training.fit.caution import HALF_WEIGHT_PLACES
from uq_perception.training.fit.encode import RECIPES, FitPlan, store_depths
from uq_perception.training.fit.hub_net import export_hub_net
from uq_perception.training.fit.overlay import overlay
from uq_perception.training.fit.refit import Refit
from uq_perception.training.fit.report import means
from uq_perception.training.fit.third_party import Convention, read_onnx, wrap
from uq_perception.training.folds import TRAINING_ONLY_TRUTH
from uq_perception.training.loop import Run
from uq_perception.training.store import add_graphs, write_model

LEAST_FRAMES, AMPLE_FRAMES = 10, 100
VIEWS = 400  # that small recordings are filled up to, with flipped and degraded frames
OVERLAY_FRAMES = 3
OVERLAY, REPORT = "overlay.jpg", "fit.json"
POOR_D1 = 0.6
MOTION_NOTE = (
    "The truth was measured by the vehicle's motion. It is only as good as the speed, "
    "and has no point on a vehicle or a person."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    steps: int
    seed: int
    depth_model: str | None
    convention: Convention
    correct_scale: bool  # of a third-party net; ours always is
    record: dict[str, str]


def fit_model(
    sources: Sequence[Source], base: ModelFolder, out: Path, options: Options
) -> dict[str, Any]:
    """Writes the model, exported and ready for the vehicle, and returns the report."""
    _require_frames(sum(map(len, sources)), "frames")
    cache_folder().mkdir(parents=True, exist_ok=True)
    # Not in /tmp, which may be memory: a frame's views take 5 MB or more.
    with new_folder(out) as folder, tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        run = Run(Path(scratch), options.seed, best_device())
        size = _depth_net(sources, base, options, folder, run.folder)
        if base.manifest.fast:
            shutil.copyfile(base.file(SHORTCUT), folder / SHORTCUT)
        heads, depths, views, picture = _encode(sources, base, size, folder, run)
        was_corrected = not options.depth_model and base.manifest.depth_scale != 1
        corrected = options.correct_scale or was_corrected or not size
        with _pointing_to(picture):
            views = _usable(views, truth_expected=bool(picture or options.depth_model))
            if size and views[0].has_depth:
                agreements = [scale.agreement(depths, v) for v in views if v.recipe.plain]
                scale.check_metric(agreements, corrected=corrected)

        start = base.manifest.changed(depth_net_size=size)
        same_net = not options.depth_model
        refit = Refit(run, heads, start, depths, views, options.steps, corrected, same_net)
        before, results = refit.before(), refit.held_out()
        report: dict[str, Any] = {
            "frames": len(before),
            "places": refit.places,
            "before": means(before),
            "after": means(refit.after(results)),
        }
        manifest = refit.finish(results)
        report["notes"] = _notes(report, manifest.depth_scale if corrected else None, out)
        if any(view.truth == MOTION for view in views):
            report["notes"].append(MOTION_NOTE)
        report["notes"].append(f"The licence of {base.path} applies too: {_licence(base)}")
        data = [{"name": source.name, "frames": len(source)} for source in sources]
        training = {
            **options.record,
            "data": data,
            "held_out": report["after"],
            "base": start.training,
        }
        write_model(folder, heads.cpu(), manifest.changed(training=training))
        add_graphs(folder)
        # Outside the checksums, so that they may be deleted.
        (folder / REPORT).write_text(json.dumps(report, indent=1))
        if picture:
            (folder / OVERLAY).write_bytes(picture)
    return report


def _encode(
    sources: Sequence[Source], base: ModelFolder, size: Size | None, folder: Path, run: Run
) -> tuple[Heads, DepthCache, list[View], bytes | None]:
    """Returns the base model's heads, its depth, the encoded views, and an overlay JPEG."""
    # The scale is found from the net's own, whatever the base model or the data say of height.
    neutral = base.manifest.changed(depth_scale=1.0, depth_net_size=size)
    seal(folder, neutral)
    heads = load_heads(base).to(run.device)
    if size:
        if heads.errors.likelihood is None:
            raise PerceptionError(f"{neutral.method} cannot be put on another depth net")
        heads.depth = ThirdPartyDepth(1.0)

    frames = sum(map(len, sources))
    per_frame = min(max(VIEWS // frames, 2), len(RECIPES))
    plan = FitPlan(neutral, DepthNetFirst(ModelFolder(folder)), per_frame)
    due, numbers, overlays = evenly(frames, OVERLAY_FRAMES), count(), list[np.ndarray]()

    def plan_and_draw(sample: Sample, rng: Generator) -> Iterator[Order]:
        """Keeps an overlay of a few frames, from end to end."""
        if due and next(numbers) >= due[0] and sample.depth_m is not None:
            overlays.append(overlay(sample))
            due.pop(0)
        return plan(sample, rng)

    views = ViewCache(run.folder, run.seed, run.device, base).encode(sources, plan_and_draw)
    depths = DepthCache(run.folder / "depth")
    store_depths(heads, neutral, views, depths, run.device)
    picture = encode_rgb(np.vstack(overlays), ".jpg") if overlays else None
    return heads, depths, views, picture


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


def _require_frames(count: int, what: str, remedy: str = "") -> None:
    if count < LEAST_FRAMES:
        raise PerceptionError(
            f"fit needs at least {LEAST_FRAMES} {what}, and the data has {count}; "
            f"{AMPLE_FRAMES} or more from varied streets are better{remedy}"
        )


def _depth_net(
    sources: Sequence[Source], base: ModelFolder, options: Options, folder: Path, scratch: Path
) -> Size | None:
    """Put the third-party net, if there is one, in `folder`, and give its input's size."""
    name, convention = options.depth_model, options.convention
    if name is None:
        if base.manifest.depth_net_size:
            shutil.copyfile(base.file(DEPTH_NET), folder / DEPTH_NET)
        return base.manifest.depth_net_size
    path = Path(name).expanduser()
    if not (path.is_file() or path.suffix.lower() == ".onnx"):
        if (first := next(iter(sources[0]), None)) is None:
            raise PerceptionError(f"no frame of {sources[0].name} could be decoded")
        frame, name = (first.rgb.shape[1], first.rgb.shape[0]), str(path) if path.exists() else name
        path = scratch / "hub.onnx"
        convention = export_hub_net(name, frame, convention, path)
    return wrap(read_onnx(path), convention, folder / DEPTH_NET)


def _usable(views: list[View], *, truth_expected: bool) -> list[View]:
    """Keeps the views that have truth, or all of them if the data has none."""
    what, remedy = "frames that can be decoded", ""
    if truth_expected:
        views = [v for v in views if v.has_depth and v.truth not in TRAINING_ONLY_TRUTH]
        what = "frames with measured depth in view"
        remedy = (
            ". Stereo depth does not count; with a LiDAR, "
            "check that TF leads to the camera's optical frame"
        )
    _require_frames(sum(view.recipe.plain for view in views), what, remedy)
    return views


def _notes(report: dict[str, Any], depth_scale: float | None, out: Path) -> list[str]:
    if "d1" not in report["after"]:
        return [
            "The data has no depth, so only the anomaly model was refitted: "
            "the intervals are not calibrated for this camera."
        ]
    notes = [f"Depth is scaled by {depth_scale:.3f}." if depth_scale else "Depth is unchanged."]
    notes.append(f"Look at {out / OVERLAY}: near colours must end where near things do.")
    if report["after"]["d1"] < POOR_D1:
        notes.append(
            "Warning: the depth follows the truth poorly. Suspect the extrinsics, the intrinsics "
            "or a third-party net's input convention."
        )
    if report["places"] < HALF_WEIGHT_PLACES:
        notes.append(
            f"The recording shows only {report['places']} stretches of road, so the intervals stay "
            "at least near the base model's width. Ten minutes of varied streets are better."
        )
    return notes


def _licence(base: ModelFolder) -> str:
    first = base.manifest.training
    while "base" in first:
        first = first["base"]
    return str(first.get("licence", "not stated"))
