"""Measures `group_factors` for a trained model by cross-fitting, without retraining it.

    python scripts/measure_group_factors.py DATA/kitti_train --steps 2400 --views 3

Decoders and error heads are trained anew on each fold, and the model's own class head sorts their
held-out points into groups. `train` does the same by itself.
"""

import argparse
import math
from itertools import chain
from pathlib import Path

import numpy as np

from uq_perception.core.classes import GROUPS
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sources import open_source
from uq_perception.learning.train import error_stage
from uq_perception.learning.train.augment.cutouts import collect_cutouts
from uq_perception.learning.train.cache import ViewCache
from uq_perception.learning.train.calibration import calibrate
from uq_perception.learning.train.config import DEFAULT_CONFIG
from uq_perception.learning.train.cross_fit import Fitted, measure
from uq_perception.learning.train.depth_stage import train_depth
from uq_perception.learning.train.folds import depth_folds
from uq_perception.learning.train.held_out_scores import covered
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.plan import WORK, TrainingPlan
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.methods.registry import method_named
from uq_perception.nets.network import best_device, load_heads
from uq_perception.system.file_cache import cache_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="frames of one vehicle, from several drives")
    parser.add_argument("--model")
    parser.add_argument("--steps", type=int, default=4000, help="as for `train`")
    parser.add_argument("--views", type=int, default=8, help="of each frame")
    arguments = parser.parse_args()

    model = ModelFolder(arguments.model)
    method = method_named(model.manifest.method)
    device = best_device()
    heads = load_heads(model).to(device)
    sources = [open_source(arguments.data, CameraFlags(), with_truth=True)]
    work = cache_folder() / WORK
    plan = TrainingPlan(arguments.views, collect_cutouts(chain(*sources)))
    views = ViewCache(work / "views", 0, device).encode(sources, plan)
    name = f"groups_{arguments.data.name}_{arguments.steps}_{arguments.views}"
    run = Run(work / name, 0, device, DEFAULT_CONFIG)
    folds = depth_folds(views)
    depths = error_stage.DepthCache(run.folder / "held_out")
    for number, (seen, held_out) in enumerate(folds):
        steps = math.ceil(run.config.shares.fold_depth * arguments.steps)
        depths.predict(train_depth(run, f"depth{number}", method, seen, steps), held_out, device)

    measured = [view for fold in folds for view in fold.held_out]
    evidence = error_stage.evidence_prototypes(run, measured)
    results = []
    for number, (seen, held_out) in enumerate(folds):
        errors = error_stage.new_error_heads(run, f"errors{number}", method, evidence)
        chosen = [view for view in measured if view in set(seen)]
        steps = math.ceil(run.config.shares.errors * arguments.steps)
        error_stage.train_error_heads(run, f"errors{number}", errors, depths, chosen, steps)
        fitted = Fitted(errors, heads.anomaly, depths, classes=heads.scene.classes)
        results += measure(run, fitted, [view for view in held_out if view.recipe.plain])

    table = calibrate(results)
    pooled = table.model_copy(update={"group_factors": (1, 1, 1)})
    held = np.concatenate([covered(one.points, 0, pooled) for one in results])
    groups = np.concatenate([one.points.groups for one in results])
    print(f"{table.drives} drives")
    for number, group in enumerate(GROUPS):
        share = held[groups == number].mean()
        print(f"{group}: factor {table.group_factors[number]}; coverage without it {share:.3f}")


if __name__ == "__main__":
    main()
