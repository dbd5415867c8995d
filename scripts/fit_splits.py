"""Measures how well `fit` on a short recording covers other drives, over random splits of a set.

    python scripts/fit_splits.py data/kitti_test

The frames are made to look like another vehicle's, and are encoded once for all the splits.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uq_perception.inference.depth_net import DepthNetFirst
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sample import Source
from uq_perception.io.sources import open_source
from uq_perception.learning.fit.encode import RECIPES, FitPlan, store_depths
from uq_perception.learning.fit.refit import Refit
from uq_perception.learning.train.cache import View, ViewCache
from uq_perception.learning.train.cross_fit import Fitted, measure
from uq_perception.learning.train.error_stage import DepthCache
from uq_perception.learning.train.held_out_scores import (
    CONFIDENCE,
    depth_figures,
    depths_m,
    spreads,
)
from uq_perception.learning.train.loop import Run
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.network import best_device, load_heads
from uq_perception.system.heap import keep_freed_memory

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))
from support.other_camera import as_other_camera

FRAMES = 30
SCORED_DRIVES = 4
STEPS = 120
DRAWS = 100


def some_drives(views: Sequence[View], rng: np.random.Generator) -> tuple[list[View], list[View]]:
    """Returns the views of FRAMES frames of random drives, and the plain views of other drives."""
    for _ in range(DRAWS):
        drives = rng.permutation(sorted({view.drive for view in views})).tolist()
        others = drives[:SCORED_DRIVES]
        offered = drives[SCORED_DRIVES:]
        frames = sorted({view.frame for view in views if view.drive in offered})
        if len(frames) >= FRAMES:
            break
    else:
        sys.exit(f"the set needs {FRAMES} frames beside those of {SCORED_DRIVES} drives")
    taken = rng.choice(frames, FRAMES, replace=False)
    scored = [view for view in views if view.recipe.plain and view.drive in others]
    return [view for view in views if view.frame in taken], scored


def fit_and_score(refit: Refit, others: Sequence[View]) -> dict[str, float]:
    """Returns means over the frames. The width is relative to the truth, as in the model card."""
    manifest = refit.finish(refit.held_out())
    calibration = manifest.calibration
    heads = refit.heads
    depths = DepthCache(refit.depths.folder, float(np.log(manifest.depth_scale or 1)))
    low, high = calibration.bounds(CONFIDENCE)
    rows = []
    for one in measure(refit.run, Fitted(heads.errors, heads.anomaly, depths), others):
        figures = depth_figures(one, calibration)
        depth_m, truth_m = depths_m(one.points)
        spread = spreads(one.points, one.shift, calibration)
        width = np.mean((np.exp(high * spread) - np.exp(low * spread)) * depth_m / truth_m)
        rows.append([figures["d1"], figures["coverage90"], width])
    means = np.mean(rows, axis=0).round(3).tolist()
    return dict(zip(("d1", "coverage90", "width90"), means, strict=True)) | {"frames": len(rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    keep_freed_memory()
    original = open_source(arguments.data, CameraFlags())
    base = ModelFolder()
    device = best_device()
    source = Source(original.name, len(original), lambda: map(as_other_camera, original))
    neutral = base.manifest.changed(depth_scale=1.0)
    with tempfile.TemporaryDirectory() as scratch:
        plan = FitPlan(neutral, DepthNetFirst(base), len(RECIPES))
        views = ViewCache(Path(scratch), 0, device).encode([source], plan)
        depths = DepthCache(Path(scratch) / "depth")
        store_depths(load_heads(base).to(device), neutral, views, depths, device)
        for seed in range(arguments.splits):
            seen, others = some_drives(views, np.random.default_rng(seed))
            run = Run(Path(scratch) / str(seed), 0, device)
            heads = load_heads(base).to(device)
            refit = Refit(
                run, heads, base.manifest, depths, seen, STEPS, correct_scale=True, same_net=True
            )
            print(json.dumps(fit_and_score(refit, others)), flush=True)


if __name__ == "__main__":
    main()
