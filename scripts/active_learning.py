"""Asks whether training with the frames that `mine` picks beats training with random ones.

    python scripts/active_learning.py OUT HOME POOL VALIDATION

A model that is trained on HOME alone mines POOL, without a look at its truth. Then, for each seed,
a depth decoder learns from HOME and the picks, and another from HOME and as many random frames.
"""

import json
import sys
from pathlib import Path

import numpy as np
from uq_perception.learning.train.augment.things import collect_cutouts

from uq_perception.inference.backends.torch_device import Backend
from uq_perception.inference.loaded_model import LoadedModel
from uq_perception.io.camera_flags import CameraFlags
from uq_perception.io.sample import Source
from uq_perception.io.sources import open_source
from uq_perception.learning.train.cache import ViewCache
from uq_perception.learning.train.depth_stage import train_depth
from uq_perception.learning.train.loop import Run
from uq_perception.learning.train.plan import WORK, TrainingPlan, start_run
from uq_perception.learning.train.train import train_model
from uq_perception.model.folder import ModelFolder
from uq_perception.nets.methods.registry import DEFAULT, METHODS
from uq_perception.nets.network import load_network
from uq_perception.system.file_cache import cache_folder
from uq_perception.system.heap import keep_freed_memory
from uq_perception.tools.evaluate.run import evaluate_sources
from uq_perception.tools.mine.inputs import Input
from uq_perception.tools.mine.pool import LocalPool
from uq_perception.tools.mine.run import Search, mine

PICKS, VIEWS_A_PICK, STEPS, SEEDS = 16, 4, 300, 4
FIGURES = ("d1", "abs_rel")


def main(out: Path, home_path: Path, pool_path: Path, validation_path: Path) -> None:
    keep_freed_memory()
    paths, method = (home_path, pool_path, validation_path), METHODS[DEFAULT]
    home, pool, validation = (open_source(path, CameraFlags()) for path in paths)
    if not (out / "base").exists():
        train_model([home], out / "base", method, STEPS, 0, {})
    base = ModelFolder(out / "base")
    if not (out / "picks" / "index.csv").exists():
        search = Search([Input(str(pool_path), pool_path.absolute())], PICKS, {"lidar": 0})
        mine(search, base, LocalPool(LoadedModel(base)), out / "picks")
    run, home_views = start_run([home], STEPS, 0)
    network, plan = load_network(base), TrainingPlan(VIEWS_A_PICK, collect_cutouts([]))

    def scored() -> dict[str, float]:
        model = LoadedModel(base, Backend(base, network=network))
        metrics = evaluate_sources([validation], model, [], 1).clean[0].summary()["metrics"]
        return {name: round(metrics[name], 3) for name in FIGURES}

    def scored_with(name: str, frames: Source, seed: int) -> dict[str, float]:
        views = ViewCache(cache_folder() / WORK / "views", 0, run.device).encode([frames], plan)
        own = Run(out / f"{name}_{seed}", seed, run.device)
        network.heads.depth = train_depth(own, "depth", method, home_views + views, STEPS)
        return scored()

    print(json.dumps({"home alone": scored()}), flush=True)
    for seed in range(SEEDS):
        drawn = np.sort(np.random.default_rng(seed).choice(len(pool), PICKS, replace=False))
        arms = {"mined": open_source(out / "picks", CameraFlags()), "random": pool.only(drawn)}
        figures = {name: scored_with(name, frames, seed) for name, frames in arms.items()}
        print(json.dumps({"seed": seed} | figures), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
